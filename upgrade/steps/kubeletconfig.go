package steps

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"kubestep/cluster/kubeadm"
	"kubestep/internal/disk"
)

// KubeletChange works out what kubeadm would make of the kubelet's configuration.
func KubeletChange(ctx context.Context, api API, onNode []byte, patches string, reset bool) (kubeadm.KubeletChange, error) {
	inCluster, err := api.KubeletConfig(ctx)
	if err != nil {
		return kubeadm.KubeletChange{}, err
	}
	return kubeadm.PlanKubeletChange(onNode, inCluster, patches, reset)
}

// keepKubeletFiles copies the files that kubeadm rewrites. It reads the configuration afresh, since the plan may be old.
func (s *kubeadmStep) keepKubeletFiles(ctx context.Context) (config []byte, change kubeadm.KubeletChange, err error) {
	for _, path := range []string{kubeadm.KubeletConfigPath, kubeadm.KubeletDir + "/kubeadm-flags.env",
		kubeadm.KubeletDir + "/instance-config.yaml", "/etc/kubernetes/kubelet.conf"} {
		if err := s.keepOnce(s.state, filepath.Base(path), s.Outside.ReadFile(path).Data); err != nil {
			return nil, change, err
		}
	}
	config = s.Outside.ReadFile(kubeadm.KubeletConfigPath).Data
	if len(config) == 0 { // kubeadm truncates it first, and may have been interrupted
		config = s.Outside.ReadFile(s.Record.KeptPath(s.state, "config.yaml")).Data
	}
	change, err = KubeletChange(ctx, s.API, config, s.state.Patches, s.state.ResetKubeletConfig)
	return config, change, err
}

// checkKubeletConfig puts the old configuration back if kubeadm has dropped a value that was to stay.
func (s *kubeadmStep) checkKubeletConfig(before []byte, change kubeadm.KubeletChange) error {
	data := s.Outside.ReadFile(kubeadm.KubeletConfigPath).Data
	if bytes.Equal(data, before) {
		return nil
	}
	written, _ := kubeadm.ParseKubeletConfig(data) // a file that does not parse has lost every value
	if lost := change.HandSet.Beyond(written).Names(); len(lost) > 0 {
		if err := disk.Replace(s.Pods.Dir.FS, kubeadm.KubeletConfigPath, before, nil); err != nil {
			return fmt.Errorf("kubeadm dropped %s from the kubelet's configuration, and %s could not be put back: %w",
				strings.Join(lost, ", "), s.Record.KeptPath(s.state, "config.yaml"), err)
		}
		return fmt.Errorf("kubeadm dropped %s from the kubelet's configuration, so the old file has been put back",
			strings.Join(lost, ", "))
	}
	if added := written.Beyond(change.After).Names(); len(added) > 0 {
		s.Progress.Noticef("kubeadm %s has also set these in %s: %s", s.state.Kubeadm.Version, kubeadm.KubeletConfigPath,
			strings.Join(added, ", "))
	}
	return nil
}
