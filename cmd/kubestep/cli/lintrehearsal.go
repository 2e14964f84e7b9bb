package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node"
	"kubestep/node/rehearsal"
	"kubestep/upgrade/editcheck"
	"kubestep/upgrade/model"
	"kubestep/upgrade/store"
)

const ruleImageNotAsked lint.Rule = "image-not-asked"

// rehearseFiles corrects the findings by a rehearsal in which the files take the places of the node's own manifests.
// It notes each file that cannot take part.
func (a *app) rehearseFiles(
	ctx context.Context, files []manifest.File, options lint.Options, findings []lint.Finding,
) []lint.Finding {
	files = slices.DeleteFunc(slices.Clone(files), func(f manifest.File) bool { return !f.Component().IsControlPlane() })
	refusedAnyway := slices.ContainsFunc(findings, func(f lint.Finding) bool {
		return f.Severity == lint.Error && !rehearsal.CanDisprove(f)
	})
	if len(files) == 0 || refusedAnyway {
		return findings
	}
	notAsked := func(err error) []lint.Finding {
		return append(findings, lint.Finding{
			Rule: ruleImageNotAsked, Severity: lint.Info, Message: "no rehearsal was made: " + err.Error(),
			Hint: "run as root on a node; anywhere else, pass --offline",
		})
	}
	n, err := node.Open(a.node)
	if err == nil {
		defer n.Close()
		_, err = n.ImageID(ctx, "pause") // any answer shows that there is a runtime
	}
	if err != nil {
		return notAsked(err)
	}

	passes := store.Rehearsals{Store: store.Store{FS: disk.OS{}, StateDir: a.stateDir}}
	request := rehearsal.Request{Passes: passes, Timeout: model.DefaultTimeout}
	for _, file := range files {
		target, err := atTarget(ctx, n, file, options)
		if err == nil {
			request.Pods, request.Changed = append(request.Pods, podOf(target, options)), append(request.Changed, file.Name())
			continue
		}
		note := lint.Finding{Rule: ruleImageNotAsked, Severity: lint.Info, Message: "it was not rehearsed: " + err.Error()}
		if note, shown := lint.Locate(file, note, ""); shown {
			findings = append(findings, note)
		}
	}
	a.addLivePods(ctx, n, options, &request)
	for _, f := range findings {
		if f.Severity == lint.Error {
			request.Explained = append(request.Explained, f.File)
		}
	}
	verdict, err := n.Rehearse(ctx, request)
	if err != nil {
		return notAsked(err)
	}
	own := len(findings)
	findings = verdict.Report(verdict.Disprove(findings))
	for i := own; i < len(findings); i++ {
		if !slices.Contains(request.Changed, findings[i].File) {
			findings[i].File = filepath.Join(a.manifestsDir, findings[i].File)
		}
	}
	return findings
}

// addLivePods completes the control plane with the node's own pods.
func (a *app) addLivePods(ctx context.Context, n *node.Node, options lint.Options, request *rehearsal.Request) {
	live, _, _ := model.ReadManifests(a.manifestsDir) // without them, the rehearsal notes what is missing
	observed := n.Observe(ctx, live...)
	for _, file := range live {
		main, running := observed.Running(file.PodID(), file.Container().Name)
		if !file.Component().IsControlPlane() || !running || main.ProbeErr != "" {
			continue
		}
		pod := podOf(file, options)
		request.Working = append(request.Working, pod)
		if !slices.ContainsFunc(request.Pods, func(p rehearsal.Pod) bool {
			return p.PodID() == pod.PodID() || p.Name() == pod.Name()
		}) {
			request.Pods = append(request.Pods, pod)
		}
	}
}

func podOf(file manifest.File, options lint.Options) rehearsal.Pod {
	read := func(path string) []byte { return model.ReadNodeFile(path).Data }
	return rehearsal.Pod(editcheck.NewSide(file, lint.Inputs(file, options.Host), read))
}

// atTarget returns the file with the image of the version that it is judged at, which must be on the node.
func atTarget(ctx context.Context, n *node.Node, file manifest.File, options lint.Options) (manifest.File, error) {
	version := options.Kubernetes
	if file.Component() == manifest.Etcd {
		version = options.Etcd
	}
	if !version.IsZero() {
		if file.Version().IsZero() {
			return file, errors.New("its tag is not a version, so the target's tag cannot be worked out")
		}
		var err error
		if file, err = file.WithImage(file.Image().WithVersion(version)); err != nil {
			return file, err
		}
	}
	id, err := n.ImageID(ctx, file.Image())
	if err == nil && id == "" {
		err = fmt.Errorf("%s is not on this node; `kubestep plan --pull` fetches it", file.Image())
	}
	return file, err
}
