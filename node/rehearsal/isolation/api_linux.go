package isolation

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"kubestep/cluster"
)

// apiClient verifies no certificate, since nothing but the rehearsal's own API server is on its network.
var apiClient = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

// request calls the API server as its administrator, and decodes the answer into a pointer unless that is nil.
func (c *controlPlane) request(ctx context.Context, method, path, body string, into any) error {
	request, err := http.NewRequestWithContext(ctx, method, c.APIServer+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Content-Type", "application/json")
	response, err := apiClient.Do(request)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusBadRequest {
		status := metav1.Status{Code: int32(response.StatusCode), Message: path + " answers " + response.Status}
		_ = json.NewDecoder(response.Body).Decode(&status) // a health check answers in plain text
		return &apierrors.StatusError{ErrStatus: status}
	}
	if into == nil {
		_, err = io.Copy(io.Discard, response.Body)
		return err
	}
	return json.NewDecoder(response.Body).Decode(into)
}

func (c *controlPlane) create(ctx context.Context, path, object string) error {
	if err := c.request(ctx, http.MethodPost, path, object, nil); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

const testNamespace = "/api/v1/namespaces/rehearsal"

// writeAndRead stores a Secret, which also takes it through the encryption at rest.
func (c *controlPlane) writeAndRead(ctx context.Context) error {
	objects := [][2]string{
		{"/api/v1/namespaces", `{"metadata": {"name": "rehearsal"}}`},
		{testNamespace + "/secrets", `{"metadata": {"name": "written"}, "stringData": {"key": "value"}}`},
	}
	if c.OwnRoles {
		objects = append(objects, [2]string{"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
			`{"metadata": {"name": "rehearsal"}, "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
			"subjects": [{"kind": "Group", "name": "system:authenticated"}]}`})
	}
	for _, object := range objects {
		if err := c.create(ctx, object[0], object[1]); err != nil {
			return err
		}
	}
	var secret corev1.Secret
	if err := c.request(ctx, http.MethodGet, testNamespace+"/secrets/written", "", &secret); err != nil {
		return err
	}
	if string(secret.Data["key"]) != "value" {
		return errors.New("a Secret reads back with another content")
	}
	return nil
}

func (c *controlPlane) checkLeader(ctx context.Context, election cluster.Election) error {
	var lease coordinationv1.Lease
	path := fmt.Sprintf("/apis/coordination.k8s.io/v1/namespaces/%s/leases/%s", election.Namespace, election.Name)
	err := c.request(ctx, http.MethodGet, path, "", &lease)
	if apierrors.IsNotFound(err) && election.Namespace != metav1.NamespaceSystem {
		// The real cluster may well have that namespace.
		_ = c.create(ctx, "/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q}}`, election.Namespace))
	}
	if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
		return errors.New("its lease has no holder")
	}
	return err
}

// checkControllers looks for what either of two controllers puts in every namespace. They see the namespace only once
// the informers run, and the controller manager starts those after its last controller.
func (c *controlPlane) checkControllers(ctx context.Context) error {
	if c.request(ctx, http.MethodGet, testNamespace+"/configmaps/kube-root-ca.crt", "", nil) == nil {
		return nil
	}
	return c.request(ctx, http.MethodGet, testNamespace+"/serviceaccounts/default", "", nil)
}
