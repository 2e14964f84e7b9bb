package lab

import "fmt"

const diagnosticsScript = `
section() { printf '\n--- %s\n' "$*"; }
section manifests
ls -lA /etc/kubernetes/manifests
grep -rE '^\s*(- )?"?image"?:' /etc/kubernetes/manifests
section units
systemctl is-active kubelet containerd
section running components
ps -eo pid,etime,args | grep -E '^\s*\S+\s+\S+ (etcd|kube-)' | cut -c1-100
section kubelet
journalctl -u kubelet -n 40 --no-pager -o cat | cut -c1-400
for log in /var/log/pods/*/*/*.log; do
	section "$log"
	tail -n 10 "$log" | cut -c1-400
done`

// Diagnostics describes the node for someone who looks into a failure. A failed test prints it by itself.
func (n *Node) Diagnostics() string {
	n.t.Helper()
	result := n.Run("bash", "-c", "exec 2>&1"+diagnosticsScript)
	return fmt.Sprintf("state of %s:%s%s", n.Name, result.Stdout, result.Stderr)
}
