package imagecheck

import (
	"context"
	"net"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/mask"
	"kubestep/node/cri"
)

// loadedFiles matches what each program logs once it has read all of its configuration, or its exit when it then
// cannot reach the API. The API server sets up admission after encryption, authentication, authorization and auditing.
var loadedFiles = regexp.MustCompile(`Loaded \d+ validating admission controller|Starting Kubernetes Scheduler|` +
	`controllermanager\.go.*"Starting"|(?:"command failed"|^Error: ).*connect: operation not permitted`)

// TryFiles is Check for a Kubernetes component whose files have changed. The programs read most files only once they
// listen, so this run may listen on a spare loopback port. It can neither accept a connection nor make one.
func (c *Checker) TryFiles(ctx context.Context, file manifest.File, files map[string][]byte) (Verdict, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return Verdict{}, err
	}
	port := listener.Addr().(*net.TCPAddr).Port
	if err := listener.Close(); err != nil {
		return Verdict{}, err
	}

	command := argv.Resolve(file.Container())
	run := isolate(file, command)
	run.ReadOnly, run.Files, run.MayListen = nil, files, true
	run.Args = append(givenArguments(command), "--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(port))
	if command.Values("audit-log-path") != nil {
		run.Args = append(run.Args, "--audit-log-path=-")
	}
	run.StopWhen = func(log []string) bool { return slices.ContainsFunc(log, loadedFiles.MatchString) }

	secrets := mask.For(file)
	for _, data := range files {
		secrets = secrets.With(data)
	}
	return c.check(ctx, file, run, func(file manifest.File, outcome cri.Outcome) Verdict {
		return filesVerdict(file, outcome, secrets)
	})
}

func filesVerdict(file manifest.File, outcome cri.Outcome, secrets mask.Masker) Verdict {
	if slices.ContainsFunc(outcome.Log, loadedFiles.MatchString) {
		return acceptance(file)
	}
	outcome.Log = secrets.Lines(outcome.Log)
	v := newVerdict(file, outcome)
	// Here an error need not name a flag: whatever the isolation has not caused, the files have.
	if message, _ := startupError(outcome.Log); outcome.Failed && len(v.rejections) == 0 &&
		!isolationError.MatchString(message) && !strings.Contains(message, "address already in use") && !isPartial(file) {
		v.inconclusive, v.rejections = "", []rejection{{message, pathNamedBy(message, file)}}
	}
	return v
}

// pathNamedBy returns the value of a flag that is a path and that a message quotes, or "".
func pathNamedBy(message string, file manifest.File) string {
	for _, word := range argv.Resolve(file.Container()).Args {
		if _, value, _ := strings.Cut(word.Text, "="); path.IsAbs(value) && strings.Contains(message, value) {
			return value
		}
	}
	return ""
}
