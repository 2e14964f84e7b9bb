package kubelet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode"
)

const kubeadmInstanceConfig = "/var/lib/kubelet/instance-config.yaml"

// kubeadmLaunch works out the command line that kubeadm's systemd drop-in builds.
func kubeadmLaunch(root filesystem) (launch, error) {
	l := launch{
		root: root,
		dir:  "/",
		args: []string{"--kubeconfig=/etc/kubernetes/kubelet.conf", "--config=/var/lib/kubelet/config.yaml"},
	}
	for _, path := range []string{"/var/lib/kubelet/kubeadm-flags.env", "/etc/default/kubelet", "/etc/sysconfig/kubelet"} {
		text, err := os.ReadFile(root.path(path))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return launch{}, fmt.Errorf("reading the kubelet's flags: %w", err)
		}
		l.env = append(l.env, parseEnvironmentFile(string(text))...)
	}
	for _, name := range []string{"KUBELET_KUBEADM_ARGS", "KUBELET_EXTRA_ARGS"} {
		l.args = append(l.args, splitWords(l.getenv(name))...)
	}
	return l, nil
}

// parseEnvironmentFile follows systemd's EnvironmentFile=, which is not shell:
// an unquoted value runs to the end of its line, and nothing is expanded.
func parseEnvironmentFile(text string) []string {
	var env []string
	for text = strings.ReplaceAll(text, "\r\n", "\n"); text != ""; {
		line, rest, _ := strings.Cut(text, "\n")
		key, _, assigns := strings.Cut(line, "=")
		name := strings.TrimSpace(key)
		if !assigns || name == "" || name[0] == '#' || name[0] == ';' {
			text = rest
			continue
		}
		var value string
		value, text = cutValue(text[len(key)+1:])
		// systemd drops names such as "export X".
		if !strings.ContainsFunc(name, unicode.IsSpace) {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// cutValue reads one value. Quotes count only before the first unquoted character.
func cutValue(text string) (value, rest string) {
	var out strings.Builder
	var quote byte
	var bare bool
	i := 0
	for ; i < len(text) && (quote != 0 || text[i] != '\n'); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'' && i+1 < len(text):
			i++
			if quote == '"' && !strings.ContainsRune("\"\\`$\n", rune(text[i])) {
				out.WriteByte(c)
			}
			if text[i] != '\n' {
				out.WriteByte(text[i])
			}
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && !bare && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && !bare && (c == ' ' || c == '\t'):
		default:
			bare = quote == 0
			out.WriteByte(c)
		}
	}
	if bare {
		return strings.TrimRight(out.String(), " \t"), text[i:]
	}
	return out.String(), text[i:]
}

// splitWords splits as systemd does for a bare $NAME: at white space outside quotes.
func splitWords(text string) []string {
	var words []string
	var word strings.Builder
	var quote rune
	for _, c := range text + " " {
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 || !unicode.IsSpace(c):
			word.WriteRune(c)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	return words
}
