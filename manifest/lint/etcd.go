package lint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/catalog"
)

// etcdGates are the experimental flags that became gates in 3.6. The others only lost their prefix.
var etcdGates = map[string]string{
	"experimental-compact-hash-check-enabled":        "CompactHashCheck",
	"experimental-enable-lease-checkpoint":           "LeaseCheckpoint",
	"experimental-enable-lease-checkpoint-persist":   "LeaseCheckpointPersist",
	"experimental-initial-corrupt-check":             "InitialCorruptCheck",
	"experimental-stop-grpc-service-on-defrag":       "StopGRPCServiceOnDefrag",
	"experimental-txn-mode-write-with-shared-buffer": "TxnModeWriteWithSharedBuffer",
}

// A successor is the form that an experimental flag has in the target.
type successor struct {
	text string
	// given is set when the manifest has that form too.
	given bool
	// edits are empty when the two forms disagree.
	edits []itemEdit
}

func (c *checker) successorOf(f flag) (successor, bool) {
	name, experimental := strings.CutPrefix(f.name, "experimental-")
	switch {
	case c.component != manifest.Etcd || !experimental:
		return successor{}, false
	case c.target.Has(catalog.Gates, etcdGates[f.name]):
		return c.successorGate(f, etcdGates[f.name]), true
	case !c.target.Has(catalog.Flags, name):
		return successor{}, false
	}
	other, given := c.arguments.last(name)
	s := successor{text: "--" + name, given: given}
	if !given {
		s.edits = []itemEdit{{f.word, strings.Replace(f.word.Text, "experimental-", "", 1)}}
	} else if sameValue(other.Type, other.value, f.value) {
		s.edits = f.removal()
	}
	return s, true
}

func (c *checker) successorGate(f flag, gate string) successor {
	enabled, err := strconv.ParseBool(f.value)
	setting := fmt.Sprintf("%s=%t", gate, enabled)
	other, given := c.gateSettings()[gate]
	s := successor{text: "--feature-gates=" + setting, given: given}
	gates, hasGates := c.arguments.last("feature-gates")
	switch {
	case err != nil || f.valueWord != f.word || s.given && other.enabled != enabled:
	case s.given:
		s.edits = f.removal()
	case hasGates:
		s.edits = append(f.removal(), gates.rewrite(strings.TrimSuffix(gates.value, ",")+","+setting))
	default:
		s.edits = []itemEdit{{f.word, s.text}}
	}
	return s
}

// offerEtcdRename adds a hint and a repair if the target has the flag in another form, and reports whether it does.
func (c *checker) offerEtcdRename(r *result, f flag) bool {
	s, ok := c.successorOf(f)
	if !ok {
		return false
	}
	r.hint("replace it with %s", s.text)
	if s.given {
		r.hint("delete the flag")
	}
	// If the flag is repeated, the last value wins. Renaming the uses one by one would change which value that is.
	overridden := slices.ContainsFunc(c.arguments.flags, func(other flag) bool {
		return other.name == f.name && other.value != f.value
	})
	if len(s.edits) > 0 && !overridden {
		r.offerRepair(fmt.Sprintf("replaced --%s with %s", f.name, s.text), s.edits...)
	}
	return true
}

// offerOlderEtcdForm is the opposite of offerEtcdRename, for a downgrade. It rewrites --feature-gates only if that
// sets one gate, as kubeadm's does.
func (c *checker) offerOlderEtcdForm(r *result, f flag) {
	name, value := "experimental-"+f.name, f.value
	for experimental, gate := range etcdGates {
		if setting, found := strings.CutPrefix(f.value, gate+"="); found && f.name == "feature-gates" {
			name, value = experimental, setting
		}
	}
	_, apartFromValue := strings.CutSuffix(f.word.Text, f.name)
	if c.component != manifest.Etcd || !c.target.Has(catalog.Flags, name) || c.arguments.has(name) ||
		apartFromValue || strings.Contains(value, ",") {
		return
	}
	text := "--" + name + "=" + value
	r.hint("replace it with %s", text).offerRepair(fmt.Sprintf("replaced --%s with %s", f.name, text), itemEdit{f.word, text})
}

// checkExperimental adds a finding, and returns true, if the target has both an experimental flag and its successor.
func (c *checker) checkExperimental(f flag) bool {
	s, ok := c.successorOf(f)
	if !ok {
		return false
	}
	if s.given {
		r := c.report(ruleFlagConflict, Error, c.at(f),
			"%s refuses --%s together with its new form, %s", c.title(), f.name, s.text)
		return c.offerEtcdRename(r, f)
	}
	r := c.report(ruleFlagDeprecated, Warning, c.at(f), "--%s is deprecated in %s, and gone in 3.7", f.name, c.title())
	return c.offerEtcdRename(r, f)
}

func etcdVariable(flag string) string {
	return "ETCD_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// inEnvironment reports whether a variable sets one of etcd's flags.
func (c *checker) inEnvironment(flag string) bool {
	if c.component != manifest.Etcd {
		return false
	}
	for _, variable := range c.file.Container().Env {
		if variable.Name == etcdVariable(flag) && (variable.Value != "" || variable.ValueFrom != nil) {
			return true
		}
	}
	return false
}

// configuredElsewhere reports whether etcd has a configuration file, which makes it ignore its other flags.
func (c *checker) configuredElsewhere() bool {
	f, ok := c.arguments.last("config-file")
	if c.component != manifest.Etcd || !ok {
		return c.inEnvironment("config-file")
	}
	c.report(ruleArgumentOpaque, Info, c.at(f),
		"etcd takes all of its settings from this file, whose content was not checked")
	c.checkInput(c.inputOf(f, f.value), true)
	return true
}

func (c *checker) checkEtcdEnvironment() {
	for _, f := range c.arguments.flags {
		if c.inEnvironment(f.name) {
			c.report(ruleFlagConflict, Error, c.at(f),
				"etcd refuses --%s together with the variable %s", f.name, etcdVariable(f.name)).
				hint("delete one of them")
		}
	}
}
