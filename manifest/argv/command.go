// Package argv works out the arguments that a container's program really gets,
// through $(VAR) references, wrappers such as go-runner, and `sh -c`.
package argv

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Field is a container's list of arguments.
type Field string

// The two lists; the runtime joins them in this order.
const (
	FieldCommand Field = "command"
	FieldArgs    Field = "args"
)

// Word is one argument.
type Word struct {
	Text string
	// Field and Index identify the list item that the word comes from.
	Field Field
	Index int
	// InScript is set when that item is a shell script; Offset is then where in it the word starts.
	InScript bool
	Offset   int
	// Expanded is set when a variable was substituted, so Text is not what the file says.
	Expanded bool
	// Opaque is set when part of the word is known only at run time; Text then has that part as written.
	Opaque bool
	// TooLong is set, along with Opaque, when its variables would expand beyond MaxExpansion.
	TooLong bool
}

// Command is the program that a container ends up running.
type Command struct {
	// Program is empty when the image's entry point decides.
	Program string
	Args    []Word
	// Opaque says why Program and Args could not be worked out, if so.
	Opaque string
}

// Name returns the program without its directory.
func (c Command) Name() string {
	if c.Program == "" {
		return ""
	}
	return path.Base(c.Program)
}

var (
	shells = []string{"sh", "bash", "ash", "dash"}
	// wrappers run the rest of their arguments. Each lists its options that take a separate value.
	wrappers = map[string][]string{
		"go-runner": {"-log-file", "--log-file"},
		"env":       {"-u", "-C"},
		"nice":      {"-n"},
		"ionice":    {"-c", "-n"},
		"exec":      {"-a"},
		"tini":      nil,
		"dumb-init": nil,
		"hyperkube": nil,
	}
	// servers are the programs worth finding in a script that runs several.
	servers = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
)

// Words returns a container's command and arguments as the kubelet hands them to the runtime.
func Words(container corev1.Container) []Word {
	env := environmentOf(container)
	var words []Word
	for i, text := range container.Command {
		words = append(words, env.expand(Word{Text: text, Field: FieldCommand, Index: i}))
	}
	for i, text := range container.Args {
		words = append(words, env.expand(Word{Text: text, Field: FieldArgs, Index: i}))
	}
	return words
}

// Resolve returns the command of a container.
func Resolve(container corev1.Container) Command {
	words := Words(container)
	// An entry point such as go-runner leaves the program to the arguments.
	if len(container.Command) == 0 {
		wrapped := slices.Concat([]Word{{Text: "go-runner"}}, words)
		if !startsWithProgram(unwrap(wrapped)) {
			return Command{Args: words}
		}
		words = wrapped
	}
	words = unwrap(words)
	if len(words) == 0 {
		return Command{Opaque: "the wrapper is given no program"}
	}
	if slices.Contains(shells, path.Base(words[0].Text)) {
		return resolveShell(words[1:], environmentOf(container))
	}
	return Command{Program: words[0].Text, Args: words[1:]}
}

func startsWithProgram(words []Word) bool {
	if len(words) == 0 {
		return false
	}
	name := path.Base(words[0].Text)
	return slices.Contains(shells, name) || slices.Contains(servers, name)
}

// unwrap drops leading wrappers with their options and variable assignments.
func unwrap(words []Word) []Word {
	for len(words) > 0 {
		valued, ok := wrappers[path.Base(words[0].Text)]
		if !ok {
			break
		}
		words = words[1:]
		for len(words) > 0 && (strings.HasPrefix(words[0].Text, "-") || strings.Contains(words[0].Text, "=")) {
			if slices.Contains(valued, words[0].Text) && len(words) > 1 {
				words = words[1:]
			}
			words = words[1:]
		}
	}
	return words
}

// IsFlag reports whether the word is a flag. A negative number, or the dash that names standard output, is a value.
func (w Word) IsFlag() bool {
	rest, dashed := strings.CutPrefix(w.Text, "-")
	return dashed && rest != "" && (rest[0] < '0' || rest[0] > '9')
}

// Values returns every value of a flag, in order. A flag with no value of its own
// takes the next word unless that is a flag too, and otherwise reads "true".
func (c Command) Values(name string) []string {
	var values []string
	for _, use := range c.Uses(name) {
		_, value, hasValue := strings.Cut(use[0].Text, "=")
		if len(use) > 1 {
			value = use[1].Text
		} else if !hasValue {
			value = "true"
		}
		values = append(values, value)
	}
	return values
}

// Uses returns each use of a flag, in order: its own word, and then that of its value if the two are apart.
func (c Command) Uses(name string) (uses [][]Word) {
	for i, word := range c.Args {
		if word.Text == "--" {
			break
		}
		flag, _, hasValue := strings.Cut(word.Text, "=")
		switch {
		case !strings.HasPrefix(flag, "-") || strings.ReplaceAll(strings.TrimLeft(flag, "-"), "_", "-") != name:
		case !hasValue && i+1 < len(c.Args) && !c.Args[i+1].IsFlag():
			uses = append(uses, c.Args[i:i+2])
		default:
			uses = append(uses, c.Args[i:i+1])
		}
	}
	return uses
}
