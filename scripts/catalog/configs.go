//go:build linux

package main

import (
	"fmt"
	"regexp"
	"strings"

	"kubestep/manifest"
)

// A configFile is a kind of file that a flag names.
type configFile struct {
	flag, kind string
	groups     []string
	packages   []string // where its Go type may be, short of the version
}

var (
	apiServerGroups   = []string{"apiserver.config.k8s.io", "apiserver.k8s.io"}
	apiServerPackages = []string{"k8s.io/apiserver/pkg/apis/apiserver", "k8s.io/apiserver/pkg/apis/config"}

	configFiles = map[manifest.Component][]configFile{
		manifest.APIServer: {
			{"admission-control-config-file", "AdmissionConfiguration", apiServerGroups, apiServerPackages},
			{"audit-policy-file", "Policy", []string{"audit.k8s.io"}, []string{"k8s.io/apiserver/pkg/apis/audit"}},
			{"authentication-config", "AuthenticationConfiguration", apiServerGroups, apiServerPackages},
			{"authorization-config", "AuthorizationConfiguration", apiServerGroups, apiServerPackages},
			{"egress-selector-config-file", "EgressSelectorConfiguration", apiServerGroups, apiServerPackages},
			{"encryption-provider-config", "EncryptionConfiguration", apiServerGroups, apiServerPackages},
			{"tracing-config-file", "TracingConfiguration", apiServerGroups, apiServerPackages},
		},
		manifest.Scheduler: {
			{"config", "KubeSchedulerConfiguration", []string{"kubescheduler.config.k8s.io"}, []string{"k8s.io/kube-scheduler/config"}},
		},
	}
	configVersions = []string{"v1alpha1", "v1beta1", "v1beta2", "v1beta3", "v1", "v2"}
	chatter        = regexp.MustCompile(`(?m)^[IW]\d{4} .*$`)
	kindRefused    = regexp.MustCompile(`no kind .* is registered for version`)
)

// addConfigs takes each kind's fields from the release's Go types, and asks the
// binary which versions it reads and whether an unknown field stops it.
func addConfigs(t *table, p *program) error {
	args := []string{"--kubeconfig=missing", "--secure-port=0", "--master=http://no-server.invalid", "--write-config-to=/dev/null"}
	if p.component == manifest.APIServer {
		var err error
		if args, err = p.apiServerArgs(); err != nil {
			return err
		}
	}
	sources := newSources(p.version)
	for _, file := range configFiles[p.component] {
		for _, version := range configVersions {
			fields, err := sources.fieldsIn(file.packages, version, file.kind)
			if err != nil {
				return err
			}
			for _, group := range file.groups {
				if len(fields) == 0 {
					break
				}
				apiVersion := group + "/" + version
				decoding, err := p.decoding(file, apiVersion, args)
				if err != nil {
					return err
				}
				if decoding != "" {
					t.add(p.component, "config", file.flag+"="+apiVersion, file.kind, decoding, strings.Join(fields, " "))
				}
			}
		}
	}
	return nil
}

// decoding is "strict" or "lax", or "" for a version that the program does not read.
func (p *program) decoding(file configFile, apiVersion string, args []string) (string, error) {
	const stray = "strayField"
	output, err := p.runWithFile(file.flag, fmt.Sprintf("apiVersion: %s\nkind: %s\n%s: 1\n", apiVersion, file.kind, stray), args)
	if err != nil {
		return "", err
	}
	// A lax program may log the field too, so only its last words count.
	lines := strings.Split(strings.TrimSpace(chatter.ReplaceAllString(output, "")), "\n")
	switch last := lines[len(lines)-1]; {
	case kindRefused.MatchString(last):
		return "", nil
	case strings.Contains(last, stray):
		return "strict", nil
	case strings.Contains(last, lateFault), strings.Contains(last, file.flag+".yaml"), strings.Contains(last, "is invalid"), strings.Contains(last, "Required value"):
		return "lax", nil
	default:
		return "", fmt.Errorf("--%s with %s: cannot tell what this means: %s", file.flag, apiVersion, last)
	}
}
