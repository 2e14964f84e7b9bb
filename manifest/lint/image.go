package lint

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
	"kubestep/manifest/argv"
)

const (
	rulePullPolicy     Rule = "pull-policy"
	ruleProgramMissing Rule = "program-missing"
	ruleRegistryFrozen Rule = "registry-frozen"
)

func (c *checker) checkImage() {
	image, at := c.file.Image(), c.container().field("image").at
	program, holds := argv.Resolve(c.file.Container()).Name(), manifest.Component(image.Name())
	switch {
	case program == "" || program == string(holds) || !holds.IsControlPlane():
	case manifest.Component(program).IsControlPlane():
		c.report(ruleProgramMissing, Error, at, "the container runs %s from the image of %s", program, holds).
			hint("use the image of %s", program)
	case program == "etcdctl", program == "etcdutl":
	case plainName.MatchString(program) && nearest(program, []string{string(holds)}) != "":
		c.report(ruleProgramMissing, errorIf(slices.Contains([]string{"registry.k8s.io", "k8s.gcr.io"}, image.Repository())),
			c.container().field("command").at, "the image of %s has no program %s", holds, program).
			hint("did you mean %s?", holds)
	}
	const lastOnOldRegistry = 26
	if version := c.target.version; image.Repository() == "k8s.gcr.io" && c.component.IsKubernetes() &&
		version.Minor > lastOnOldRegistry {
		c.report(ruleRegistryFrozen, Warning, at, "k8s.gcr.io has had no new images since April 2023").
			hint("use registry.k8s.io; `kubestep upgrade` takes it as --image-repository")
	}
}

func (c *checker) checkPullPolicy() {
	image, policy := c.file.Image(), c.file.Container().ImagePullPolicy
	floating := image.Tag() == "latest" || image.Tag() == "" && !image.Pinned()
	if policy == corev1.PullAlways || policy == "" && floating && image != "" {
		c.report(rulePullPolicy, Warning, c.container().field("imagePullPolicy").at,
			"the kubelet asks the registry at every start, even with the image on the node, "+
				"so %s stays down while the registry is", c.component).
			hint("set imagePullPolicy: IfNotPresent")
	}
}
