// Package calllog writes calls to other systems to the debug log.
//
// Users attach that log to bug reports. It must never hold credentials, environment variables,
// arguments, the content of a manifest, a program's output or the text of a journal entry.
package calllog

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// Done logs a call that began at start and has just ended with err, which may be nil.
func Done(ctx context.Context, call string, start time.Time, err error, attrs ...any) {
	attrs = append(attrs, "duration", time.Since(start))
	if err != nil {
		attrs = append(attrs, "error", err)
	}
	slog.DebugContext(ctx, call, attrs...)
}

var lastResults sync.Map // by call and subject

// Polled is Done for a call that is repeated while waiting. It logs a result only if it differs from the last one.
func Polled(ctx context.Context, call, subject string, start time.Time, result string) {
	if last, _ := lastResults.Swap([2]string{call, subject}, result); last != result {
		Done(ctx, call, start, nil, "subject", subject, "result", result)
	}
}
