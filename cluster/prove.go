package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubestep/manifest"
)

const proofName = "kubestep-proof"

// Prove waits until a write has succeeded and the leader of each election has renewed its lease, which a healthy one
// does every 2 s. It returns the leaders. It gives up at ctx's deadline, or after a minute if there is none, and says
// what it saw last.
func (c *Client) Prove(ctx context.Context, elections ...Election) ([]Leader, error) {
	leaders, errs := make([]Leader, len(elections)), make([]error, len(elections))
	var waiting sync.WaitGroup
	for i, election := range elections {
		waiting.Go(func() { leaders[i], errs[i] = c.AwaitLeader(ctx, election) })
	}
	writeErr := await(ctx, c.proveWrite)
	waiting.Wait()
	if writeErr != nil { // which is then also why no lease is renewed
		return nil, &ProofError{
			[]manifest.Component{manifest.APIServer}, fmt.Errorf("no write to the API succeeds: %w", writeErr),
		}
	}
	failure := &ProofError{Err: errors.Join(errs...)}
	for i, err := range errs {
		if err != nil {
			failure.Components = append(failure.Components, elections[i].Component)
		}
	}
	if failure.Err != nil {
		return nil, failure
	}
	return leaders, nil
}

// A ProofError says which components do not do their work.
type ProofError struct {
	Components []manifest.Component
	Err        error
}

func (e *ProofError) Error() string { return e.Err.Error() }
func (e *ProofError) Unwrap() error { return e.Err }

// proveWrite creates a lease and deletes it. One that an interrupted proof left
// behind is only deleted, which is a write too.
func (c *Client) proveWrite(ctx context.Context) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: proofName}}
	if err := c.saveLease(ctx, lease); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return c.do(ctx, func(ctx context.Context, s *server) error {
		return s.request(http.MethodDelete, leasesPath(lease.Namespace)+"/"+lease.Name).Do(ctx).Error()
	})
}
