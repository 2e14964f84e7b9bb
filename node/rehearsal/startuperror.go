package rehearsal

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// parseError matches an error from pflag or, for etcd, from package flag.
	parseError = regexp.MustCompile(`^(?:Error: |error: )?((?:unknown (?:shorthand )?flag|bad flag syntax|` +
		`flag needs an argument|flag provided but not defined|invalid argument|invalid (?:boolean )?value)\b.*)`)
	// fatalError matches the line with which a program ends, where a stack trace or other lines may follow it.
	fatalError = regexp.MustCompile(`^panic: |^F\d{4} |"command failed"|"Error starting controller"|"level":"(fatal|panic)"`)
	klogError  = regexp.MustCompile(`^[EF]\d{4} [^\]]*\] (?:.*? err=("(?:[^"\\]|\\.)*")|(.*))`)
	plainError = regexp.MustCompile(`^(?:Error|panic): (.+)`)
	// isolationError matches what any program logs that has nothing outside to talk to.
	isolationError = regexp.MustCompile(`(?i)network is unreachable|dial udp|oidc|traces export`)
)

// rootCause matches the errors from which many others follow.
var rootCause = regexp.MustCompile(`unable to transform key|failed to list \*v\w+\.\w+: the server could not find`)

// repeatedError returns the error that best explains why a program which keeps running does not work, or "".
func repeatedError(log []string) (commonest string) {
	counts, most := map[string]int{}, 0
	for _, line := range log {
		if message := errorIn(line); rootCause.MatchString(message) {
			return message
		} else if message != "" && !isolationError.MatchString(line) {
			kind := number.ReplaceAllString(message, "")
			if counts[kind]++; counts[kind] > max(most, 1) {
				commonest, most = message, counts[kind]
			}
		}
	}
	return commonest
}

// startupError returns why the program exited, and whether it did so while parsing its arguments.
func startupError(log []string) (message string, parsing bool) {
	for _, line := range log {
		if match := parseError.FindStringSubmatch(line); match != nil {
			return match[1], true
		}
	}
	if i := slices.IndexFunc(log, fatalError.MatchString); i >= 0 {
		log = log[:i+1]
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
		return cmp.Or(text, match[1], match[2])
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
	regexp.MustCompile(`(?:^|\s)(/[\w./-]*\w)`),
	regexp.MustCompile(`\b([a-z]+(?:-[a-z0-9]+)+)\b`),
	regexp.MustCompile(`\b((?:[A-Z]+[a-z]+){2,}?)(?:Binding)?\b`), // a kind, whose gate often has the same name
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
