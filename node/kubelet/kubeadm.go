package kubelet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

const kubeadmInstanceConfig = "/var/lib/kubelet/instance-config.yaml"

// kubeadmLaunch works out the command line that kubeadm's systemd drop-in builds.
func kubeadmLaunch(root filesystem) (launch, error) {
	l := launch{
		root: root,
		dir:  "/",
		args: []string{"--kubeconfig=/etc/kubernetes/kubelet.conf", "--config=/var/lib/kubelet/config.yaml"},
	}
	paths := []string{"/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet", "/etc/sysconfig/kubelet"}
	for _, path := range paths {
		text, err := os.ReadFile(root.path(path))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return launch{}, fmt.Errorf("reading the kubelet's flags: %w", err)
		}
		l.env = append(l.env, parseEnvironmentFile(string(text))...)
	}
	for _, name := range []string{"KUBELET_KUBEADM_ARGS", "KUBELET_EXTRA_ARGS"} {
		l.args = append(l.args, strings.Fields(l.getenv(name))...)
	}
	return l, nil
}

// assignment matches NAME=value, where a value in quotes may span lines and any other ends with its line.
var assignment = regexp.MustCompile(`(?m)^[ \t]*(\w+)[ \t]*=[ \t]*("(?:[^"\\]|\\.)*"|'[^']*'|.*)`)

// parseEnvironmentFile reads the common forms of systemd's EnvironmentFile=. It joins continued lines
// and drops all quotes, so a flag's value cannot hold white space. Only a stopped kubelet depends on this.
func parseEnvironmentFile(text string) []string {
	text = strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(text)
	unquote := strings.NewReplacer(`\"`, "", `"`, "", "'", "")
	var env []string
	for _, match := range assignment.FindAllStringSubmatch(text, -1) {
		env = append(env, match[1]+"="+strings.TrimSpace(unquote.Replace(match[2])))
	}
	return env
}
