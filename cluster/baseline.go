package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"kubestep/internal/retry"
)

// An Ability is something that an API server can lose while it passes its probes. The values are stored.
type Ability string

// The abilities.
const (
	ServesAdministrator Ability = "administrator"
	HasSameData         Ability = "data"
	ServesKubelet       Ability = "kubelet"
	AcceptsTokens       Ability = "tokens"
	ReadsSecrets        Ability = "secrets"
)

var lossMessages = map[Ability]string{
	ServesAdministrator: "the administrator's credentials do not work",
	HasSameData:         "the API server does not have the cluster's data",
	ServesKubelet:       "the kubelet cannot do its work with its own credentials",
	AcceptsTokens:       "service-account tokens do not work",
	ReadsSecrets:        "Secrets cannot be read",
}

// A LossError is a server's own answer that it lacks an ability. A timeout or a refused connection is none.
type LossError struct {
	Ability Ability
	Err     error
}

func (e *LossError) Error() string { return lossMessages[e.Ability] + ": " + e.Err.Error() }

// A Baseline is what worked before a run.
type Baseline struct {
	Abilities []Ability `json:"abilities,omitempty"`
	// UID is that of the namespace kube-system, and Revision is etcd's.
	UID      types.UID `json:"uid,omitempty"`
	Revision int64     `json:"revision,omitempty"`
	// Token is for a service account that has no permissions of its own.
	Token        string    `json:"token,omitempty"`
	TokenExpires time.Time `json:"tokenExpires,omitzero"`
}

