package systemd

import (
	"fmt"
	"regexp"

	"github.com/coreos/go-systemd/v22/journal"
)

// Priority is a journal entry's syslog level.
type Priority journal.Priority

// The priorities in use.
const (
	Error   = Priority(journal.PriErr)
	Warning = Priority(journal.PriWarning)
	Notice  = Priority(journal.PriNotice)
)

// Fields are an entry's structured data. Names are capitals, digits and
// underscores, and start with a letter: KUBESTEP_COMPONENT.
type Fields map[string]string

var fieldName = regexp.MustCompile(`^[A-Z][A-Z0-9_]{0,63}$`)

// Log writes an entry that `journalctl -t kubestep` shows. Without journald it does nothing.
func Log(priority Priority, message string, fields Fields) error {
	all := map[string]string{"SYSLOG_IDENTIFIER": "kubestep"}
	for name, value := range fields {
		// journald would drop the field silently, and the library would print an error on stderr.
		if !fieldName.MatchString(name) {
			return fmt.Errorf("%q is not a valid journal field name", name)
		}
		all[name] = value
	}
	if !journal.Enabled() {
		return nil
	}
	if err := journal.Send(message, journal.Priority(priority), all); err != nil {
		return fmt.Errorf("writing to the journal: %w", err)
	}
	return nil
}
