package status

import (
	"context"
	"encoding/json"
	"os/exec"
	"time"

	"kubestep/cluster/kubeadm"
	"kubestep/cluster/skew"
	"kubestep/manifest"
)

const kubeadmTool manifest.Component = "kubeadm"

// Tool is kubectl or kubeadm on this machine. Its version is zero if it could not be read.
type Tool struct {
	Name    manifest.Component
	Version manifest.Version
}

// FindTools returns the kubectl and the kubeadm on PATH, where there is one.
func FindTools(ctx context.Context) []Tool {
	var tools []Tool
	if path, err := exec.LookPath(string(skew.Kubectl)); err == nil {
		tools = append(tools, Tool{skew.Kubectl, kubectlVersion(ctx, path)})
	}
	if binaries, err := kubeadm.Find(ctx); err != nil {
		tools = append(tools, Tool{Name: kubeadmTool})
	} else if len(binaries) > 0 {
		tools = append(tools, Tool{kubeadmTool, binaries[0].Version})
	}
	return tools
}

func kubectlVersion(ctx context.Context, path string) manifest.Version {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, "version", "--client", "--output=json")
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	var answer struct {
		ClientVersion struct{ GitVersion manifest.Version }
	}
	if err != nil || json.Unmarshal(output, &answer) != nil {
		return manifest.Version{}
	}
	return answer.ClientVersion.GitVersion
}
