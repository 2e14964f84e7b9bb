package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/manifest/merge"
)

// ReadObject returns the object at an API path, or nil if there is none.
func (c *Client) ReadObject(ctx context.Context, path string) (object *merge.Value, err error) {
	err = c.do(ctx, func(ctx context.Context, s *server) error {
		data, err := s.request(http.MethodGet, path).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
		if err == nil {
			object, err = merge.Parse(data)
		}
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// ErrEdited says that someone else has changed a field since the plan was made.
var ErrEdited = errors.New("someone else has changed it since the plan was made")

// ChangeObject makes the changes between two copies of an object, and keeps whatever else has changed since. It is idempotent.
func (c *Client) ChangeObject(ctx context.Context, change kubeadm.ObjectChange) error {
	before, errBefore := merge.Parse(change.Before)
	after, errAfter := merge.Parse(change.After)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return err
	}
	write := func(verb, path string, object *merge.Value) error {
		return c.do(ctx, func(ctx context.Context, s *server) error {
			return s.request(verb, path).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(object.JSON()).Do(ctx).Error()
		})
	}
	return retryOnConflict(func() error {
		live, err := c.ReadObject(ctx, change.Path)
		switch {
		case err != nil, live != nil && change.Before == nil:
			return err
		case change.Before == nil:
			return write(http.MethodPost, path.Dir(change.Path), after)
		case live == nil:
			return fmt.Errorf("%s has been deleted: %w", change.Path, ErrEdited)
		}
		merged := merge.Onto(live, merge.Diff(before, after))
		if len(merged.Conflicts) > 0 {
			return fmt.Errorf("%s of %s: %w", kubeadm.DescribePath(merged.Conflicts[0].Path), change.Path, ErrEdited)
		}
		return write(http.MethodPut, change.Path, live.With(merged.Changes...))
	})
}

// A Rollout is how far a Deployment or a DaemonSet has come.
type Rollout struct {
	Wanted, Updated, Available int
	// Complete says that every pod is of the present template, and available.
	Complete bool
	// Manual says that it does not replace its pods by itself.
	Manual bool
	// Image is that of the present template.
	Image    manifest.Image
	selector string
}

func (r Rollout) String() string {
	return fmt.Sprintf("%d of %d pods are up to date, and %d are available", r.Updated, r.Wanted, r.Available)
}

// workload has the fields of both kinds.
type workload struct {
	Metadata struct{ Generation int }
	Spec     struct {
		Replicas       int
		Paused         bool
		Selector       metav1.LabelSelector
		UpdateStrategy struct{ Type string }
	}
	Status struct {
		ObservedGeneration                                              int
		Replicas, UpdatedReplicas, AvailableReplicas                    int
		DesiredNumberScheduled, UpdatedNumberScheduled, NumberAvailable int
	}
}

// Rollout reads the state of an add-on's workload.
func (c *Client) Rollout(ctx context.Context, addon kubeadm.Addon) (Rollout, error) {
	object, err := c.ReadObject(ctx, addon.WorkloadPath())
	if err != nil {
		return Rollout{}, err
	} else if object == nil {
		return Rollout{}, fmt.Errorf("%s has been deleted", addon)
	}
	var w workload
	err = json.Unmarshal(object.JSON(), &w)
	r := Rollout{
		Wanted:    w.Spec.Replicas + w.Status.DesiredNumberScheduled,
		Updated:   w.Status.UpdatedReplicas + w.Status.UpdatedNumberScheduled,
		Available: w.Status.AvailableReplicas + w.Status.NumberAvailable,
		Manual:    w.Spec.Paused || w.Spec.UpdateStrategy.Type == "OnDelete",
		Image:     manifest.Image(object.At("spec", "template", "spec", "containers", string(addon), "image").Text()),
		selector:  metav1.FormatLabelSelector(&w.Spec.Selector),
	}
	r.Complete = w.Status.ObservedGeneration >= w.Metadata.Generation && min(r.Updated, r.Available) >= r.Wanted &&
		w.Status.Replicas <= w.Status.UpdatedReplicas
	return r, err
}

// hopeless are the reasons for which a container waits that more waiting is unlikely to change.
var hopeless = []string{
	"CrashLoopBackOff", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError",
}

// FailingPod says why one of a rollout's pods that has the new image cannot run. It returns "" if there is none.
func (c *Client) FailingPod(ctx context.Context, r Rollout) (why string, err error) {
	err = eachItem(ctx, c, systemPodsPath+"?labelSelector="+r.selector, &corev1.PodList{}, func(pod *corev1.Pod) error {
		isNew := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Image == string(r.Image) })
		for _, status := range pod.Status.ContainerStatuses {
			if waiting := status.State.Waiting; isNew && pod.DeletionTimestamp == nil && waiting != nil && slices.Contains(hopeless, waiting.Reason) {
				why = fmt.Sprintf("the pod %s on %s is in %s: %s", pod.Name, pod.Spec.NodeName, waiting.Reason, waiting.Message)
			}
		}
		return nil
	})
	return why, err
}
