//go:build linux

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kubestep/manifest"
)

// addNames records the names that a component's flags and files may list.
func addNames(t *table, p *program) error {
	finders := map[manifest.Component]map[string]func() ([]string, error){
		manifest.APIServer:         {"admission": p.admissionPlugins, "api": p.apiVersions},
		manifest.ControllerManager: {"controller": p.controllers},
		manifest.Scheduler:         {"plugin": p.schedulerPlugins},
	}
	for kind, find := range finders[p.component] {
		names, err := find()
		if err != nil {
			return fmt.Errorf("listing %s names: %w", kind, err)
		}
		for _, name := range names {
			t.add(p.component, kind, name)
		}
	}
	return nil
}

func (p *program) admissionPlugins() ([]string, error) {
	match := regexp.MustCompile(`list of admission plugins: ([\w, ]+)\.`).FindStringSubmatch(p.help)
	if match == nil {
		return nil, fmt.Errorf("the help does not list them")
	}
	return strings.Split(match[1], ", "), nil
}

// lateFault is refused at the end of the API server's configuration, before it
// turns to etcd. A run that names it has accepted everything else.
const lateFault = "apiregistration.k8s.io/v9"

// apiServerArgs are enough for an API server to get as far as lateFault.
func (p *program) apiServerArgs() ([]string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	keyFile := filepath.Join(p.scratch, "sa.key")
	if err := os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600); err != nil {
		return nil, err
	}
	gates := "--feature-gates="
	for name := range p.gatesInHelp() {
		switch {
		case strings.HasPrefix(name, "StructuredAuth"): // at first these files needed a gate
			gates += name + "=true,"
		case name == "UnknownVersionInteroperabilityProxy": // turns to etcd early
			gates += name + "=false,"
		}
	}
	port, err := freePort()
	return []string{
		gates,
		"--etcd-servers=unix://no-etcd:0", "--advertise-address=192.0.2.1", "--service-cluster-ip-range=10.96.0.0/16",
		"--bind-address=127.0.0.1", "--secure-port=" + port, "--cert-dir=" + p.scratch,
		"--service-account-issuer=https://issuer.invalid", "--service-account-key-file=" + keyFile, "--service-account-signing-key-file=" + keyFile,
		"--runtime-config=" + lateFault + "=true",
	}, err
}

// apiVersions lists what --runtime-config may name. That is every version in
// the server's scheme, which includes some that it no longer serves.
func (p *program) apiVersions() ([]string, error) {
	base, err := p.apiServerArgs()
	if err != nil {
		return nil, err
	}
	enable := func(suffix string) func([]string) []string {
		return func(names []string) []string {
			return append(slices.Clone(base), "--runtime-config="+strings.Join(names, suffix+",")+suffix)
		}
	}
	versionName := regexp.MustCompile(`^v\d+((alpha|beta)\d+)?$`)
	versionsOf := map[string][]string{}
	for group, at := range p.memory.named(regexp.MustCompile(`^[a-z]+(\.[a-z0-9]+)*$`)) {
		if version, _ := at.text(2); versionName.MatchString(version) && group != "api" {
			versionsOf[group] = append(versionsOf[group], group+"/"+version)
		}
	}
	// Newer servers name the version as well as the group.
	output, err := p.run(enable("/v1=false")(slices.Collect(maps.Keys(versionsOf)))...)
	if err != nil {
		return nil, err
	}
	for _, match := range regexp.MustCompile(`unknown api groups ([\w.,/]+\w)`).FindAllStringSubmatch(output, -1) {
		for name := range strings.SplitSeq(match[1], ",") {
			delete(versionsOf, strings.TrimSuffix(name, "/v1"))
		}
	}
	candidates := slices.Concat(slices.Collect(maps.Values(versionsOf))...)
	slices.Sort(candidates)
	unregistered := regexp.MustCompile(`group version (\S+/v[1-8]\w*) that has not been registered`)
	accepted, output, err := p.sift(slices.Compact(candidates), unregistered, enable("=true"))
	if err == nil && !strings.Contains(output, lateFault) {
		err = fmt.Errorf("the server stopped early: %s", tail(output))
	}
	return accepted, err
}

// controllers includes the old names, such as "tokencleaner", that the help omits.
func (p *program) controllers() ([]string, error) {
	unknown := regexp.MustCompile(`"([a-z][\w-]*)\\?" is not in the list of known controllers`)
	const stop = "--secure-port=-1" // refused along with the unknown controllers
	candidates := p.memory.names(regexp.MustCompile(`^[a-z]{3,}(-[a-z0-9]+)*$`))
	var accepted []string
	for batch := range slices.Chunk(candidates, 200) { // a log line is cut short at some length
		names, _, err := p.sift(append(slices.Clip(batch), "*"), unknown, func(names []string) []string {
			return []string{"--controllers=" + strings.Join(names, ","), stop, "--kubeconfig=missing"}
		})
		if err != nil {
			return nil, err
		}
		accepted = append(accepted, names[:len(names)-1]...)
	}
	return accepted, nil
}

// optionalPlugins have been in the scheduler without being in its default profile.
var optionalPlugins = []string{"AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits"}

func (p *program) schedulerPlugins() ([]string, error) {
	// The scheduler builds its profiles, writes its configuration and exits.
	common := []string{"--master=http://no-server.invalid", "--secure-port=0", "--feature-gates=AllAlpha=true,AllBeta=true", "--write-config-to=/dev/stdout"}
	output, err := p.run(common...)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^\s+- name: ([A-Z]\w+)\n\s+weight:`).FindAllStringSubmatch(output, -1) {
		names = append(names, match[1])
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no default profile in: %s", tail(output))
	}
	for _, name := range optionalPlugins {
		config := fmt.Sprintf(`{"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
			"profiles": [{"plugins": {"filter": {"enabled": [{"name": %q}]}}}]}`, name)
		if output, err = p.runWithFile("config", config, common); err != nil {
			return nil, err
		}
		if strings.Contains(output, "Wrote configuration") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (p *program) runWithFile(flag, content string, args []string) (string, error) {
	path := filepath.Join(p.scratch, flag+".yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		return "", err
	}
	return p.run(append(slices.Clone(args), "--"+flag+"="+path)...)
}
