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

// These rules are for causes that a container's own log shows.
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
		`invalid argument .* for \\?"(?:-\w, )?--([\w.-]+)\\?" flag|` +
		`invalid (?:boolean )?value .* for (?:flag )?-([\w.-]+)`)
	badGate      = regexp.MustCompile(`unrecognized feature gate: (\w+)|cannot set feature gate (\w+)`)
	noSuchFile   = regexp.MustCompile(`\b(?:open|stat) (/[^:"\\]+): no such file or directory`)
	addressInUse = regexp.MustCompile(`listen tcp[46]? (\S+): bind: address already in use`)
)

// lastLogLines returns the last fatal error in a log or, if there is none, its last few lines.
func lastLogLines(log []string) []string {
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

func (d *diagnosis) matchExitLog(p *staticPod, pattern *regexp.Regexp) (captured string, found bool) {
	return match(lastLogLines(d.Logs[p.exited.ID]), pattern)
}

// exitEvidence describes a pod's last exit, if it had one.
func (d *diagnosis) exitEvidence(p *staticPod) []string {
	if !p.exited.Exited {
		return nil
	}
	exit := fmt.Sprintf("%s exited with code %d", p.exited.Name, p.exited.ExitCode)
	if p.exited.Message != "" {
		exit += ": " + p.exited.Message
	}
	return append([]string{exit}, labelled("log", lastLogLines(d.Logs[p.exited.ID]))...)
}

func labelled(source string, lines []string) []string {
	all := make([]string, len(lines))
	for i, line := range lines {
		all[i] = source + ": " + logMessage(line)
	}
	return all
}

var (
	logMetadata = regexp.MustCompile(`^[IWEF]\d{4} [\d:.]+ +\d+ \S+\] |` +
		`"(?:ts|caller)":"[^"]*",|,"stacktrace":"(?:[^"\\]|\\.)*"`)
	escapedQuote = regexp.MustCompile(`\\+"`)
)

// logMessage returns a log line without its header, stack trace and escaped quotes.
func logMessage(line string) string {
	return escapedQuote.ReplaceAllString(logMetadata.ReplaceAllString(line, ""), `"`)
}

func rejectedFlag(d *diagnosis, p *staticPod) *Finding {
	var f *Finding
	if gate, found := d.matchExitLog(p, badGate); found {
		f = p.atLineWith(gate, failure(ruleFlag, "%s rejects the feature gate %s", p.Name, gate))
	} else if flag, found := d.matchExitLog(p, badFlag); found {
		f = p.atLineWith(flag, failure(ruleFlag, "%s rejects the flag --%s", p.Name, flag))
	} else {
		return nil
	}
	f.Evidence, f.Next = d.exitEvidence(p), d.kubestep("edit", p.Name)
	return f
}

func missingFile(d *diagnosis, p *staticPod) *Finding {
	path, found := d.matchExitLog(p, noSuchFile)
	if !found {
		return nil
	}
	f := p.atLineWith(path, failure(ruleFile, "%s cannot find %s", p.Name, path))
	f.Evidence, f.Next = d.exitEvidence(p), d.kubestep("edit", p.Name)
	onHost, mounted := p.file.HostPath(path)
	if !mounted {
		f.Hint = "no volume brings that path into the container: correct the path, or mount it"
	} else if _, err := fs.Stat(d.Host, strings.TrimPrefix(onHost, "/")); err != nil {
		f.Hint = "the node has no " + onHost + ": correct the path, or put the file there"
	} else {
		f.Hint = "the node has " + onHost + " now. " +
			"Unless that is a link to outside the volume, the pod is only waiting for its back-off to end"
		f.Next = d.kubestep("restart", p.Name)
	}
	return f
}

func portInUse(d *diagnosis, p *staticPod) *Finding {
	address, found := d.matchExitLog(p, addressInUse)
	if !found {
		return nil
	}
	f := failure(rulePort, "%s cannot listen on %s, which is in use", p.Name, address)
	f.Evidence = d.exitEvidence(p)
	if holders := d.Listeners[address]; len(holders) > 0 {
		f.Evidence = append(f.Evidence, address+" is held by "+strings.Join(holders, ", "))
		f.Hint = "stop that process, or give one of the two another port"
		f.Next = command("ss -ltnp", "sport = "+address[strings.LastIndex(address, ":"):])
	} else {
		f.Hint = "nothing listens there now, so the pod is only waiting for its back-off to end"
		f.Next = d.kubestep("restart", p.Name)
	}
	return f
}

func crashed(d *diagnosis, p *staticPod) *Finding {
	if !p.exited.Exited {
		return nil
	}
	f := failure(ruleCrashed, "%s does not stay up", p.Name)
	f.Evidence, f.Next = d.exitEvidence(p), showLog(p.exited.LogPath)
	if len(d.Logs[p.exited.ID]) == 0 { // as when its command does not exist
		f.Next = d.kubestep("edit", p.Name)
	}
	return f
}

func showLog(path string) string { return command("tail -n 50", path) }
