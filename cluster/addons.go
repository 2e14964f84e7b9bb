package cluster

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const ruleAddonReview lint.Rule = "addon-review"

// addonObject has the fields that are read from any of addonKinds. Decoding into it keeps their API packages out of
// the binary.
type addonObject struct {
	Metadata    metav1.ObjectMeta `json:"metadata"`
	Provisioner string            `json:"provisioner"`
	Spec        struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

var addonKinds = []struct {
	what  string
	paths []string
	// describe returns "" for an object that is not an add-on of this kind.
	describe func(addonObject) string
}{
	{"network add-ons", []string{"/apis/apps/v1/daemonsets"}, describeNetwork},
	{"storage drivers", []string{
		"/apis/storage.k8s.io/v1/csidrivers", "/apis/storage.k8s.io/v1/storageclasses",
	}, describeStorage},
	{"admission webhooks", []string{
		"/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
		"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
	}, func(o addonObject) string { return o.Metadata.Name }},
}

// addons lists the add-ons that the operator must check by hand, because only their vendors know which Kubernetes
// releases they support.
func (c *Client) addons(ctx context.Context, target manifest.Version) []lint.Finding {
	var findings []lint.Finding
	for _, kind := range addonKinds {
		var names []string
		collect := func(item *unstructured.Unstructured) error {
			var object addonObject
			err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &object)
			if name := kind.describe(object); name != "" {
				names = append(names, name)
			}
			return err
		}
		for _, path := range kind.paths {
			if err := eachItem(ctx, c, path, &unstructured.UnstructuredList{}, collect); err != nil {
				findings = append(findings, notChecked("the "+kind.what, err))
			}
		}
		slices.Sort(names)
		if len(names) > 0 {
			findings = append(findings, lint.Finding{
				Rule: ruleAddonReview, Severity: lint.Info, Component: "add-ons",
				Message: fmt.Sprintf("%s: %s", kind.what, strings.Join(slices.Compact(names), ", ")),
				Hint:    "check in their own documentation that each supports Kubernetes " + target.Series(),
			})
		}
	}
	return findings
}

// describeNetwork recognises a network add-on by its hostPath volumes for the CNI directories.
func describeNetwork(daemonSet addonObject) string {
	pod := daemonSet.Spec.Template.Spec
	installsCNI := slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && strings.Contains(path.Clean(v.HostPath.Path)+"/", "/cni/")
	})
	if !installsCNI || len(pod.Containers) == 0 {
		return ""
	}
	image, _, _ := strings.Cut(pod.Containers[0].Image, "@")
	return fmt.Sprintf("%s/%s (%s)", daemonSet.Metadata.Namespace, daemonSet.Metadata.Name, image)
}

// describeStorage accepts a CSIDriver or a StorageClass, because a provisioner need not register a driver.
func describeStorage(o addonObject) string {
	switch o.Provisioner {
	case "":
		return o.Metadata.Name
	case "kubernetes.io/no-provisioner":
		return ""
	}
	return o.Provisioner
}
