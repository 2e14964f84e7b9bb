package lint

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
)

const ruleAPIReference Rule = "api-reference"

// firstRefusingReferences is the release whose kubelet rejects a static pod that refers to an API object.
var firstRefusingReferences = manifest.Version{Major: 1, Minor: 34}

func (c *checker) checkReferences() {
	spec := c.file.Pod.Spec
	if spec.ServiceAccountName != "" {
		c.reportReference(c.spec().field("serviceAccountName"), "a service account")
	} else if spec.DeprecatedServiceAccount != "" {
		c.reportReference(c.spec().field("serviceAccount"), "a service account")
	}
	if len(spec.ImagePullSecrets) > 0 {
		c.reportReference(c.spec().field("imagePullSecrets"), "a Secret")
	}
	if len(spec.ResourceClaims) > 0 {
		c.reportReference(c.spec().field("resourceClaims"), "a resource claim")
	}
	for i, volume := range spec.Volumes {
		if object := referencedObject(volume); object != "" {
			c.reportReference(c.spec().field("volumes").item(i), object)
		}
	}
	c.eachContainer(func(container corev1.Container, where place) {
		if len(container.EnvFrom) > 0 {
			c.reportReference(where.field("envFrom"), "a Secret or ConfigMap")
		}
		for i, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && (from.SecretKeyRef != nil || from.ConfigMapKeyRef != nil) {
				c.reportReference(where.field("env").item(i).field("valueFrom"), "a Secret or ConfigMap")
			}
		}
	})
}

func referencedObject(volume corev1.Volume) string {
	needsAPI := func(p corev1.VolumeProjection) bool { return p.DownwardAPI == nil }
	switch {
	case volume.Secret != nil, volume.AzureFile != nil, hasSecretReference(volume):
		return "a Secret"
	case volume.ConfigMap != nil:
		return "a ConfigMap"
	case volume.PersistentVolumeClaim != nil, volume.Ephemeral != nil:
		return "a volume claim"
	case volume.Glusterfs != nil:
		return "an Endpoints object"
	case volume.CSI != nil:
		return "a CSI driver"
	case volume.Projected != nil && slices.ContainsFunc(volume.Projected.Sources, needsAPI):
		return "a projected API object"
	}
	return ""
}

// hasSecretReference is for the in-tree volume types, whose Secret is optional.
func hasSecretReference(v corev1.Volume) bool {
	return v.CephFS != nil && v.CephFS.SecretRef != nil || v.Cinder != nil && v.Cinder.SecretRef != nil ||
		v.FlexVolume != nil && v.FlexVolume.SecretRef != nil || v.ISCSI != nil && v.ISCSI.SecretRef != nil ||
		v.RBD != nil && v.RBD.SecretRef != nil || v.ScaleIO != nil && v.ScaleIO.SecretRef != nil ||
		v.StorageOS != nil && v.StorageOS.SecretRef != nil
}

func (c *checker) reportReference(where place, object string) {
	c.report(ruleAPIReference, errorIf(c.nodeVersion().Compare(firstRefusingReferences) >= 0), where.at,
		"a static pod cannot use %s, and from 1.34 the kubelet rejects one that tries", object).
		hint("put what it needs in a file on the node, and mount that with hostPath")
}

// nodeVersion is the release of Kubernetes that the kubelet has, or is about to get.
func (c *checker) nodeVersion() manifest.Version {
	version := c.opts.Kubernetes
	for _, file := range append([]manifest.File{c.file}, c.directory...) {
		if file.Component().IsKubernetes() {
			version = cmp.Or(version, file.Version())
		}
	}
	return version
}
