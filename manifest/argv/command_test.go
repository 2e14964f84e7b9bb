package argv

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

var testEnv = []corev1.EnvVar{
	{Name: "PORT", Value: "1"}, {Name: "FLAGS", Value: "--a=$(PORT) --b"}, {Name: "IP", ValueFrom: &corev1.EnvVarSource{}},
}

// Lists are separated by " | ", and a word known only at run time ends in "?".
var resolveCases = []struct{ command, args, want string }{
	{"etcd | --a", "--b", "etcd | --a | --b"},
	{"", "--a", " | --a"},
	{"", "/bin/etcd | --a", "/bin/etcd | --a"},
	{"/go-runner", "--log-file | /log | --also-stdout | /bin/kube-scheduler | --a", "/bin/kube-scheduler | --a"},
	{"env | A=b | nice | -n | 5 | etcd", "", "etcd"},
	{"etcd | --a=$(PORT) | --b=$$(PORT) | --c=$(NONE) | --d=$(IP) | $(FLAGS)", "", "etcd | --a=1 | --b=$(PORT) | --c=$(NONE) | --d=$(IP)? | --a=1 --b"},
	{"sh | -ec", `mkfifo /p; (tee /log </p &); exec etcd --a="x y" $FLAGS >/p 2>&1`, "etcd | --a=x y | --a=1 | --b"},
	{"sh | -c", `PORT=2; etcd --a=$PORT --b=$(hostname)`, "etcd | --a=$PORT? | --b=$(hostname)?"},
	{"sh | -c", `for PORT in 2; do etcd --a=$PORT; done`, "etcd | --a=$PORT?"},
	{"sh | -c", `. /etc/settings; etcd --a=$PORT`, "etcd | --a=$PORT?"},
	{"sh | -c", `etcd "$@" | name | --a`, "etcd | --a"},
	{"sh | -c", `if true; then etcd --a; else etcd --b; fi`, "opaque"},
	{"sh | -c", `etcd "`, "opaque"},
	{"sh | /start.sh", "", "opaque"},
}

func container(command, args string) corev1.Container {
	split := func(list string) []string {
		if list == "" {
			return nil
		}
		return strings.Split(list, " | ")
	}
	return corev1.Container{Command: split(command), Args: split(args), Env: testEnv}
}

func TestResolve(t *testing.T) {
	for _, c := range resolveCases {
		command := Resolve(container(c.command, c.args))
		got := command.Program
		for _, word := range command.Args {
			if got += " | " + word.Text; word.Opaque {
				got += "?"
			}
		}
		if command.Opaque != "" {
			got = "opaque"
		}
		if got != c.want {
			t.Errorf("%q, %q: got %q, want %q", c.command, c.args, got, c.want)
		}
	}
}

func TestValues(t *testing.T) {
	command := Resolve(container("etcd | --a-b=1 | -a_b | 2 | --a-b | - | --a-b | -1s | --a-b | --a-bc=3 | -- | --a-b=4", ""))
	if got := command.Values("a-b"); !slices.Equal(got, []string{"1", "2", "-", "-1s", "true"}) {
		t.Errorf("got %q", got)
	}
}

// Every word must lead back to an item of the container, and one that nothing changed must be that item.
func FuzzResolve(f *testing.F) {
	for _, c := range resolveCases {
		f.Add(c.command, c.args)
	}
	f.Fuzz(func(t *testing.T, command, args string) {
		c := container(command, args)
		for _, word := range Resolve(c).Args {
			item := map[Field][]string{FieldCommand: c.Command, FieldArgs: c.Args}[word.Field][word.Index]
			if !word.InScript && !word.Expanded && word.Text != item {
				t.Errorf("%+v is not the item %q", word, item)
			}
		}
	})
}
