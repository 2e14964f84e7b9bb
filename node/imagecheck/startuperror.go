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
	// isolationFault is a failure that the trial's own conditions may have caused.
	isolationFault = regexp.MustCompile(`(?i)operation not permitted|read-only file system|permission denied|no such file|network|default route|is a directory`)

	// parseFault is a complaint from pflag or, for etcd, from package flag.
	parseFault = regexp.MustCompile(`^(?:Error: |error: )?((?:unknown (?:shorthand )?flag|bad flag syntax|flag needs an argument|flag provided but not defined|invalid argument|invalid (?:boolean )?value)\b.*)`)
	klogFault  = regexp.MustCompile(`^[EF]\d{4} .*"command failed" err=(".*")`)
	plainFault = regexp.MustCompile(`^Error: (.+)`)
)

func reachedNetwork(log []string) bool { return slices.ContainsFunc(log, socketDenied.MatchString) }

// complaintIn finds why the program gave up, and whether it did so while parsing its arguments.
func complaintIn(log []string) (complaint string, parsing bool) {
	for _, line := range log {
		if match := parseFault.FindStringSubmatch(line); match != nil {
			return match[1], true
		}
	}
	for _, line := range slices.Backward(log) {
		if complaint := faultIn(line); complaint != "" {
			return complaint, false
		}
	}
	for _, line := range slices.Backward(log) {
		if strings.TrimSpace(line) != "" {
			return line, false
		}
	}
	return "it exited without a message", false
}

func faultIn(line string) string {
	if match := klogFault.FindStringSubmatch(line); match != nil {
		text, _ := strconv.Unquote(match[1])
		return cmp.Or(text, match[1])
	}
	if match := plainFault.FindStringSubmatch(line); match != nil {
		return match[1]
	}
	var entry struct{ Err, Error string } // as Kubernetes and etcd name it in JSON logs
	_ = json.Unmarshal([]byte(line), &entry)
	return cmp.Or(entry.Err, entry.Error)
}

// faultsOf splits the "[one, two]" in which Kubernetes reports all of its validation errors.
func faultsOf(complaint string) []string {
	if !strings.HasPrefix(complaint, "[") || !strings.HasSuffix(complaint, "]") {
		return []string{complaint}
	}
	var faults []string
	depth, quoted, start := 0, false, 1
	for i, r := range complaint {
		switch {
		case r == '"':
			quoted = !quoted
		case quoted:
		case r == '[' || r == '(':
			depth++
		case r == ']' || r == ')':
			depth--
		case depth == 1 && strings.HasPrefix(complaint[i:], ", "):
			faults, start = append(faults, complaint[start:i]), i+2
		}
	}
	return append(faults, complaint[min(start, len(complaint)-1):len(complaint)-1])
}

// culprits match what a complaint blames, the most exact first.
var culprits = []*regexp.Regexp{
	regexp.MustCompile(`feature gate:? (\w+)`),
	regexp.MustCompile(`(\w+) is enabled, but depends on`),
	regexp.MustCompile(`(?:unknown api groups|group version) ([\w./-]+)`),
	regexp.MustCompile(`flag syntax: (\S+)`),
	regexp.MustCompile(`(?:^|[\s"'])-(-?[\w][\w.-]*\w)`),
	regexp.MustCompile(`["']([^"']{3,})["']`),
	regexp.MustCompile(`\b([a-z]+(?:-[a-z0-9]+)+)\b`),
}

// configFault is a complaint about the scheduler's configuration file, which names a field and no flag.
var configFault = regexp.MustCompile(`strict decoding error|is registered for version|^profiles\b.*(Invalid|Unsupported|Required|Duplicate) value`)

const configFlag = "--config"

// culpritOf returns the part of an argument that a complaint is about, or "".
func culpritOf(fault string, args []string) string {
	if configFault.MatchString(fault) && slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, configFlag) }) {
		return configFlag
	}
	for _, pattern := range culprits {
		for _, match := range pattern.FindAllStringSubmatch(fault, -1) {
			// A whole name is preferred, so that --port is not taken for --secure-port.
			for _, text := range []string{"-" + match[1] + "=", "--" + match[1] + "=", match[1]} {
				if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, text) }) {
					return text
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