// Local says which API server to ask for a baseline, and as which kubelet.
type Local struct {
	Server, NodeName, KubeletKubeconfig string
	// Dial, if set, makes the connections to it.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// ErrNoAnswer says that a server has neither shown an ability nor denied it.
var ErrNoAnswer = errors.New("the API server does not answer")

// ReadBaseline finds out what works. The error says why each missing ability is missing, and wraps ErrNoAnswer if that
// is not known of one. It stores nothing in the cluster.
func (c *Client) ReadBaseline(ctx context.Context, local Local) (Baseline, error) {
	const patience = 20 * time.Second
	var b Baseline
	abilities := []Ability{HasSameData, ServesKubelet, AcceptsTokens, ReadsSecrets}
	errs := make([]error, len(abilities))
	var asking sync.WaitGroup
	for i, ability := range abilities {
		asking.Go(func() {
			errs[i] = retry.For(ctx, patience, func(context.Context) error {
				// The timeout ends the attempts, and must not cut one short.
				err := c.readAbility(ctx, local, ability, &b)
				switch _, lost := errors.AsType[*LossError](err); {
				case err == nil:
					return nil
				case lost:
					return retry.Final(err)
				case apierrors.IsInternalError(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
					return &LossError{ability, err} // as from an admission webhook, which may yet come back
				}
				err = fmt.Errorf("%w (%s): %w", ErrNoAnswer, ability, err)
				if local.Server == "" && ability == ServesKubelet && errors.Is(err, syscall.ECONNREFUSED) {
					return retry.Final(err) // the kubelet uses this node's API server, which is known to be down
				}
				return err
			})
		})
	}
	asking.Wait()
	for i, err := range errs {
		if err == nil {
			b.Abilities = append(b.Abilities, abilities[i])
		}
	}
	return b, errors.Join(errs...)
}

// readAbility sets only the fields of b that belong to the ability.
func (c *Client) readAbility(ctx context.Context, local Local, ability Ability, b *Baseline) (err error) {
	s, err := c.newLocalServer(local)
	if err != nil {
		return err
	}
	switch ability {
	case HasSameData:
		b.UID, b.Revision, err = c.identify(ctx, s)
		return err
	case AcceptsTokens:
		if b.Token, b.TokenExpires, err = c.requestToken(ctx, s); err != nil {
			return err
		}
	}
	return c.confirm(ctx, s, local, ability, b)
}

// Confirm asks one API server, once, whether it still has an ability of the baseline. It stores nothing in the cluster.
func (c *Client) Confirm(ctx context.Context, local Local, ability Ability, b Baseline) error {
	s, err := c.newLocalServer(local)
	if err != nil {
		return err
	}
	return c.confirm(ctx, s, local, ability, &b)
}

// CheckReady asks one API server, once, whether it is ready.
func (c *Client) CheckReady(ctx context.Context, local Local) error {
	s, err := c.newLocalServer(local)
	if err == nil {
		_, err = c.read(ctx, s, "/readyz")
	}
	return err
}

// newLocalServer does not add to the servers that the client fails over to, since this one may be a stand-in.
func (c *Client) newLocalServer(local Local) (*server, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	config := rest.CopyConfig(c.config)
	config.Dial = local.Dial
	return c.newServer(config, cmp.Or(local.Server, c.config.Host))
}

func (c *Client) confirm(ctx context.Context, s *server, local Local, ability Ability, b *Baseline) error {
	switch ability {
	case HasSameData:
		return c.confirmData(ctx, s, b)
	case ServesKubelet:
		return confirmKubelet(ctx, local)
	case AcceptsTokens:
		return c.confirmToken(ctx, s, b)
	case ReadsSecrets:
		return c.confirmSecrets(ctx, s)
	}
	return fmt.Errorf("the run asks for an unknown check, %q", ability)
}

// ask makes one request. If the server refuses the credentials, or they refuse its certificate, that is a loss.
func (c *Client) ask(ctx context.Context, s *server, ifRefused Ability, do func(context.Context) error) error {
	err := c.callServer(ctx, s, func(ctx context.Context, _ *server) error { return do(ctx) })
	if IsRejection(err) {
		return &LossError{ifRefused, err}
	}
	return err
}

// IsRejection reports whether a server has refused the client's credentials, or the client the server's certificate.
func IsRejection(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	// An authorizer that fails, such as a webhook that cannot be reached, gives this text instead of a Status.
	authorizerFailed := apierrors.IsInternalError(err) && strings.Contains(err.Error(), "Internal Server Error: ")
	return untrusted || authorizerFailed || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)
}

// identify lists the namespace instead of getting it, because a list has the current revision.
func (c *Client) identify(ctx context.Context, s *server) (uid types.UID, revision int64, err error) {
	var list corev1.NamespaceList
	err = c.ask(ctx, s, ServesAdministrator, func(ctx context.Context) error {
		return s.request(http.MethodGet, "/api/v1/namespaces").
			Param("fieldSelector", "metadata.name="+metav1.NamespaceSystem).Do(ctx).Into(&list)
	})
	if err != nil {
		return "", 0, err
	}
	if len(list.Items) == 0 {
		return "", 0, &LossError{HasSameData, errors.New("it has no namespace kube-system")}
	}
	revision, err = strconv.ParseInt(list.ResourceVersion, 10, 64)
	return list.Items[0].UID, revision, err
}

func (c *Client) confirmData(ctx context.Context, s *server, b *Baseline) error {
	uid, revision, err := c.identify(ctx, s)
	switch {
	case err != nil:
		return err
	case uid != b.UID:
		return &LossError{HasSameData, fmt.Errorf("kube-system has the UID %s, and had %s before the run", uid, b.UID)}
	case revision < b.Revision:
		return &LossError{HasSameData, fmt.Errorf("the revision has fallen from %d to %d", b.Revision, revision)}
	}
	return nil
}

// confirmKubelet does what the kubelet cannot do without: it lists the node's pods, and updates the node's status as a
// dry run. The credentials are read each time, since the kubelet rotates them.
func confirmKubelet(ctx context.Context, local Local) error {
	if local.KubeletKubeconfig == "" {
		return &LossError{ServesKubelet, errors.New("it has no --kubeconfig")}
	}
	kubelet, err := Connect(Options{Kubeconfig: local.KubeletKubeconfig, LocalServer: local.Server})
	if err != nil {
		return &LossError{ServesKubelet, err}
	}
	// Its kubeconfig may reach this node's API server by another address, as Kubespray's does.
	for i, s := range kubelet.servers {
		if own, _ := url.Parse(kubelet.config.Host); i > 0 && !IsLoopback(own.Hostname()) {
			break
		}
		kubelet.config.Dial = local.Dial
		if s, err = kubelet.newServer(kubelet.config, s.url); err != nil {
			return err
		}
		if err := kubelet.actAsKubelet(ctx, s, local); err != nil {
			return err
		}
	}
	return nil
}

// IsLoopback reports whether a host name or address can only mean this machine.
func IsLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (c *Client) actAsKubelet(ctx context.Context, s *server, local Local) error {
	for _, request := range []*rest.Request{
		s.request(http.MethodGet, "/api/v1/pods").
			Param("fieldSelector", "spec.nodeName="+local.NodeName).Param("resourceVersion", "0"),
		s.request(http.MethodPatch, nodesPath+"/"+local.NodeName+"/status").Param("dryRun", metav1.DryRunAll).
			SetHeader("Content-Type", string(types.MergePatchType)).Body([]byte("{}")),
	} {
		err := c.ask(ctx, s, ServesKubelet, func(ctx context.Context) error { return request.Do(ctx).Error() })
		if apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) { // the latter from a webhook with side effects
			return &LossError{ServesKubelet, err}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// requestToken uses a namespace in which nothing runs, so that nobody has given its service account permissions.
func (c *Client) requestToken(ctx context.Context, s *server) (token string, expires time.Time, err error) {
	const path = "/api/v1/namespaces/" + corev1.NamespaceNodeLease + "/serviceaccounts/default/token"
	// It must outlast an interrupted run. The server may shorten the time.
	body := fmt.Appendf(nil, `{"spec": {"expirationSeconds": %d}}`, int((7 * day).Seconds()))
	var answer authenticationv1.TokenRequest
	err = c.ask(ctx, s, AcceptsTokens, func(ctx context.Context) error {
		return postJSON(s, path, body).Do(ctx).Into(&answer)
	})
	if apierrors.IsNotFound(err) {
		err = &LossError{AcceptsTokens, err}
	}
	return answer.Status.Token, answer.Status.ExpirationTimestamp.Time, err
}

func postJSON(s *server, path string, body []byte) *rest.Request {
	return s.request(http.MethodPost, path).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
}

func (c *Client) confirmToken(ctx context.Context, s *server, b *Baseline) error {
	if time.Until(b.TokenExpires) < time.Minute {
		return nil // an interrupted run has outlasted it
	}
	var review authenticationv1.TokenReview
	err := c.ask(ctx, s, ServesAdministrator, func(ctx context.Context) error {
		body := fmt.Appendf(nil, `{"spec": {"token": %q}}`, b.Token)
		return postJSON(s, "/apis/authentication.k8s.io/v1/tokenreviews", body).Do(ctx).Into(&review)
	})
	if err == nil && !review.Status.Authenticated {
		return &LossError{AcceptsTokens, fmt.Errorf("one that was issued before the run is rejected: %s",
			cmp.Or(review.Status.Error, "no authenticator knows it"))}
	}
	return err
}

// undecryptable matches what the API server says of an object that its encryption configuration cannot read.
var undecryptable = regexp.MustCompile(`no matching prefix found|tried to read encrypted data|invalid padding|` +
	`message authentication failed|output array was not large enough|no matching key was found|` +
	`unable to transform|cannot be transformed|was not transformable`)

// confirmSecrets first asks the watch cache for a name that no Secret has. The cache answers only once it has read
// every Secret. If it does not, they are read page by page, to find out why.
func (c *Client) confirmSecrets(ctx context.Context, s *server) error {
	list := func(parameters map[string]string) (next string, err error) {
		request := s.request(http.MethodGet, "/api/v1/secrets").
			SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
		for name, value := range parameters {
			request.Param(name, value)
		}
		var page struct{ Metadata metav1.ListMeta }
		err = c.ask(ctx, s, ServesAdministrator, func(ctx context.Context) error {
			result := request.Do(ctx)
			body, _ := result.Raw()
			return cmp.Or(result.Error(), json.Unmarshal(body, &page))
		})
		if err != nil && undecryptable.MatchString(err.Error()) {
			err = &LossError{ReadsSecrets, err}
		}
		return page.Metadata.Continue, err
	}
	_, err := list(map[string]string{"resourceVersion": "0", "fieldSelector": "metadata.name=" + proofName})
	if !apierrors.IsTooManyRequests(err) && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	for next := ""; ; {
		next, err = list(map[string]string{"limit": strconv.FormatInt(c.pageSize, 10), "continue": next})
		if err != nil || next == "" {
			return err
		}
	}
}

// TokenKeys returns the IDs of the keys with which the API server accepts service-account tokens.
func (c *Client) TokenKeys(ctx context.Context) (ids []string, err error) {
	var set struct{ Keys []struct{ Kid string } }
	err = c.do(ctx, func(ctx context.Context, s *server) error {
		body, err := s.request(http.MethodGet, "/openid/v1/jwks").SetHeader("Accept", "*/*").DoRaw(ctx)
		return cmp.Or(err, json.Unmarshal(body, &set))
	})
	for _, key := range set.Keys {
		ids = append(ids, key.Kid)
	}
	return ids, err
}
