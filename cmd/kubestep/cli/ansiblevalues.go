package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Ansible converts and checks nothing for a binary module: a value arrives as whatever YAML or Jinja made of it.

func parameterText(value json.RawMessage) (string, error) {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text, nil
	}
	var number json.Number
	if json.Unmarshal(value, &number) != nil {
		return "", fmt.Errorf("expected a single string, got %s", value)
	}
	if _, err := number.Int64(); err != nil {
		return "", fmt.Errorf(`YAML turned it into the number %s, as it turns 1.30 into 1.3; `+
			`write the whole version in quotes, such as "1.34.3"`, number)
	}
	return number.String(), nil
}

func parameterSwitch(value json.RawMessage) (string, error) {
	switch strings.ToLower(strings.Trim(string(value), `"`)) {
	case "true", "yes", "on", "y", "t", "1":
		return "true", nil
	case "false", "no", "off", "n", "f", "0":
		return "false", nil
	}
	return "", fmt.Errorf("expected true or false, got %s", value)
}

// parameterList takes a list, a single value, or a mapping, whose entries become NAME=VALUE.
func parameterList(value json.RawMessage) ([]string, error) {
	var items []json.RawMessage
	var mapping map[string]json.RawMessage
	var names []string
	if json.Unmarshal(value, &mapping) == nil {
		names = slices.Sorted(maps.Keys(mapping))
		for _, name := range names {
			items = append(items, mapping[name])
		}
	} else if json.Unmarshal(value, &items) != nil {
		items = []json.RawMessage{value}
	}
	texts := make([]string, len(items))
	for i, item := range items {
		text, err := parameterText(item)
		if err != nil {
			return nil, err
		}
		if names != nil {
			text = names[i] + "=" + text
		}
		texts[i] = text
	}
	return texts, nil
}
