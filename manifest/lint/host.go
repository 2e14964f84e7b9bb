package lint

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
)

const (
	rulePathMissing    Rule = "path-missing"
	rulePathUnreadable Rule = "path-unreadable"
	ruleHostPathType   Rule = "hostpath-type"
)

// fsName turns a path of the node into a name in Options.Host.
func fsName(onNode string) string {
	return cmp.Or(strings.TrimPrefix(path.Join("/", onNode), "/"), ".")
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

type hostPathKind struct {
	mode    fs.FileMode
	noun    string
	created bool
}

var hostPathKinds = map[corev1.HostPathType]hostPathKind{
	corev1.HostPathDirectoryOrCreate: {fs.ModeDir, "a directory", true},
	corev1.HostPathDirectory:         {fs.ModeDir, "a directory", false},
	corev1.HostPathFileOrCreate:      {0, "a file", true},
	corev1.HostPathFile:              {0, "a file", false},
	corev1.HostPathSocket:            {fs.ModeSocket, "a socket", false},
	corev1.HostPathCharDev:           {fs.ModeDevice | fs.ModeCharDevice, "a character device", false},
	corev1.HostPathBlockDev:          {fs.ModeDevice, "a block device", false},
}

// checkHostVolumes checks the type of each hostPath volume, as the kubelet does.
func (c *checker) checkHostVolumes() {
	for i, volume := range c.file.Pod.Spec.Volumes {
		if c.opts.Host == nil || volume.HostPath == nil || volume.HostPath.Type == nil || !c.isMounted(volume.Name) {
			continue
		}
		onNode, declared := volume.HostPath.Path, *volume.HostPath.Type
		kind, checked := hostPathKinds[declared]
		at := c.spec().field("volumes").item(i).field("hostPath", "path").at
		switch info, err := fs.Stat(c.opts.Host, fsName(onNode)); {
		case !checked, isMissing(err) && c.opts.HostIsCopy:
		case err == nil && info.Mode().Type() != kind.mode:
			c.report(ruleHostPathType, Error, at,
				"the volume's type is %s, but %s is not %s", declared, onNode, kind.noun).
				hint("correct the type or the path; an earlier mount of a missing file may have left an empty directory there")
		case isMissing(err) && !kind.created:
			c.report(ruleHostPathType, Error, at, "the volume's type is %s, but %s does not exist", declared, onNode).
				hint("create it, or correct the path")
		case isMissing(err) && declared == corev1.HostPathFileOrCreate:
			if _, err := fs.Stat(c.opts.Host, fsName(path.Dir(onNode))); isMissing(err) {
				c.report(ruleHostPathType, Error, at,
					"FileOrCreate does not create directories, and %s does not exist", path.Dir(onNode)).
					hint("create it, or correct the path")
			}
		}
	}
}

// isMounted reports whether a container uses a volume. The kubelet sets up no others.
func (c *checker) isMounted(volume string) bool {
	spec := c.file.Pod.Spec
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
	})
}

// onNode translates a path in the container to one on the node. Symbolic links are resolved as in the container. If
// one leads outside every mount, escaped is its target.
func (c *checker) onNode(file string) (onNode, escaped string) {
	const maxLinks = 8
	for followed := range maxLinks {
		mount, mounted := c.file.Mount(file)
		if !mounted && followed > 0 && !isInImage(file) {
			return "", file
		}
		onNode, _ = c.file.HostPath(file)
		if c.opts.Host == nil || onNode == "" || mount.SubPathExpr != "" {
			return "", ""
		}
		target, err := fs.ReadLink(c.opts.Host, fsName(onNode))
		if err != nil || c.file.AbsPath(file) == path.Join("/", mount.MountPath) {
			break
		}
		if !path.IsAbs(target) {
			target = path.Join(path.Dir(c.file.AbsPath(file)), target)
		}
		file = target
	}
	return onNode, ""
}

func (c *checker) checkHostFile(in input, required bool) {
	// Another container may write the file before it is needed.
	severity := errorIf(required && len(c.file.Pod.Spec.InitContainers) == 0)
	onNode, escaped := c.onNode(in.path)
	if escaped != "" {
		in.report(rulePathUnmounted, severity,
			"%s is a symbolic link to %s, which no volume mount provides", in.path, escaped).
			hint("mount the link's target too, or replace the link with a copy")
	}
	if onNode == "" {
		return
	}
	switch info, err := fs.Stat(c.opts.Host, fsName(onNode)); {
	case isMissing(err) && c.opts.HostIsCopy && !in.isConfig && !c.hostHasCredentials(): // Unread lists it
	case isMissing(err):
		in.report(rulePathMissing, severity, "%s needs %s, which is not on this node", in.namedBy, onNode).
			hint("put the file there, or correct the path")
	case err == nil && info.IsDir():
		in.report(rulePathMissing, severity, "%s needs a file, but %s is a directory", in.namedBy, onNode).
			hint("mounting a missing file leaves an empty directory: remove that, and put the file there")
	case err == nil && info.Size() > MaxInputSize:
		in.report(RuleLimitExceeded, Error, "%s is over the limit of %d MiB", onNode, MaxInputSize>>20).
			hint("check that %s names the right file", in.namedBy)
	case err == nil && info.Mode().IsRegular():
		file, err := c.opts.Host.Open(fsName(onNode))
		if err != nil {
			reportUnreadable(in, onNode, err)
			return
		}
		_ = file.Close()
	case err != nil:
		reportUnreadable(in, onNode, err)
	}
}

// hostHasCredentials reports whether the host has any of the keys and kubeconfigs that the flags name.
func (c *checker) hostHasCredentials() bool {
	return slices.ContainsFunc(c.arguments.flags, func(f flag) bool {
		isCredential := strings.Contains(f.name, "key") || strings.HasSuffix(f.name, "kubeconfig")
		if !isCredential || !c.readsFile(f.name) {
			return false
		}
		onNode, _ := c.onNode(f.value)
		return c.isSmallFile(onNode)
	})
}

func reportUnreadable(in input, onNode string, err error) {
	in.report(rulePathUnreadable, Warning, "%s was not checked: %s", onNode, cmp.Or(errors.Unwrap(err), err)).
		hint("run as root")
}

// readInput returns the content of the file that a flag names. If it cannot, checkPaths has already reported why.
func (c *checker) readInput(name string) (f flag, onNode string, data []byte, ok bool) {
	f, ok = c.arguments.last(name)
	if !ok || f.opaque() || !c.readsFile(name) {
		return f, "", nil, false
	}
	onNode, _ = c.onNode(f.value)
	if !c.isSmallFile(onNode) {
		return f, "", nil, false
	}
	data, err := fs.ReadFile(c.opts.Host, fsName(onNode))
	return f, onNode, data, err == nil
}
