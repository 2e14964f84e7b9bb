package editcheck

import (
	"fmt"
	"slices"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/lint"
)

// An Edit is one step of one control-plane pod, and what is known of the cluster.
type Edit struct {
	Before, After Side
	// KnownGood is set for a repair, whose Before does not work. Its Pod is nil if no good state is known.
	KnownGood *Side
	// Rollback says that After is a state that the pod has had.
	Rollback          bool
	SeveralAPIServers bool
	EtcdMembers       int

	// Stored is what etcd holds, if NeedsStored. TokenKeys are those of the running API server, if NeedsTokenKeys.
	Stored    []etcd.Stored
	StoredErr error
	TokenKeys []string
	// EtcdAt says which cluster an API server's --etcd-servers lead to.
	EtcdAt func(apiServer manifest.File) (etcd.ID, error)
}

// A loss is something that an edit takes away.
type loss struct {
	rule lint.Rule
	// flag is where the finding is shown.
	flag, message, procedure string
	// perhapsUnused says that nothing shows whether anyone relies on it.
	perhapsUnused bool
}

// A comparison collects the losses between two sides.
type comparison struct {
	Edit
	before, after Side
	losses        []*loss
}

func (c *comparison) lose(rule lint.Rule, flag, format string, args ...any) *loss {
	c.losses = append(c.losses, &loss{rule: rule, flag: flag, message: fmt.Sprintf(format, args...)})
	return c.losses[len(c.losses)-1]
}

func (l *loss) safely(procedure string) *loss { l.procedure = procedure; return l }
func (l *loss) unless(inUse bool) *loss       { l.perhapsUnused = !inUse; return l }

var comparisons = map[manifest.Component][]func(*comparison){
	manifest.APIServer: {
		(*comparison).storage, (*comparison).writeKeys, (*comparison).tokenKeys, (*comparison).issuers,
		(*comparison).authorities, (*comparison).authenticators, (*comparison).authorizers, (*comparison).address,
		(*comparison).oidc, (*comparison).apis, (*comparison).ranges,
	},
	manifest.ControllerManager: {(*comparison).authorities, (*comparison).ranges},
	manifest.Etcd:              {(*comparison).authorities, (*comparison).membership},
}

func (e Edit) lossesSince(before Side) []*loss {
	c := &comparison{Edit: e, before: before, after: e.After}
	if before.Pod != nil && argv.Resolve(e.After.Container()).Opaque == "" {
		for _, compare := range comparisons[e.After.Component()] {
			compare(c)
		}
	}
	return c.losses
}

// Findings refuses each loss. What a rollback takes away had been added by the run, so it is refused only if it is in
// use. A repair is judged against the last state that worked, and without one it only gets warnings.
func (e Edit) Findings() (findings []lint.Finding) {
	for _, l := range e.unreadableObjects() {
		findings = append(findings, l.finding(e.After, lint.Error)...)
	}
	losses, severity := e.lossesSince(e.Before), lint.Error
	switch {
	case e.KnownGood == nil:
	case e.KnownGood.Pod == nil:
		severity = lint.Warning
	case e.Before.Pod == nil:
		losses = e.lossesSince(*e.KnownGood)
	default:
		changed := losses
		losses = slices.DeleteFunc(e.lossesSince(*e.KnownGood), func(l *loss) bool {
			return !slices.ContainsFunc(changed, func(other *loss) bool { return other.flag == l.flag })
		})
	}
	for _, l := range losses {
		if e.Rollback && l.perhapsUnused {
			findings = append(findings, l.finding(e.After, lint.Warning)...)
		} else {
			findings = append(findings, l.finding(e.After, severity)...)
		}
	}
	return findings
}

func (l *loss) finding(side Side, severity lint.Severity) []lint.Finding {
	finding, _ := lint.Locate(side.File, lint.Finding{
		Rule: l.rule, Severity: severity, Message: l.message,
		Hint: fmt.Sprintf("%s; if you mean it, pass --skip-check %s", l.procedure, l.rule),
	}, "--"+l.flag)
	return []lint.Finding{finding} // no comment silences it, since one would outlast the edit that it was for
}
