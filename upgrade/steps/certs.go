package steps

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/upgrade/engine"
	"kubestep/upgrade/model"
)

// A renewalStep signs kubeadm's certificates again. Each file is valid at every moment, so it needs no undo.
type renewalStep struct {
	*Factory
	state *model.StepState
}

var errRenewalHasNoUndo = &model.IrreversibleError{
	Reason: "kubestep does not put old certificates back; the renewed ones are valid and stay in place", Hint: "fix the cause and run the same command again",
}

func (s *renewalStep) Traits() engine.Traits         { return engine.Traits{Irreversible: errRenewalHasNoUndo} }
func (s *renewalStep) Check(context.Context) error   { return nil }
func (s *renewalStep) Prepare(context.Context) error { return nil }
func (s *renewalStep) Undo(context.Context) error    { return errRenewalHasNoUndo }

func (f *Factory) kubernetesDir() string { return filepath.Dir(f.Record.ManifestsDir) }

// renewedBy returns the certificates of a renewal, as they now are.
func (f *Factory) renewedBy(state *model.StepState) []cluster.Certificate {
	return slices.DeleteFunc(cluster.Certificates(f.kubernetesDir()), func(c cluster.Certificate) bool {
		return !slices.Contains(state.Certificates, c.File) && (state.Certificates != nil || !c.Renewable())
	})
}

func (s *renewalStep) Apply(context.Context) error {
	if err := s.Pods.Recorder.Advance(s.state, model.Starting); err != nil {
		return &model.ResumableError{Err: err}
	}
	s.Progress.Activityf("renewing the certificates")
	until := time.Now().Add(cmp.Or(s.state.Validity, cluster.DefaultValidity))
	for _, c := range s.renewedBy(s.state) {
		if err := s.renew(c.File, until); err != nil {
			return model.Resumablef("%s could not be renewed, and is as it was: %w", c.File, err)
		}
	}
	return nil
}

func (s *renewalStep) renew(name string, until time.Time) error {
	path := filepath.Join(s.kubernetesDir(), name)
	old := s.Outside.ReadFile(path).Data
	renewed, err := cluster.Renew(s.kubernetesDir(), name, old, until)
	if err != nil {
		return err
	}
	if err := s.keepOnce(s.state, name, old); err != nil {
		return err
	}
	slog.Debug("renewing a certificate", "file", name, "until", until)
	return disk.Replace(s.Pods.Dir.FS, path, renewed, nil)
}

// Verify has the run itself take the renewed credentials. ClusterProof checks what the servers present.
func (s *renewalStep) Verify(context.Context) error {
	if s.API == nil {
		return nil
	}
	if err := s.API.Reload(cluster.ServerURL(s.manifests())); err != nil {
		return &model.ResumableError{Err: err}
	}
	return nil
}

// keepOnce copies a file into the run's directory, unless an earlier attempt has. It skips a file that does not exist.
func (f *Factory) keepOnce(state *model.StepState, name string, data []byte) error {
	path, fs := f.Record.KeptPath(state, name), f.Pods.Dir.FS
	if data == nil {
		return nil
	}
	if err := disk.MakeDir(fs, filepath.Dir(path)); err != nil {
		return err
	}
	if disk.Exists(path) {
		return fs.Sync(filepath.Dir(path))
	}
	return disk.Replace(fs, path, data, nil)
}

// checkServedCertificates fails unless the API server and etcd present the certificates that the run has renewed.
func (f *Factory) checkServedCertificates(ctx context.Context, files model.Manifests, renewed []cluster.Certificate) error {
	member, _ := files.Component(manifest.Etcd)
	apiServer, _ := files.Component(manifest.APIServer)
	access, _ := etcd.Local(member)
	for _, server := range []struct {
		file      manifest.File
		flag, url string
	}{
		{apiServer, "tls-cert-file", cluster.ServerURL(files)}, {member, "cert-file", cmp.Or(access.Endpoints...)},
	} {
		inContainer, _ := server.file.Flag(server.flag)
		path, _ := server.file.HostPath(inContainer)
		i := slices.IndexFunc(renewed, func(c cluster.Certificate) bool {
			return disk.SameFile(path, filepath.Join(f.kubernetesDir(), c.File))
		})
		if i < 0 || !strings.HasPrefix(server.url, "https:") {
			continue
		}
		served, err := f.Outside.ServedExpiry(ctx, server.url)
		if err == nil && !served.Equal(renewed[i].Expires) {
			err = fmt.Errorf("it presents one that expires on %s", served.Format(time.DateOnly))
		}
		if component := server.file.Component(); err != nil {
			return &model.BrokenError{Reason: fmt.Sprintf("%s does not serve its renewed certificate: %v", component, err),
				Hint: fmt.Sprintf("run `kubestep restart %s`", component)}
		}
		f.Progress.Activityf("%s serves a certificate that expires on %s",
			server.file.Component(), served.Format(time.DateOnly))
	}
	return nil
}
