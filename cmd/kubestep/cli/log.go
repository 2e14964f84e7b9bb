package cli

import (
	"io"
	"log/slog"
)

// logTo sends the debug log to a writer. The handler quotes any value that could control a terminal.
//
// The log goes into bug reports, so nothing may log a secret: no manifest's content or finding's
// message, no hook's command or output, and no command line.
func logTo(w io.Writer) {
	slog.SetDefault(slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug})))
}
