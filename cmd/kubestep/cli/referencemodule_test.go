package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"
)

type moduleOption struct {
	Description []string `json:"description"`
	Type        string   `json:"type"`
	Elements    string   `json:"elements,omitempty"`
	Default     string   `json:"default,omitempty"`
	Choices     []string `json:"choices,omitempty"`
}

// moduleOptions is the "options" key of the module's DOCUMENTATION.
func moduleOptions(t *testing.T) string {
	command := moduleOption{Description: []string{"The command to run."}, Type: "str", Default: defaultCommand}
	arguments := moduleOption{Description: []string{"The command's arguments, with paths on the node."}, Type: "list", Elements: "str"}
	options := map[string]moduleOption{}
	takers := map[string]map[string][]string{} // parameter -> meaning -> commands
	for _, cmd := range moduleCommands() {
		command.Choices = append(command.Choices, commandName(cmd))
		if _, placeholders, ok := strings.Cut(cmd.Use, " "); ok && !strings.Contains(placeholders, "--") {
			arguments.Description = append(arguments.Description, fmt.Sprintf("C(%s %s)", commandName(cmd), placeholders))
		}
		for name, flag := range moduleFlags(cmd) {
			if takers[name] == nil {
				takers[name], options[name] = map[string][]string{}, optionOf(flag)
			}
			takers[name][meaningOf(flag)] = append(takers[name][meaningOf(flag)], commandName(cmd))
		}
	}
	for name, option := range options {
		for _, meaning := range slices.Sorted(maps.Keys(takers[name])) {
			if commands := takers[name][meaning]; len(commands) < len(command.Choices) {
				meaning += " For " + strings.Join(commands, ", ") + "."
			}
			option.Description = append(option.Description, meaning)
		}
		options[name] = option
	}
	for name, option := range map[string]moduleOption{commandParameter: command, argumentsParameter: arguments} {
		if _, taken := options[name]; taken {
			t.Fatalf("the flag --%s collides with the module's own parameter", name)
		}
		options[name] = option
	}
	text, err := yaml.Marshal(map[string]map[string]moduleOption{"options": options})
	if err != nil {
		t.Fatal(err)
	}
	return "  " + strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "\n  ") + "\n"
}

func optionOf(flag *pflag.Flag) moduleOption {
	switch {
	case isSwitch(flag):
		return moduleOption{Type: "bool"}
	case isRepeatable(flag):
		return moduleOption{Type: "list", Elements: "str"}
	}
	return moduleOption{Type: "str"}
}

func meaningOf(flag *pflag.Flag) string {
	_, usage := pflag.UnquoteUsage(flag)
	usage = strings.TrimSuffix(usage, " (repeatable)")
	if value := flagDefault(flag); value != "" {
		usage += " (default " + value + ")"
	}
	return strings.ToUpper(usage[:1]) + usage[1:] + "."
}
