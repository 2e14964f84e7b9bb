// Package journal reads the kubelet's log through journalctl, since the C
// library for it cannot be linked into a static binary.
package journal

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"kubestep/node/internal/calllog"
)

// Entry is one logged message.
type Entry struct {
	At      time.Time
	Message string
	cursor  string
}

var baseArgs = []string{"--unit=kubelet.service", "--output=json", "--all", "--no-pager", "--quiet"}

// Recent returns at most the last n entries of this boot, oldest first.
func Recent(ctx context.Context, n int) ([]Entry, error) {
	var entries []Entry
	err := read(ctx, func(e Entry) { entries = append(entries, e) }, "--boot", "--lines="+strconv.Itoa(n))
	return entries, err
}

// Scan calls each for a process's entries of this boot, oldest first, until it returns false.
func Scan(ctx context.Context, pid int, each func(Entry) bool) error {
	scanning, stop := context.WithCancel(ctx)
	defer stop()
	err := read(scanning, func(e Entry) {
		if scanning.Err() == nil && !each(e) {
			stop()
		}
	}, "--boot", "_PID="+strconv.Itoa(pid))
	if scanning.Err() != nil && ctx.Err() == nil {
		return nil
	}
	return err
}

// Follow calls each, from another goroutine, for every entry logged from now
// until ctx ends. It fails if the journal holds nothing of the kubelet's.
func Follow(ctx context.Context, each func(Entry)) error {
	last, err := Recent(ctx, 1)
	if err != nil {
		return err
	}
	if len(last) == 0 {
		return errors.New("the journal has no entries for kubelet.service")
	}
	cursor := last[0].cursor
	go func() {
		// A restart of journald can end journalctl. It then resumes from the cursor, so no entry is lost.
		for ctx.Err() == nil {
			_ = read(ctx, func(e Entry) { cursor = e.cursor; each(e) }, "--follow", "--no-tail", "--after-cursor="+cursor)
			select {
			case <-ctx.Done():
			case <-time.After(500 * time.Millisecond):
			}
		}
	}()
	return nil
}

func read(ctx context.Context, each func(Entry), args ...string) error {
	start := time.Now()
	cmd := exec.CommandContext(ctx, "journalctl", append(args, baseArgs...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that Ctrl-C and Ctrl-Z do not reach it
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	parse(stdout, each)
	err = cmd.Wait()
	calllog.Polled(ctx, "journalctl", strings.Join(args[:2], " "), start, cmd.ProcessState.String())
	if err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return nil
}

// parse skips lines that it cannot read.
func parse(r io.Reader, each func(Entry)) {
	lines := bufio.NewReader(r)
	for {
		line, err := lines.ReadBytes('\n')
		var raw struct {
			Cursor  string  `json:"__CURSOR"`
			Micros  int64   `json:"__REALTIME_TIMESTAMP,string"`
			Message message `json:"MESSAGE"`
		}
		if json.Unmarshal(line, &raw) == nil && raw.Cursor != "" {
			each(Entry{At: time.UnixMicro(raw.Micros), Message: string(raw.Message), cursor: raw.Cursor})
		}
		if err != nil {
			return
		}
	}
}

// message is a string, or a list of byte values when it is not printable text.
type message string

func (m *message) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, (*string)(m))
	}
	var raw []byte
	err := json.Unmarshal(data, &raw)
	*m = message(raw)
	return err
}
