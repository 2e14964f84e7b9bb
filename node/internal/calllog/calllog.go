// Package calllog writes calls to other systems to the debug log.
//
// Users attach that log to bug reports. It must never hold credentials, environment variables,
// arguments, the content of a manifest, a program's output or the text of a journal entry.
package calllog

import (
	"context"
	"log/slog"
	"time"
)

// Done logs a call that began at start and has just ended with err, which may be nil.
func Done(ctx context.Context, call string, start time.Time, err error, attrs ...any) {
	attrs = append(attrs, "took", time.Since(start))
	if err != nil {
		attrs = append(attrs, "error", err)
	}
	slog.DebugContext(ctx, call, attrs...)
}
