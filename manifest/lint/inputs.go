package lint

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing/fstest"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/internal/source"
)

// An Input is a file on the node that a pod reads.
type Input struct{ InContainer, OnNode string }

// pathFields are those by which a configuration file or a kubeconfig names another file.
var pathFields = []string{
	"path", "kubeconfig", "kubeConfigFile", "caBundle", "clientCert", "clientKey",
	"certificate-authority", "client-certificate", "client-key", "tokenFile",
}

// Inputs lists the files that a pod names, whether or not they exist. The host is as in Options.
//
// For the control plane these are the files in its flags, and those that they name in turn. For any other pod they are
// the files that are mounted singly, and those in its arguments that are mounted read-only.
func Inputs(file manifest.File, host fs.FS) []Input {
	if file.Pod == nil {
		return nil
	}
	c := &checker{opts: Options{Host: host}, file: file, component: file.Component()}
	if !c.checkCounts() {
		return nil
	}
	var named []string
	if c.component.IsControlPlane() {
		named = c.filesInFlags()
	} else {
		named = c.filesOfOtherPod()
	}
	var inputs []Input
	for i := 0; i < len(named) && i < maxItems; i++ {
		in := Input{InContainer: file.AbsPath(named[i])}
		if in.OnNode, _ = c.onNode(in.InContainer); host == nil {
			in.OnNode, _ = file.HostPath(in.InContainer)
		}
		if in.OnNode == "" || isInImage(in.InContainer) || slices.Contains(inputs, in) {
			continue
		}
		inputs = append(inputs, in)
		if c.component.IsKubernetes() {
			named = append(named, c.filesNamedIn(in)...)
		}
	}
	return inputs
}

// Unread lists the paths on the node of the files that a pod names, and that the host does not show.
func Unread(file manifest.File, host fs.FS) (paths []string) {
	for _, input := range Inputs(file, host) {
		if host != nil {
			if opened, err := openRegular(host, fsName(input.OnNode)); err == nil {
				_ = opened.Close()
				continue
			}
		}
		paths = append(paths, input.OnNode)
	}
	return paths
}

func openRegular(host fs.FS, name string) (fs.File, error) {
	if info, err := fs.Stat(host, name); err != nil || !info.Mode().IsRegular() {
		return nil, fs.ErrInvalid
	}
	return host.Open(name)
}

func (c *checker) filesInFlags() (files []string) {
	c.chooseTarget()
	c.parseArguments()
	for _, f := range c.arguments.flags {
		files = append(files, c.filesOf(f)...)
	}
	return files
}

func (c *checker) filesOfOtherPod() (files []string) {
	for _, mount := range c.file.Container().VolumeMounts {
		createdForWriting := slices.ContainsFunc(c.file.Pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.Name == mount.Name && v.HostPath != nil && v.HostPath.Type != nil &&
				*v.HostPath.Type == corev1.HostPathFileOrCreate
		})
		if mount.ReadOnly || !createdForWriting {
			files = append(files, mount.MountPath)
		}
	}
	for _, word := range argv.Resolve(c.file.Container()).Args {
		value := word.Text[strings.Index(word.Text, "=")+1:]
		if mount, _ := c.file.Mount(value); mount.ReadOnly && path.IsAbs(value) {
			files = append(files, value)
		}
	}
	return slices.DeleteFunc(files, func(file string) bool {
		onNode, _ := c.onNode(file)
		return !c.isSmallFile(onNode)
	})
}

func (c *checker) filesNamedIn(in Input) (files []string) {
	if !c.isSmallFile(in.OnNode) {
		return nil
	}
	data, _ := fs.ReadFile(c.opts.Host, fsName(in.OnNode))
	document, err := source.Parse(data)
	if err != nil {
		return nil
	}
	for nodes := []*yaml.Node{document.Root}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
		if nodes[0].Kind != yaml.MappingNode {
			continue
		}
		for pair := range slices.Chunk(nodes[0].Content, 2) {
			file := placeOf(pair[1]).text()
			if !slices.Contains(pathFields, pair[0].Value) || file == "" {
				continue
			}
			if !path.IsAbs(file) {
				file = path.Join(path.Dir(in.InContainer), file)
			}
			files = append(files, file)
		}
	}
	return files
}

// isSmallFile reports whether a path on the node is a regular file within the limit.
func (c *checker) isSmallFile(onNode string) bool {
	if onNode == "" || c.opts.Host == nil {
		return false
	}
	info, err := fs.Stat(c.opts.Host, fsName(onNode))
	return err == nil && info.Mode().IsRegular() && info.Size() <= MaxInputSize
}

// WithFiles returns a host on which some files, given by their absolute paths, have another content.
func WithFiles(host fs.FS, files map[string][]byte) fs.FS {
	if host == nil || len(files) == 0 {
		return host
	}
	changed := fstest.MapFS{}
	for onNode, data := range files {
		changed[fsName(onNode)] = &fstest.MapFile{Data: data}
	}
	return overlay{host, changed}
}

type overlay struct {
	host    fs.FS
	changed fstest.MapFS
}

func (o overlay) holder(name string) fs.FS {
	if o.changed[name] != nil {
		return o.changed
	}
	return o.host
}

func (o overlay) Open(name string) (fs.File, error)      { return o.holder(name).Open(name) }
func (o overlay) Stat(name string) (fs.FileInfo, error)  { return fs.Stat(o.holder(name), name) }
func (o overlay) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(o.holder(name), name) }
func (o overlay) ReadLink(name string) (string, error)   { return fs.ReadLink(o.holder(name), name) }
