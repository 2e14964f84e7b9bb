package merge

import (
	"fmt"
	"testing"
)

func TestOnto(t *testing.T) {
	const base = `{command: [etcd, --a=1, --b=1], probe: {port: 1, delay: 1}, env: [{name: A, value: x}]}`
	for _, test := range []struct{ name, edited, upstream, want, conflicts string }{
		{"different flags", `{command: [etcd, --b=2, --a=1]}`, `{command: [etcd, --a=3, --c=1, --b=1], probe: {port: 2, delay: 1}, env: [{name: A, value: x}]}`,
			`{"command":["etcd","--b=2","--a=3","--c=1"]}`, "[]"},
		{"the same field", `{probe: {port: 9, delay: 5}}`, `{command: [etcd, --a=1, --b=1], probe: {port: 2, delay: 1}, env: [{name: A, value: x}]}`,
			`{"probe":{"delay":5,"port":9}}`, "[probe.port]"},
		{"the same change", `{probe: {port: 2}}`, `{command: [etcd, --a=1, --b=1], probe: {port: 2, delay: 1}, env: [{name: A, value: x}]}`,
			`{"probe":{"port":2}}`, "[]"},
		{"an edited flag that is removed", `{command: [etcd, --a=2, --b=1]}`, `{command: [etcd], probe: {port: 1, delay: 1}, env: [{name: A, value: x}]}`,
			`{"command":["etcd","--a=2"]}`, "[command.--a]"},
		{"a removed flag that is changed", `{command: [etcd]}`, `{command: [etcd, --a=2, --b=1], probe: {port: 1, delay: 1}, env: [{name: A, value: x}]}`,
			`{"command":["etcd"]}`, "[command.--a]"},
		{"items by name", `{env: [{name: B}, {name: A, value: x}]}`, `{command: [etcd, --a=1, --b=1], probe: {port: 1, delay: 1}, env: [{name: A, value: z}]}`,
			`{"env":[{"name":"B"},{"name":"A","value":"z"}]}`, "[]"},
	} {
		parse := func(text string) *Value {
			v, err := Parse([]byte("---\n" + text))
			if err != nil {
				t.Fatal(err)
			}
			return v
		}
		result := Onto(parse(test.edited), Diff(parse(base), parse(test.upstream)))
		var conflicts []Path
		for _, c := range result.Conflicts {
			conflicts = append(conflicts, c.Path)
		}
		if got := string(parse(test.edited).With(result.Changes...).JSON()); got != test.want || fmt.Sprint(conflicts) != test.conflicts {
			t.Errorf("%s: got %s with the conflicts %v", test.name, got, conflicts)
		}
	}
}
