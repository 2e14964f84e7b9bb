package cri

import (
	"encoding/json"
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

	var lines []string
	partial := ""
	for record := range strings.Lines(text) {
		text, ends := parseRecord(record)
		if partial += text; ends {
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

// parseRecord returns a record's text, and whether the line ends with it. It ignores a record that is not whole.
func parseRecord(record string) (text string, ends bool) {
	record, whole := strings.CutSuffix(record, "\n")
	// With cri-dockerd, the log is a link to Docker's own file.
	var docker struct{ Log string }
	if whole && json.Unmarshal([]byte(record), &docker) == nil {
		return strings.CutSuffix(docker.Log, "\n")
	}
	// The CRI's format is "TIME STREAM TAG TEXT"; the tag P says that the line continues in the next record.
	if fields := strings.SplitN(record, " ", 4); whole && len(fields) == 4 {
		return fields[3], fields[2] != "P"
	}
	return "", false
}
