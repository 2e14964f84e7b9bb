package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// line is an entry as journalctl prints it; message is JSON.
func line(cursor, message string) string {
	return fmt.Sprintf(`{"__CURSOR":%q,"__REALTIME_TIMESTAMP":"1700000000123456","_PID":"42","PRIORITY":"6","MESSAGE":%s}`+"\n", cursor, message)
}

func parsed(text string) (entries []Entry) {
	parse(strings.NewReader(text), func(e Entry) { entries = append(entries, e) })
	return entries
}

func messages(entries []Entry) (texts []string) {
	for _, e := range entries {
		texts = append(texts, e.Message)
	}
	return texts
}

var parseTests = map[string]struct {
	text string
	want []string
}{
	"nothing":          {"", nil},
	"two entries":      {line("a", `"one"`) + line("b", `"pod=\"x\""`), []string{"one", `pod="x"`}},
	"no last newline":  {strings.TrimSpace(line("a", `"one"`)), []string{"one"}},
	"not text":         {line("a", `[27,255,10]`), []string{"\x1b\xff\n"}},
	"withheld":         {line("a", `null`), []string{""}},
	"no process":       {`{"__CURSOR":"a","MESSAGE":"from the kernel"}`, []string{"from the kernel"}},
	"a notice between": {line("a", `"one"`) + "-- Journal begins --\n\n{}\n" + line("b", `"two"`), []string{"one", "two"}},
	"cut off":          {line("a", `"one"`) + line("b", `"two"`)[:40], []string{"one"}},
	"a repeated field": {line("a", `["x","y"]`) + line("b", `"two"`), []string{"two"}},
}

func TestParse(t *testing.T) {
	for name, test := range parseTests {
		if got := messages(parsed(test.text)); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
	long := strings.Repeat("x", 1<<20)
	want := Entry{At: time.Unix(1700000000, 123456000), Message: long, cursor: "s=1"}
	if got := parsed(line("s=1", `"`+long+`"`)); len(got) != 1 || got[0] != want {
		t.Errorf("a long line gives %.80v", got)
	}
}

// Whatever comes before an entry, and whatever bytes it holds, it is read as it was logged.
func FuzzParse(f *testing.F) {
	for _, test := range parseTests {
		f.Add(test.text, []byte(strings.Join(test.want, "")))
	}
	f.Fuzz(func(t *testing.T, before string, logged []byte) {
		values := []int{}
		for _, b := range logged {
			values = append(values, int(b))
		}
		list, _ := json.Marshal(values)
		entries := parsed(before + "\n" + line("last", string(list)))
		if len(entries) == 0 || entries[len(entries)-1].Message != string(logged) {
			t.Errorf("got %q, want %q last", messages(entries), logged)
		}
		if slices.ContainsFunc(entries, func(e Entry) bool { return e.cursor == "" }) {
			t.Error("an entry has no cursor to go on from")
		}
	})
}

// journalctl puts a script in the real one's place. Each case is a pattern of arguments and what to do.
func journalctl(t *testing.T, cases ...string) {
	t.Helper()
	dir := t.TempDir()
	var script bytes.Buffer
	fmt.Fprintf(&script, "#!/bin/sh\ncase \"$*\" in\n%s;;\n*) echo \"unexpected $*\" >&2; exit 1;;\nesac\n", strings.Join(cases, ";;\n"))
	if err := os.WriteFile(filepath.Join(dir, "journalctl"), script.Bytes(), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func prints(cursors ...string) string {
	command := "printf %s"
	for _, cursor := range cursors {
		command += " '" + line(cursor, `"`+cursor+`"`) + "'"
	}
	return command
}

func TestFollowGoesOnFromItsCursorWhenJournalctlEnds(t *testing.T) {
	journalctl(t,
		"*--lines=1*) "+prints("old"),
		"*--after-cursor=old*) "+prints("a", "b")+"; exit 1",
		"*--after-cursor=b*) "+prints("c")+"; exec sleep 60")
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	got := make(chan string, 10)
	if err := Follow(ctx, func(e Entry) { got <- e.Message }); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"a", "b", "c"} {
		select {
		case message := <-got:
			if message != want {
				t.Fatalf("got %q, want %q", message, want)
			}
		case <-ctx.Done():
			t.Fatalf("%q never came", want)
		}
	}
}

func TestFollowFails(t *testing.T) {
	for behaviour, want := range map[string]string{
		"*) true":                         "no entries for kubelet.service",
		"*) echo 'No access' >&2; exit 1": "exit status 1: No access",
	} {
		journalctl(t, behaviour)
		if err := Follow(t.Context(), func(Entry) {}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestScanStopsWhenTold(t *testing.T) {
	journalctl(t, "*_PID=42*) "+prints("a", "b", "c")+"; exec sleep 60")
	var seen []string
	err := Scan(t.Context(), 42, func(e Entry) bool {
		seen = append(seen, e.Message)
		return e.Message != "b"
	})
	if err != nil || !slices.Equal(seen, []string{"a", "b"}) {
		t.Errorf("saw %q, %v", seen, err)
	}
}
