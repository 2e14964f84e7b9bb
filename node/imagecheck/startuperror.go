package imagecheck

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	socketDenied = regexp.MustCompile(`\b(listen (tcp|unix)|dial tcp)\w* .*socket: operation not permitted`)
	// isolationError matches a failure that the container's isolation may have caused.
	isolationError = regexp.MustCompile(`(?i)operation not permitted|read-only file system|permission denied|` +
		`no such file|network|default route|is a directory`)

	// parseError matches an error from pflag or, for etcd, from package flag.
	parseError = regexp.MustCompile(`^(?:Error: |error: )?((?:unknown (?:shorthand )?flag|bad flag syntax|` +
		`flag needs an argument|flag provided but not defined|invalid argument|invalid (?:boolean )?value)\b.*)`)
	klogError  = regexp.MustCompile(`^[EF]\d{4} .*"command failed" err=(".*")`)
	plainError = regexp.MustCompile(`^Error: (.+)`)
)

func reachedNetwork(log []string) bool { return slices.ContainsFunc(log, socketDenied.MatchString) }

// startupError returns why the program exited, and whether it did so while parsing its arguments.
func startupError(log []string) (message string, parsing bool) {
	for _, line := range log {
		if match := parseError.FindStringSubmatch(line); match != nil {
			return match[1], true
		}
	}
	for _, line := range slices.Backward(log) {
		if message := errorIn(line); message != "" {
			return message, false
		}
	}
	for _, line := range slices.Backward(log) {
		if strings.TrimSpace(line) != "" {
			return line, false
		}
	}
	return "it exited without a message", false
}

func errorIn(line string) string {
	if match := klogError.FindStringSubmatch(line); match != nil {
		text, _ := strconv.Unquote(match[1])
		return cmp.Or(text, match[1])
	}
	if match := plainError.FindStringSubmatch(line); match != nil {
		return match[1]
	}
	var entry struct{ Err, Error string } // as Kubernetes and etcd name it in JSON logs
	_ = json.Unmarshal([]byte(line), &entry)
	return cmp.Or(entry.Err, entry.Error)
}

// splitErrors splits the "[one, two]" in which Kubernetes reports all of its validation errors.
func splitErrors(message string) []string {
	if !strings.HasPrefix(message, "[") || !strings.HasSuffix(message, "]") {
		return []string{message}
	}
	var messages []string
	depth, quoted, start := 0, false, 1
	for i, r := range message {
		switch {
		case r == '"':
			quoted = !quoted
		case quoted:
		case r == '[' || r == '(':
			depth++
		case r == ']' || r == ')':
			depth--
		case depth == 1 && strings.HasPrefix(message[i:], ", "):
			messages, start = append(messages, message[start:i]), i+2
		}
	}
	return append(messages, message[min(start, len(message)-1):len(message)-1])
}

// argumentPatterns capture the flag or value that an error names. The most exact pattern comes first.
var argumentPatterns = []*regexp.Regexp{
	regexp.MustCompile(`feature gate:? (\w+)`),
	regexp.MustCompile(`(\w+) is enabled, but depends on`),
	regexp.MustCompile(`(?:unknown api groups|group version) ([\w./-]+)`),
	regexp.MustCompile(`flag syntax: (\S+)`),
	regexp.MustCompile(`(?:^|[\s"'])-(-?[\w][\w.-]*\w)`),
	regexp.MustCompile(`["']([^"']{3,})["']`),
	regexp.MustCompile(`\b([a-z]+(?:-[a-z0-9]+)+)\b`),
}

// configError matches an error in the scheduler's configuration file, which names a field and no flag.
var configError = regexp.MustCompile(`strict decoding error|is registered for version|` +
	`^profiles\b.*(Invalid|Unsupported|Required|Duplicate) value`)

const configFlag = "--config"

// argumentNamedBy returns the part of an argument that an error message is about, or "".
func argumentNamedBy(message string, args []string) string {
	hasPrefix := func(prefix string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, prefix) })
	}
	if configError.MatchString(message) && hasPrefix(configFlag) {
		return configFlag
	}
	for _, pattern := range argumentPatterns {
		for _, match := range pattern.FindAllStringSubmatch(message, -1) {
			// A whole name is preferred, so that --port is not taken for --secure-port.
			for _, prefix := range []string{"-" + match[1] + "=", "--" + match[1] + "=", match[1]} {
				if hasPrefix(prefix) {
					return prefix
				}
			}
			inValue := regexp.MustCompile(`[=,:-]` + regexp.QuoteMeta(match[1]) + `($|[=,/])`)
			if slices.ContainsFunc(args, inValue.MatchString) {
				return match[1]
			}
		}
	}
	return ""
}
