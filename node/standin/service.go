package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"kubestep/internal/retry"
	"kubestep/node/internal/calllog"
)

// serviceName names both the Service and the EndpointSlice that API servers keep for it.
const serviceName = "kubernetes"

// Service keeps the kubernetes Service alive while a cluster's only API server is replaced.
//
// An API server withdraws its address as it stops, even the last one, and kube-proxy then
// rejects the Service's connections before they can be steered. kube-proxy takes a Service's
// addresses from all its EndpointSlices, so a copy under another name keeps the address in use.
//
// Cilium 1.18 drops an address that leaves one slice although another lists it, until that other one changes.
// So whenever the address leaves one, an annotation is changed on the other.
type Service struct{ client *rest.RESTClient }

// ConnectService prepares to talk to the API server at a URL, with a kubeconfig's credentials. It makes no request.
func ConnectService(kubeconfig, server string) (*Service, error) {
	config, err := clientcmd.BuildConfigFromFlags(server, kubeconfig)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := discoveryv1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.ServerName = "kubernetes.default.svc" // in every API server's certificate, as its address may not be
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.APIPath, config.GroupVersion = "/apis", &discoveryv1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.QPS, config.Timeout = "kubestep", -1, 5*time.Second
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Service{client}, nil
}

// Hold copies the Service's address if it has just one. With more, the others serve it, and a copy
// that was left behind could keep a dead node in use. Call it before the real server is stopped;
// calling it before the stand-in starts leaves kube-proxy the most time.
func (s *Service) Hold(ctx context.Context) (err error) {
	defer func(start time.Time) { calllog.Done(ctx, "hold the kubernetes Service", start, err) }(time.Now())
	own, err := s.get(ctx, serviceName)
	if apierrors.IsNotFound(err) || err == nil && len(own.Endpoints) != 1 {
		return nil
	} else if err != nil {
		return fmt.Errorf("reading the kubernetes Service's addresses: %w", err)
	}
	own.ObjectMeta = metav1.ObjectMeta{Name: Name, Labels: map[string]string{
		discoveryv1.LabelServiceName: serviceName,
		discoveryv1.LabelManagedBy:   "kubestep",
	}}
	err = s.request(http.MethodPost).Body(own).Do(ctx).Error()
	if apierrors.IsAlreadyExists(err) {
		err = s.request(http.MethodPut).Name(Name).Body(own).Do(ctx).Error()
	}
	if err != nil {
		return fmt.Errorf("holding the kubernetes Service's address: %w", err)
	}
	return nil
}

// RenewHold waits until the real server has withdrawn its address, and then announces the copy again.
func (s *Service) RenewHold(ctx context.Context) error {
	return retry.Until(ctx, func(ctx context.Context) error {
		if own, err := s.get(ctx, serviceName); err != nil || len(own.Endpoints) > 0 {
			return cmp.Or(err, errors.New("the address has not been withdrawn"))
		}
		return ignoreNotFound(s.annotate(ctx, Name, `"renewed"`))
	})
}

// Release deletes the copy, if there is one, once an API server has published an address again,
// which it does just after it becomes ready. It keeps trying until ctx ends.
func (s *Service) Release(ctx context.Context) error {
	start := time.Now()
	err := retry.Until(ctx, s.tryRelease)
	calllog.Done(ctx, "release the kubernetes Service", start, err)
	if err != nil {
		return fmt.Errorf("the EndpointSlice default/%s is left in place: %w", Name, err)
	}
	return nil
}

// tryRelease annotates the real slice before it deletes the copy, so that the next run knows of an interruption.
func (s *Service) tryRelease(ctx context.Context) error {
	_, copyErr := s.get(ctx, Name)
	own, err := s.get(ctx, serviceName)
	switch {
	case apierrors.IsNotFound(copyErr) && own.Annotations[holdAnnotation] == "":
		return ignoreNotFound(err)
	case ignoreNotFound(copyErr) != nil || err != nil:
		return cmp.Or(err, copyErr)
	case len(own.Endpoints) == 0:
		return fmt.Errorf("no API server has published its address in default/%s", serviceName)
	}
	if err := s.annotate(ctx, serviceName, `"ending"`); err != nil {
		return err
	}
	if err := ignoreNotFound(s.request(http.MethodDelete).Name(Name).Do(ctx).Error()); err != nil {
		return err
	}
	return s.annotate(ctx, serviceName, "null")
}

const holdAnnotation = "kubestep/hold"

// annotate sets the annotation to a JSON value. null removes it.
func (s *Service) annotate(ctx context.Context, name, value string) error {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, holdAnnotation, value)
	return s.request(http.MethodPatch).Name(name).SetHeader("Content-Type", string(types.MergePatchType)).
		Body(patch).Do(ctx).Error()
}

func (s *Service) get(ctx context.Context, name string) (*discoveryv1.EndpointSlice, error) {
	var slice discoveryv1.EndpointSlice
	return &slice, s.request(http.MethodGet).Name(name).Do(ctx).Into(&slice)
}

func (s *Service) request(verb string) *rest.Request {
	return s.client.Verb(verb).Namespace(metav1.NamespaceDefault).Resource("endpointslices")
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
