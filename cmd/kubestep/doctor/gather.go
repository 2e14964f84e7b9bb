package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node"
	"kubestep/node/cri"
	"kubestep/node/facts"
	"kubestep/node/journal"
	"kubestep/node/kubelet"
)

// Gather reads the state of this machine, and changes nothing. It fails only if the manifests cannot be read.
func Gather(ctx context.Context, manifestsDir, kubeconfig string, overrides kubelet.Overrides) (Facts, error) {
	f := Facts{Now: time.Now(), Host: os.DirFS("/")}
	if err := f.readManifests(manifestsDir); err != nil {
		return f, err
	}
	n, err := node.Open(overrides)
	if err != nil {
		f.Kubelet.Misconfigured = err.Error()
		return f, nil
	}
	defer n.Close()
	f.Description = new(n.Describe(ctx))
	if f.Misdetected = n.CheckDetection(ctx, f.Files); len(f.Misdetected) > 0 {
		return f, nil
	}
	found := facts.Read(f.Dir, f.Files, n.Config)
	if !found.KubeletReadsFiles {
		f.Kubelet.Misconfigured = "it has no staticPodPath"
		if other := n.Config.StaticPodPath; other != "" {
			f.Kubelet.Misconfigured = "its staticPodPath is " + other
		}
		return f, nil
	}
	f.Node, f.RuntimeEndpoint = *found, n.Config.RuntimeEndpoint

	// On a broken node, each of these may wait seconds for an answer that never comes.
	var readers sync.WaitGroup
	readers.Go(func() { f.readKubelet(ctx, n) })
	readers.Go(func() { f.readRuntime(ctx, n) })
	if slices.ContainsFunc(f.Files, func(file manifest.File) bool { return file.Component().IsControlPlane() }) {
		readers.Go(func() { f.ReadEtcd(ctx, f.Files, etcd.Inspect) })
		readers.Go(func() { f.Leaderless, f.APIErr = findLeaderless(ctx, f.Files, kubeconfig) })
	} else {
		f.Certificates = nil // they are reported for a control plane only
	}
	readers.Wait()
	return f, nil
}

func (f *Facts) readManifests(dir string) (err error) {
	f.Dir, err = filepath.Abs(dir)
	if err != nil {
		return err
	}
	f.Files, err = manifest.ReadDir(f.Dir)
	if err != nil {
		return err
	}
	f.Modified = map[string]time.Time{}
	for _, file := range f.Files {
		if errors.Is(file.Err, fs.ErrPermission) {
			return fmt.Errorf("%s: %w", file.Path, fs.ErrPermission)
		}
		if info, err := os.Stat(file.Path); err == nil {
			f.Modified[file.Path] = info.ModTime()
		}
	}
	f.Lint = lint.Check(f.Files, lint.Options{Host: f.Host, Now: f.Now})
	return nil
}

func (f *Facts) readKubelet(ctx context.Context, n *node.Node) {
	f.Kubelet.Down = n.KubeletDown(ctx)
	// A kubelet that exits at every start is running for part of the time.
	if f.Kubelet.Down == "" && kubeletJustFailed(ctx) {
		for deadline := time.Now().Add(earlyExitTime); f.Kubelet.Down == "" && time.Now().Before(deadline); {
			time.Sleep(100 * time.Millisecond)
			f.Kubelet.Down = n.KubeletDown(ctx)
		}
	}
	if f.Kubelet.Down == "" {
		f.Kubelet.AwaitingSync = n.AwaitingSync(ctx)
		return
	}
	entries, _ := journal.Recent(ctx, 6) // enough to get past systemd's own lines about an exit
	for _, entry := range entries {
		f.Kubelet.Log = append(f.Kubelet.Log, entry.Message)
	}
}

func kubeletJustFailed(ctx context.Context) bool {
	entries, _ := journal.Recent(ctx, 200)
	return slices.ContainsFunc(entries, func(e journal.Entry) bool {
		return time.Since(e.At) < startupTime && fatalLine.MatchString(e.Message)
	})
}

func (f *Facts) readRuntime(ctx context.Context, n *node.Node) {
	f.ReadPods(ctx, n)
	f.readLogs()                               // at once, since the kubelet deletes the log of an earlier attempt
	f.Observed.Events, _ = n.RecentEvents(ctx) // without a journal there is only less evidence
}

func (f *Facts) readLogs() {
	const lines = 1000 // a program may print its whole usage text after the error
	f.Logs, f.Listeners = map[string][]string{}, map[string][]string{}
	for _, pod := range f.Observed.Pods {
		for _, container := range pod.Containers {
			f.Logs[container.ID] = cri.LogTail(container.LogPath, lines)
			address, _ := match(lastLogLines(f.Logs[container.ID]), addressInUse)
			if address == "" || f.Listeners[address] != nil {
				continue
			}
			for _, process := range node.Listeners(address) {
				f.Listeners[address] = append(f.Listeners[address], process.String())
			}
		}
	}
}

func findLeaderless(
	ctx context.Context, files []manifest.File, kubeconfig string,
) (map[manifest.Component]cluster.Leader, error) {
	client, err := cluster.Connect(cluster.Options{Kubeconfig: kubeconfig, LocalServer: cluster.ServerURL(files)})
	if err != nil {
		return nil, err
	}
	return client.Leaderless(ctx, files)
}
