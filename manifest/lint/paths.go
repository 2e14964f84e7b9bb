package lint

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
)

const (
	rulePathUnmounted  Rule = "path-unmounted"
	rulePathUnwritable Rule = "path-unwritable"
)

var (
	// Most flags that name a file to read end in one of these.
	inputSuffixes = []string{"-file", "-cafile", "-certfile", "-keyfile", "kubeconfig"}
	otherInputs   = []string{
		"authentication-config", "authorization-config", "encryption-provider-config", "leader-migration-config",
		"kubelet-certificate-authority", "kubelet-client-certificate", "kubelet-client-key",
		"pv-recycler-pod-template-filepath-hostpath", "pv-recycler-pod-template-filepath-nfs",
	}
	// optionalInputs are read only when some other feature is in use.
	optionalInputs = []string{
		"cloud-config", "allow-metric-labels-manifest", "peer-ca-file", "client-crl-file", "peer-crl-file",
	}
	// imagePaths are provided by the images or the runtime, and need no volume.
	imagePaths = []string{"/dev", "/proc", "/etc/ssl/certs/ca-certificates.crt"}
)

// readsFile reports whether the component stops when the file that a flag names is missing.
func (c *checker) readsFile(name string) bool {
	switch {
	case name == "log-file" || slices.Contains(optionalInputs, name):
		return false
	case c.component == manifest.Scheduler && name == "kubeconfig":
		return !c.arguments.has("config")
	case c.component == manifest.ControllerManager && strings.HasPrefix(name, "cluster-signing-") &&
		!c.runsController("csrsigning", "certificatesigningrequest-signing-controller"):
		return false
	case c.component == manifest.ControllerManager && name == "service-account-private-key-file":
		return c.runsController("serviceaccount-token", "serviceaccount-token-controller")
	}
	return name == "config" && c.component == manifest.Scheduler || slices.Contains(otherInputs, name) ||
		slices.ContainsFunc(inputSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// An input is a file that the component reads.
type input struct {
	// path is inside the container.
	path string
	// namedBy is the flag or field, for messages.
	namedBy string
	// isConfig is set for a configuration file, as opposed to a key, a certificate or a kubeconfig.
	isConfig bool
	report   func(rule Rule, severity Severity, format string, args ...any) *result
}

func (c *checker) inputOf(f flag, file string) input {
	report := func(rule Rule, severity Severity, format string, args ...any) *result {
		return c.report(rule, severity, c.atInValue(f, max(0, strings.Index(f.value, file))), format, args...)
	}
	return input{path: file, namedBy: "--" + f.name, isConfig: slices.Contains(configFlags, f.name), report: report}
}

func (c *checker) checkPaths() {
	for _, f := range c.arguments.flags {
		for _, file := range c.filesOf(f) {
			c.checkInput(c.inputOf(f, file), !slices.Contains(optionalInputs, f.name))
		}
		switch {
		case !c.takesEffect(f):
		case f.name == "audit-log-path" && f.value != "-":
			c.checkOutput(f, "the log", false)
		case f.name == "data-dir", f.name == "wal-dir":
			c.checkOutput(f, "etcd's data", true)
		}
	}
}

func (c *checker) takesEffect(f flag) bool {
	last, _ := c.arguments.last(f.name)
	overridden := last != f && !f.Type.Repeats()
	unknown := f.Type == "" && c.target.covered
	return !f.opaque() && f.value != "" && !f.bare && !overridden && !unknown
}

// filesOf returns the files that a flag has the component read.
func (c *checker) filesOf(f flag) (files []string) {
	switch {
	case !c.takesEffect(f):
	case c.readsFile(f.name), slices.Contains(optionalInputs, f.name):
		return []string{f.value}
	case f.name == "tls-sni-cert-key": // CERT,KEY[:NAMES]
		pair, _, _ := strings.Cut(f.value, ":")
		for file := range strings.SplitSeq(pair, ",") {
			files = append(files, strings.TrimSpace(file))
		}
	}
	return files
}

func (c *checker) checkInput(in input, required bool) {
	mount, mounted := c.file.Mount(in.path)
	declared, isMountPoint := c.hostPathType(mount.Name), c.file.AbsPath(in.path) == path.Join("/", mount.MountPath)
	switch {
	case mounted && mount.SubPath == "" && mount.SubPathExpr == "" && isMountPoint && strings.HasPrefix(declared, "Directory"):
		in.report(ruleHostPathType, errorIf(required),
			"%s needs a file, but the volume at %s has the type %s", in.namedBy, in.path, declared).
			hint("give the volume the type File")
	case mounted && !isMountPoint && strings.HasPrefix(declared, "File"):
		in.report(ruleHostPathType, errorIf(required),
			"%s names a file in %s, but that volume has the type %s", in.namedBy, mount.MountPath, declared).
			hint("give the volume the type Directory")
	case mounted:
		c.checkHostFile(in, required)
	case !isInImage(in.path):
		// An image of unknown make may have the file built in.
		in.report(rulePathUnmounted, errorIf(required && !c.target.version.IsZero()),
			"%s names %s, which no volume mount provides", in.namedBy, in.path).
			hint("add a hostPath volume and a volumeMount for it, or move it under a directory that is mounted")
	}
}

func (c *checker) checkOutput(f flag, what string, persistent bool) {
	mount, mounted := c.file.Mount(f.value)
	security := c.file.Container().SecurityContext
	rootIsReadOnly := security != nil && security.ReadOnlyRootFilesystem != nil && *security.ReadOnlyRootFilesystem
	switch {
	case isInImage(f.value):
	case mount.ReadOnly:
		c.report(rulePathUnwritable, Error, c.atValue(f),
			"--%s writes to %s, which is mounted read-only", f.name, f.value).
			hint("give it a mount of its own, without readOnly")
	case !mounted && rootIsReadOnly:
		c.report(rulePathUnwritable, Error, c.atValue(f),
			"--%s writes to %s, on the container's read-only root", f.name, f.value).
			hint("mount a hostPath volume there")
	case !mounted || persistent && c.isEmptyDir(mount.Name):
		c.report(rulePathUnwritable, errorIf(persistent), c.atValue(f),
			"no hostPath volume holds %s, so %s is lost whenever the pod is replaced", f.value, what).
			hint("mount a hostPath volume there")
	}
}

func (c *checker) hostPathType(name string) string {
	for _, v := range c.file.Pod.Spec.Volumes {
		if v.Name == name && v.HostPath != nil && v.HostPath.Type != nil {
			return string(*v.HostPath.Type)
		}
	}
	return ""
}

func (c *checker) isEmptyDir(name string) bool {
	return slices.ContainsFunc(c.file.Pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Name == name && v.EmptyDir != nil
	})
}

// isInImage reports whether a path is, or is below, one of imagePaths.
func isInImage(file string) bool {
	return slices.ContainsFunc(imagePaths, func(dir string) bool { return strings.HasPrefix(file+"/", dir+"/") })
}
