package cri

import (
	"context"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"kubestep/node/kubelet"
)

// Runtime is what a runtime says of itself.
type Runtime struct {
	Name, Version string
	// CgroupDriver is empty if the runtime does not say, as containerd 1.x does not.
	CgroupDriver kubelet.CgroupDriver
}

// Describe asks the runtime what it is.
func (c *Client) Describe(ctx context.Context) (Runtime, error) {
	version, err := call(ctx, callTimeout, c.runtime.Version, &api.VersionRequest{})
	if err != nil {
		return Runtime{}, err
	}
	runtime := Runtime{Name: version.RuntimeName, Version: version.RuntimeVersion}
	if config, _ := call(ctx, callTimeout, c.runtime.RuntimeConfig, &api.RuntimeConfigRequest{}); config.GetLinux() != nil {
		runtime.CgroupDriver = kubelet.Systemd
		if config.Linux.CgroupDriver == api.CgroupDriver_CGROUPFS {
			runtime.CgroupDriver = kubelet.Cgroupfs
		}
	}
	return runtime, nil
}
