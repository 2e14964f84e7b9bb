package cri

import (
	"io"
	"os"
	"strings"
)

// LogTail returns the last lines of a container's log, or nothing if it cannot be read.
func LogTail(path string, count int) []string {
	const window = 256 << 10
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	_, seekErr := file.Seek(-window, io.SeekEnd)
	data, _ := io.ReadAll(io.LimitReader(file, window))
	text := string(data)
	if seekErr == nil {
		_, text, _ = strings.Cut(text, "\n") // the window starts within a line
	}

	// Each record is "TIME STREAM TAG TEXT"; the tag P says that the line continues in the next.
	var lines []string
	partial := ""
	for record := range strings.Lines(text) {
		text, whole := strings.CutSuffix(record, "\n")
		fields := strings.SplitN(text, " ", 4)
		if !whole || len(fields) < 4 {
			continue
		}
		partial += fields[3]
		if fields[2] != "P" {
			if strings.TrimSpace(partial) != "" {
				lines = append(lines, partial)
			}
			partial = ""
		}
	}
	if partial != "" {
		lines = append(lines, partial)
	}
	return lines[max(0, len(lines)-count):]
}
