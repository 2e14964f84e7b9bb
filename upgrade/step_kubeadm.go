package upgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"kubestep/cluster/kubeadm"
)

// runKubeadmStep carries out a step that is no pod's. Each can be repeated.
func (r *runner) runKubeadmStep(ctx context.Context, t *task) error {
	if err := r.advance(t, starting); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, r.opts.Timeout)
	defer cancel()
	var output string
	var err error
	switch {
	case t.Action == ActionRenewCerts:
		output, err = r.outside.renewCerts(t.Kubeadm, ctx, r.opts.Kubeconfig)
	case r.api == nil:
		err = errors.New("the cluster cannot be reached")
	case t.Action == ActionKubeadmConfig:
		err = retry(ctx, func(ctx context.Context) error {
			_, err := r.api.SetConfig(ctx, t.Changes...)
			return err
		})
	default:
		output, err = r.finishUpgrade(ctx, t)
	}
	if err == nil {
		return nil
	}
	f := &failure{blamed: t, reason: err.Error()}
	if command, ok := errors.AsType[*kubeadm.CommandError](err); ok {
		f.reason, output = fmt.Sprintf("%s: %v", strings.Join(command.Argv, " "), command.Err), command.Output
	}
	if output = strings.TrimSpace(output); output != "" {
		f.log = strings.Split(output, "\n")
	}
	return f
}

func (r *runner) finishUpgrade(ctx context.Context, t *task) (string, error) {
	var options kubeadm.FinishOptions
	err := retry(ctx, func(ctx context.Context) error {
		inventory, err := r.api.Inventory(ctx)
		if err == nil {
			options, err = r.api.FinishOptions(ctx, inventory, t.Version)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	options.Kubeconfig, options.Patches = r.opts.Kubeconfig, t.Patches
	r.events.activityf("running kubeadm %s", t.Kubeadm.Version)
	return r.api.Finish(ctx, r.nodeName, t.Kubeadm, options)
}
