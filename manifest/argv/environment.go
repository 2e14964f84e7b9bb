package argv

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// environment holds a container's variables.
type environment map[string]variable

type variable struct {
	value string
	// opaque is set when the value comes from somewhere other than the manifest.
	opaque bool
	// tooLong is set when it would expand beyond MaxExpansion.
	tooLong bool
}

func environmentOf(container corev1.Container) environment {
	env := environment{}
	for _, e := range container.Env {
		if e.ValueFrom != nil {
			env[e.Name] = variable{opaque: true}
			continue
		}
		word := env.expand(Word{Text: e.Value})
		env[e.Name] = variable{value: word.Text, opaque: word.Opaque, tooLong: word.TooLong}
	}
	return env
}

// Environment returns those of a container's variables whose values the manifest states.
func Environment(container corev1.Container) map[string]string {
	return environmentOf(container).known()
}

func (env environment) known() map[string]string {
	values := map[string]string{}
	for name, v := range env {
		if !v.opaque {
			values[name] = v.value
		}
	}
	return values
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// MaxExpansion stops variables that repeat each other from filling the memory.
// Linux passes no single argument longer than this.
const MaxExpansion = 128 << 10

// expand substitutes as the kubelet does: "$$" is a dollar sign, and a reference
// to an undefined variable stays as written.
func (env environment) expand(word Word) Word {
	if !strings.Contains(word.Text, "$") {
		return word
	}
	added := 0
	word.Text = reference.ReplaceAllStringFunc(word.Text, func(match string) string {
		if match == "$$" {
			word.Expanded = true
			return "$"
		}
		v, defined := env[match[2:len(match)-1]]
		if !defined {
			return match
		}
		added += len(v.value)
		word.TooLong = word.TooLong || v.tooLong || added > MaxExpansion
		if v.opaque || word.TooLong {
			word.Opaque = true
			return match
		}
		word.Expanded = true
		return v.value
	})
	return word
}
