//go:build linux

package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"kubestep/manifest"
)

type gate struct {
	stage   string
	enabled bool
}

var (
	gateInHelp    = regexp.MustCompile(`(\w+)=true\|false \((\w+) - default=(true|false)\)`)
	gateInMetrics = regexp.MustCompile(`(?m)^kubernetes_feature_enabled\{name="(\w+)",stage="(\w*)"\} ([01])$`)
	gateUnknown   = regexp.MustCompile(`unrecognized feature gate: (\w+)`)
	gateLocked    = regexp.MustCompile(`cannot set feature gate (\w+) to \w+, feature is locked`)
)

func (p *program) gatesInHelp() map[string]gate {
	gates := map[string]gate{}
	text := p.help
	if p.component == manifest.Etcd {
		text = p.flagDefinitions()["feature-gates"].usage
	}
	for _, match := range gateInHelp.FindAllStringSubmatch(text, -1) {
		gates[match[1]] = gate{stage: match[2], enabled: match[3] == "true"}
	}
	return gates
}

// reportedGates reads the gates from running programs' metrics, which unlike
// the help include those that are GA or deprecated.
func reportedGates(programs ...*program) (map[string]gate, error) {
	gates := map[string]gate{}
	for _, p := range programs {
		metrics, err := p.metrics()
		if err != nil {
			return nil, err
		}
		for _, match := range gateInMetrics.FindAllStringSubmatch(metrics, -1) {
			gates[match[1]] = gate{stage: cmp.Or(match[2], "GA"), enabled: match[3] == "1"}
		}
	}
	return gates, nil
}

// metrics starts a scheduler or controller manager on the loopback interface,
// with an API server that has nothing.
func (p *program) metrics() (string, error) {
	noCluster := httptest.NewServer(http.NotFoundHandler())
	defer noCluster.Close()
	port, err := freePort()
	if err != nil {
		return "", err
	}
	cmd := exec.Command(p.path, "--master="+noCluster.URL, "--bind-address=127.0.0.1", "--secure-port="+port,
		"--authorization-always-allow-paths=/metrics")
	cmd.Dir, cmd.Env = p.scratch, []string{}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()

	// The program makes up its certificate as it starts.
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		response, err := client.Get("https://127.0.0.1:" + port + "/metrics")
		if err != nil {
			continue
		}
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if err == nil && gateInMetrics.Match(body) {
			return string(body), nil
		}
	}
	return "", fmt.Errorf("%s served no feature metrics within a minute", p.path)
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

// addGates records those of the candidates, and of the gates in the help, that
// the program accepts.
func addGates(t *table, p *program, candidates map[string]gate) error {
	gates := p.gatesInHelp()
	if len(gates) == 0 {
		return nil // etcd 3.5
	}
	inMemory := p.memory.names(regexp.MustCompile(`^[A-Z]\w+$`))
	for name, g := range candidates {
		if _, listed := gates[name]; !listed && slices.Contains(inMemory, name) {
			gates[name] = g
		}
	}
	setTo := func(flip bool) func([]string) []string {
		return func(names []string) []string {
			return p.gateArgs(names, func(i int) bool { return gates[names[i]].enabled != flip })
		}
	}
	accepted, _, err := p.sift(slices.Sorted(maps.Keys(gates)), gateUnknown, setTo(false))
	if err != nil {
		return err
	}
	unlocked, _, err := p.sift(accepted, gateLocked, setTo(true))
	if err != nil {
		return err
	}
	for _, name := range accepted {
		g := gates[name]
		lock := "free"
		if !slices.Contains(unlocked, name) {
			lock = "locked"
		}
		t.add(p.component, "gate", name, g.stage, strconv.FormatBool(g.enabled), lock)
	}
	return nil
}

// gateArgs sets the gates, and ends the run soon after they have been checked.
func (p *program) gateArgs(names []string, value func(i int) bool) []string {
	settings := make([]string, len(names))
	for i, name := range names {
		settings[i] = name + "=" + strconv.FormatBool(value(i))
	}
	stop := "--logging-format=none"
	if p.component == manifest.Etcd {
		stop = "--version"
	}
	return []string{"--feature-gates=" + strings.Join(settings, ","), stop}
}
