package rehearsal

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/node/rehearsal/isolation"
)

// A program is a pod's main container on its way into a rehearsal.
type program struct {
	isolation.Program
	// file has the variables filled in that the kubelet takes from the node.
	file manifest.File
}

const hostsPath = "/etc/hosts"

// newProgram leaves out wrappers such as go-runner and sh. It fails if the manifest does not show the command line.
func newProgram(pod Pod, node Node) (*program, error) {
	file := withNodeFields(pod.File, node)
	container := file.Container()
	command := argv.Resolve(container)
	if command.Opaque != "" {
		return nil, errors.New(command.Opaque)
	}
	p := &program{file: file, Program: isolation.Program{
		Name: file.Name(), Component: file.Component(), Container: container, Env: argv.Environment(container),
		Command: []string{cmp.Or(command.Program, string(file.Component()))}, Files: map[string][]byte{},
	}}
	for _, word := range command.Args {
		if word.Opaque {
			return nil, fmt.Errorf("%s is known only at run time", word.Text)
		}
		p.Command = append(p.Command, word.Text)
	}
	maps.Copy(p.Files, pod.Files)
	if _, mounted := file.Mount(hostsPath); !mounted {
		hosts := slices.Clone(node.Hosts)
		for _, alias := range file.Pod.Spec.HostAliases {
			hosts = fmt.Appendf(hosts, "\n%s %s\n", alias.IP, strings.Join(alias.Hostnames, " "))
		}
		p.Files[hostsPath] = hosts
	}
	p.setUser()
	for _, mount := range container.VolumeMounts {
		p.Volumes = append(p.Volumes, volumeOf(file, mount))
	}
	return p, nil
}

func withNodeFields(file manifest.File, node Node) manifest.File {
	fields := map[string]string{"spec.nodeName": node.Name, "status.hostIP": node.IP, "status.podIP": node.IP}
	file.Pod = file.Pod.DeepCopy()
	env := file.Container().Env
	for i, variable := range env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil && fields[from.FieldRef.FieldPath] != "" {
			env[i] = corev1.EnvVar{Name: variable.Name, Value: fields[from.FieldRef.FieldPath]}
		}
	}
	return file
}

func (p *program) setUser() {
	pod := ptr.Deref(p.file.Pod.Spec.SecurityContext, corev1.PodSecurityContext{})
	own := ptr.Deref(p.Container.SecurityContext, corev1.SecurityContext{})
	p.UID = uint32(ptr.Deref(cmp.Or(own.RunAsUser, pod.RunAsUser), 0))
	p.GID = uint32(ptr.Deref(cmp.Or(own.RunAsGroup, pod.RunAsGroup), 0))
	for _, group := range pod.SupplementalGroups {
		p.Groups = append(p.Groups, uint32(group))
	}
	if pod.FSGroup != nil {
		p.Groups = append(p.Groups, uint32(*pod.FSGroup))
	}
}

func volumeOf(file manifest.File, mount corev1.VolumeMount) isolation.Volume {
	volume := isolation.Volume{InContainer: path.Join("/", mount.MountPath), ReadOnly: mount.ReadOnly}
	volume.OnNode, _ = file.HostPath(volume.InContainer)
	volume.IsFile = slices.ContainsFunc(file.Pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Name == mount.Name && v.HostPath != nil &&
			strings.HasPrefix(string(ptr.Deref(v.HostPath.Type, "")), string(corev1.HostPathFile))
	})
	return volume
}

func (p *program) variableFor(flag string) string {
	if p.Component != manifest.Etcd {
		return ""
	}
	return "ETCD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// values returns the items of every use of a flag in the manifest.
func (p *program) values(flag string) []string {
	all := strings.Join(argv.Resolve(p.Container).Values(flag), ",")
	return strings.FieldsFunc(all, func(r rune) bool { return r == ',' })
}

// flag returns a flag's value in the manifest. etcd also takes its flags from variables.
func (p *program) flag(name string) string {
	value, _ := p.file.Flag(name)
	return cmp.Or(value, p.Env[p.variableFor(name)])
}

// unset removes a flag that takes a value.
func (p *program) unset(flag string) {
	delete(p.Env, p.variableFor(flag))
	for i := len(p.Command) - 1; i > 0; i-- {
		name, _, hasValue := strings.Cut(p.Command[i], "=")
		if !strings.HasPrefix(name, "-") || strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-") != flag {
			continue
		}
		end := i + 1
		if !hasValue {
			end = min(i+2, len(p.Command))
		}
		p.Command = slices.Delete(p.Command, i, end)
	}
}

func (p *program) set(flag, value string) {
	p.unset(flag)
	p.Command = slices.Insert(p.Command, 1, "--"+flag+"="+value)
}

// content returns the file that a flag names, and its path in the container.
func (p *program) content(flag string) (data []byte, name string) {
	name = p.file.AbsPath(p.flag(flag))
	return p.Files[name], name
}
