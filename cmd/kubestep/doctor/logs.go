package doctor

import (
	"cmp"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"kubestep/manifest/lint"
)

// The causes that a container's own log names.
const (
	ruleFlag    lint.Rule = "flag-rejected"
	ruleFile    lint.Rule = "file-missing"
	rulePort    lint.Rule = "port-in-use"
	ruleCrashed lint.Rule = "pod-crashed"
)

// Kubernetes' programs parse flags with pflag and log with klog; etcd uses Go's flag package and zap.
var (
	fatalLine = regexp.MustCompile(`"command failed"|^F\d{4} |^Error: |^panic: |"level":"(?:fatal|panic)"|` +
		`^flag provided but not defined|^invalid (?:boolean )?value `)
	badFlag = regexp.MustCompile(`unknown flag: --([\w.-]+)|flag provided but not defined: -([\w.-]+)|` +
		`invalid argument .* for \\?"(?:-\w, )?--([\w.-]+)\\?" flag|invalid (?:boolean )?value .* for (?:flag )?-([\w.-]+)`)
	badGate      = regexp.MustCompile(`unrecognized feature gate: (\w+)|cannot set feature gate (\w+)`)
	noSuchFile   = regexp.MustCompile(`\b(?:open|stat) (/[^:"\\]+): no such file or directory`)
	addressInUse = regexp.MustCompile(`listen tcp[46]? (\S+): bind: address already in use`)
)

// lastWords returns the line with which a program gave up or, if none stands out, its last few.
func lastWords(log []string) []string {
	for _, line := range slices.Backward(log) {
		if fatalLine.MatchString(line) {
			return []string{line}
		}
	}
	return log[max(0, len(log)-3):]
}

// match returns what a pattern captures in the first line that has it.
func match(lines []string, pattern *regexp.Regexp) (captured string, found bool) {
	for _, line := range lines {
		if groups := pattern.FindStringSubmatch(line); groups != nil {
			return cmp.Or(groups[1:]...), true
		}
	}
	return "", false
}

func (d *diagnosis) diedOf(s *subject, pattern *regexp.Regexp) (captured string, found bool) {
	return match(lastWords(d.Logs[s.exited.ID]), pattern)
}

// death returns the evidence of a pod's last exit, if it had one.
func (d *diagnosis) death(s *subject) []string {
	if !s.exited.Exited {
		return nil
	}
	exit := fmt.Sprintf("%s exited with code %d", s.exited.Name, s.exited.ExitCode)
	if s.exited.Message != "" {
		exit += ": " + s.exited.Message
	}
	return append([]string{exit}, labelled("log", lastWords(d.Logs[s.exited.ID]))...)
}

func labelled(source string, lines []string) []string {
	all := make([]string, len(lines))
	for i, line := range lines {
		all[i] = source + ": " + plain(line)
	}
	return all
}

var (
	clutter      = regexp.MustCompile(`^[IWEF]\d{4} [\d:.]+ +\d+ \S+\] |"(?:ts|caller)":"[^"]*",|,"stacktrace":"(?:[^"\\]|\\.)*"`)
	escapedQuote = regexp.MustCompile(`\\+"`)
)

// plain drops what is in the way of a log line's message: its header, stack trace and layers of escapes.
func plain(line string) string {
	return escapedQuote.ReplaceAllString(clutter.ReplaceAllString(line, ""), `"`)
}

func rejectedFlag(d *diagnosis, s *subject) *Finding {
	f := &Finding{Evidence: d.death(s), Next: d.kubestep("edit", s.Name)}
	if gate, found := d.diedOf(s, badGate); found {
		f.Finding = s.lineWith(gate, failure(ruleFlag, "%s rejects the feature gate %s", s.Name, gate))
	} else if flag, found := d.diedOf(s, badFlag); found {
		f.Finding = s.lineWith(flag, failure(ruleFlag, "%s rejects the flag --%s", s.Name, flag))
	} else {
		return nil
	}
	return f
}

func missingFile(d *diagnosis, s *subject) *Finding {
	path, found := d.diedOf(s, noSuchFile)
	if !found {
		return nil
	}
	f := &Finding{Finding: s.lineWith(path, failure(ruleFile, "%s cannot find %s", s.Name, path)), Evidence: d.death(s), Next: d.kubestep("edit", s.Name)}
	onHost, mounted := s.file.HostPath(path)
	if !mounted {
		f.Hint = "no volume brings that path into the container: correct the path, or mount it"
	} else if _, err := fs.Stat(d.Host, strings.TrimPrefix(onHost, "/")); err != nil {
		f.Hint = "the node has no " + onHost + ": correct the path, or put the file there"
	} else {
		f.Hint = "the node has " + onHost + " now. Unless that is a link to outside the volume, the pod is only waiting out its back-off"
		f.Next = d.kubestep("restart", s.Name)
	}
	return f
}

func portInUse(d *diagnosis, s *subject) *Finding {
	address, found := d.diedOf(s, addressInUse)
	if !found {
		return nil
	}
	f := &Finding{Finding: failure(rulePort, "%s cannot listen on %s, which is in use", s.Name, address), Evidence: d.death(s)}
	if holders := d.Listeners[address]; len(holders) > 0 {
		f.Evidence = append(f.Evidence, address+" is held by "+strings.Join(holders, ", "))
		f.Hint = "stop that process, or give one of the two another port"
		f.Next = command("ss -ltnp", "sport = "+address[strings.LastIndex(address, ":"):])
	} else {
		f.Hint, f.Next = "nothing listens there now, so the pod is only waiting out its back-off", d.kubestep("restart", s.Name)
	}
	return f
}

func crashed(d *diagnosis, s *subject) *Finding {
	if !s.exited.Exited {
		return nil
	}
	f := &Finding{Finding: failure(ruleCrashed, "%s does not stay up", s.Name), Evidence: d.death(s), Next: showLog(s.exited.LogPath)}
	if len(d.Logs[s.exited.ID]) == 0 { // as when its command does not exist
		f.Next = d.kubestep("edit", s.Name)
	}
	return f
}

func showLog(path string) string { return command("tail -n 50", path) }
