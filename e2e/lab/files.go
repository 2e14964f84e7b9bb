package lab

import "strings"

// Manifest is the path at which kubeadm puts a component's manifest.
func Manifest(component string) string { return "/etc/kubernetes/manifests/" + component + ".yaml" }

// ReadFile reads a file of the node.
func (n *Node) ReadFile(path string) string {
	n.t.Helper()
	result := n.Run("cat", path)
	succeeded(n.t, result)
	return result.Stdout
}

// WriteFile writes a file of the node, and its directories, by renaming a dot file, so that the kubelet never
// sees half of it. A file that exists keeps its mode.
func (n *Node) WriteFile(path, content string) {
	n.t.Helper()
	const script = `mkdir -p "${1%/*}/"; cat >"${1%/*}/.lab"; [ ! -e "$1" ] || chmod --reference="$1" "${1%/*}/.lab"; mv "${1%/*}/.lab" "$1"`
	succeeded(n.t, n.run(strings.NewReader(content), "sh", "-ec", script, "write", path))
}

// Replace changes the first occurrence of a text in a file of the node, and fails the test if there is none.
func (n *Node) Replace(path, from, to string) {
	n.t.Helper()
	content := n.ReadFile(path)
	if !strings.Contains(content, from) {
		n.t.Fatalf("%s on %s has no %q:\n%s", path, n.Name, from, content)
	}
	n.WriteFile(path, strings.Replace(content, from, to, 1))
}
