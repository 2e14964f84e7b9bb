//go:build integration

package catalog_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"kubestep/internal/labtest"
	"kubestep/manifest"
	"kubestep/manifest/catalog"
)

func TestAgainstTheBinaries(t *testing.T) {
	for _, component := range manifest.Components() {
		versions := labtest.KubeVersions()
		if component == manifest.Etcd {
			versions = labtest.EtcdVersions()
		}
		for _, version := range versions {
			t.Run(string(component)+"-"+version, func(t *testing.T) {
				t.Parallel()
				b := binary{T: t, component: component}
				if component == manifest.Etcd {
					b.path = labtest.Etcd(t, version)
				} else {
					b.path = labtest.Kube(t, version, string(component))
				}
				if b.release, _ = nearest(t, component, version); b.release.Version.String() != version {
					t.Fatalf("the catalog has no entry for %s: see docs/adding-a-release.md", version)
				}
				b.checkHelp()
				b.checkFlags()
				b.checkGates()
			})
		}
	}
}

type binary struct {
	*testing.T
	component manifest.Component
	path      string
	release   *catalog.Release
}

// run is for command lines that are refused, so that no server starts.
func (b binary) run(args ...string) string {
	cmd := exec.CommandContext(b.Context(), b.path, args...)
	cmd.Dir = b.TempDir()
	output, _ := cmd.CombinedOutput()
	return string(output)
}

func (b binary) checkHelp() {
	if b.component == manifest.Etcd { // its help is written by hand, and names flags that it does not have
		return
	}
	help := b.run("--help")
	for kind, pattern := range map[catalog.Kind]string{catalog.Flags: `(?m)^ {1,8}(?:-\w, )?--([a-z][\w-]*)`, catalog.Gates: `(\w+)=true\|false \(`} {
		matches := regexp.MustCompile(pattern).FindAllStringSubmatch(help, -1)
		if len(matches) == 0 {
			b.Errorf("the help lists no %s", kind)
		}
		for _, match := range matches {
			if !b.release.Has(kind, match[1]) {
				b.Errorf("the catalog lacks the %s %s", kind, match[1])
			}
		}
	}
}

var sampleValues = map[catalog.Type]string{
	catalog.Bool: "false", catalog.String: "text", catalog.Int: "-1", catalog.Int32: "-1", catalog.Uint: "1", catalog.Level: "1", catalog.Float: "0.5",
	catalog.Duration: "1s", catalog.IP: "192.0.2.1", catalog.Quantity: "1Ki", catalog.Ports: "1-2", catalog.URLs: "http://192.0.2.1:1", catalog.List: "a,b",
}

// checkFlags returns every flag a value of its type. The last, unknown flag is reached only if they all parse.
func (b binary) checkFlags() {
	var args []string
	for _, name := range b.release.Names(catalog.Flags) {
		if flag, _ := b.release.Flag(name); sampleValues[flag.Type] != "" {
			args = append(args, "--"+name+"="+sampleValues[flag.Type])
		}
	}
	if output := b.run(append(args, "--the-end")...); !strings.Contains(output, "-the-end") {
		b.Errorf("a flag of the catalog is refused: %s", regexp.MustCompile(`(?m)^(Error|flag|invalid).*`).FindString(output))
	}
}

// checkGates sets every locked gate to its default and every other to the opposite, and then breaks one lock.
func (b binary) checkGates() {
	var free []string
	locked := ""
	for _, name := range b.release.Names(catalog.Gates) {
		gate, _ := b.release.Gate(name)
		if gate.Locked {
			locked = fmt.Sprintf("%s=%t", name, !gate.Default)
		}
		free = append(free, fmt.Sprintf("%s=%t", name, gate.Default == gate.Locked))
	}
	refusal := regexp.MustCompile(`unrecognized feature gate.*|cannot set feature gate.*`)
	stop := "--logging-format=none"
	if b.component == manifest.Etcd {
		stop = "--version"
	}
	if fault := refusal.FindString(b.run("--feature-gates="+strings.Join(free, ","), stop)); fault != "" {
		b.Error(fault)
	}
	if locked != "" && !refusal.MatchString(b.run("--feature-gates="+locked, stop)) {
		b.Errorf("%s is accepted, though the catalog has it locked", locked)
	}
}
