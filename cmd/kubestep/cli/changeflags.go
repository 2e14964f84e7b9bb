package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/ptr"

	"kubestep/upgrade/model"
)

// changeFlags are what the commands that change a node have in common.
type changeFlags struct {
	model.Options
	detach, rehearse bool
}

// addTo adds the flags to a command. Plan takes them all too, so that one command line serves both.
func (f *changeFlags) addTo(cmd *cobra.Command) {
	f.Timeout, f.HookTimeout, f.Settle = model.DefaultTimeout, model.DefaultTimeout, 20*time.Second
	flags := cmd.Flags()
	if !f.DryRun {
		flags.BoolVar(&f.DryRun, "dry-run", false, "show the plan and change nothing")
	}
	flags.Var(durationFlag{&f.Timeout, false}, "timeout", "how long each pod gets to come back")
	flags.Var(durationFlag{&f.Settle, true}, "settle", "how long every pod must stay healthy after the last step")
	flags.StringVar(&f.BeforeStep, "before-step", "", "shell `command` to run before each step")
	flags.StringVar(&f.AfterStep, "after-step", "", "shell `command` to run after each step")
	flags.StringVar(&f.APIHooks.BeforeDown, "before-api-down", "", "shell `command` to run before this node's API first stops")
	flags.StringVar(&f.APIHooks.AfterUp, "after-api-up", "", "shell `command` to run at the end, if this node's API serves")
	flags.Var(durationFlag{&f.HookTimeout, false}, "hook-timeout", "how long each of those commands gets")
	flags.IntVar(&f.Keep, "keep", model.DefaultKeep, "`number` of recent runs that the history keeps")
	if cmd.Name() != "edit" {
		flags.BoolVar(&f.detach, "detach", false, "run as a transient systemd unit, and return")
	}
	flags.BoolVar(&f.Offline, "offline", false, "in a dry run, read the manifests and nothing else")
	flags.BoolVar(&f.Pull, "pull", false, "in a dry run, pull the images too")
	flags.BoolVar(&f.rehearse, "rehearse", true, "first run the planned control plane in isolation")
	flags.BoolVar(&f.RehearseData, "rehearse-data", false, "also rehearse on a copy of the cluster's data")
	flags.StringVar(&f.ExpectPlan, "expect-plan", "", "refuse unless the plan has this `fingerprint`")
	flags.StringVar(&f.Kubeconfig, "kubeconfig", "", "`file` of credentials (default /etc/kubernetes/admin.conf)")
	flags.BoolVar(&f.Wait, "wait", false, "queue behind another run instead of exiting 6")
	flags.Var(optionalDuration{&f.ShutdownTimeout}, "drain", "kill a terminating API server after this long")
}

func (f *changeFlags) check() error {
	switch {
	case f.Offline && !f.DryRun:
		return usageErrorf("--offline is for dry runs: add --dry-run, or use `kubestep plan`")
	case f.Offline && f.Pull:
		return usageErrorf("--pull needs the node's runtime, so it cannot go with --offline")
	case f.RehearseData && (f.Offline || !f.rehearse):
		return usageErrorf("--rehearse-data cannot go with --offline or --rehearse=false")
	case (f.APIHooks.BeforeDown == "") != (f.APIHooks.AfterUp == ""):
		return usageErrorf("--before-api-down and --after-api-up are a pair: give both")
	case f.Keep < 1:
		return usageErrorf("--keep must be at least 1")
	}
	return nil
}

// durationFlag takes a duration that is positive, or zero if it may be.
type durationFlag struct {
	value     *time.Duration
	mayBeZero bool
}

func (f durationFlag) Type() string   { return "duration" }
func (f durationFlag) String() string { return f.value.String() }

func (f durationFlag) Set(text string) (err error) {
	if *f.value, err = time.ParseDuration(text); err != nil {
		return errors.New("expected a number with a unit, such as 30s or 5m")
	}
	if *f.value < 0 || *f.value == 0 && !f.mayBeZero {
		return errors.New("that is too short")
	}
	return nil
}

// optionalDuration tells zero from not given.
type optionalDuration struct{ value **time.Duration }

func (f optionalDuration) Type() string { return "duration" }

func (f optionalDuration) Set(text string) error {
	*f.value = new(time.Duration)
	return durationFlag{*f.value, true}.Set(text)
}

func (f optionalDuration) String() string {
	if *f.value == nil {
		return ""
	}
	return (*f.value).String()
}

func addStandInFlag(cmd *cobra.Command, req *model.Request) {
	wanted := cmd.Flags().Bool("stand-in", true, "keep a second API server serving where possible; if given, insist on it")
	cmd.PreRun = func(*cobra.Command, []string) {
		req.StandInByDefault, req.StandIn = *wanted, *wanted && cmd.Flags().Changed("stand-in")
	}
}

// optionalString tells an empty value from none.
type optionalString struct{ value **string }

func (f optionalString) Type() string          { return "string" }
func (f optionalString) String() string        { return ptr.Deref(*f.value, "") }
func (f optionalString) Set(text string) error { *f.value = &text; return nil }

const kubeadmFlagUsage = "`path` of a kubeadm to use (repeatable; default from PATH)"

func addKubeadmFlags(cmd *cobra.Command, req *model.Request) {
	cmd.Flags().StringArrayVar(&req.Kubeadm, "kubeadm", nil, kubeadmFlagUsage)
	cmd.Flags().Var(optionalString{&req.Patches}, "patches", "`directory` for kubeadm's --patches (default the one last used)")
	cmd.Flags().BoolVar(&req.ResetKubeletConfig, "reset-kubelet-config", false,
		"give up the values set by hand in the kubelet's configuration")
}
