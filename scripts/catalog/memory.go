//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"iter"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sort"
	"strings"

	"golang.org/x/sys/unix"
)

// memory is a copy of a 64-bit Go program's address space.
//
// --help leaves out hidden flags, aliases and the API groups, and release
// binaries are stripped, so the one complete list of them is in the running
// process. What is found there is only ever a candidate: the binary is then
// asked about each, so a misreading cannot put a wrong name in the catalog.
type memory struct{ regions []region }

type region struct {
	start    uint64
	data     []byte
	writable bool
}

const wordSize = 8

// snapshot copies the program's memory while it is stuck writing its help to a
// pipe that is too small, by when it has registered all that it knows.
func snapshot(path string) (*memory, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()
	if _, err := unix.FcntlInt(writer.Fd(), unix.F_SETPIPE_SZ, 4096); err != nil {
		return nil, err
	}
	cmd := exec.Command(path, "--help")
	cmd.Stdout, cmd.Env = writer, []string{"GOGC=off"}
	err = cmd.Start()
	_ = writer.Close()
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	if _, err := reader.Read(make([]byte, 1)); err != nil {
		return nil, fmt.Errorf("%s --help printed nothing: %w", path, err)
	}
	return readMemory(cmd.Process.Pid)
}

func readMemory(pid int) (*memory, error) {
	layout, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return nil, err
	}
	file, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()

	m := &memory{}
	for line := range strings.Lines(string(layout)) {
		var start, end uint64
		var mode string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &mode); err != nil {
			return nil, err
		}
		if mode[0] != 'r' || strings.Contains(line, "[v") { // [vvar] and [vsyscall] cannot be read
			continue
		}
		data := make([]byte, end-start)
		if _, err := file.ReadAt(data, int64(start)); err != nil {
			return nil, fmt.Errorf("reading %s: %w", strings.TrimSpace(line), err)
		}
		m.regions = append(m.regions, region{start, data, mode[1] == 'w'})
	}
	return m, nil
}

func (m *memory) bytes(address, length uint64) ([]byte, bool) {
	i := sort.Search(len(m.regions), func(i int) bool { return m.regions[i].start > address }) - 1
	if i < 0 {
		return nil, false
	}
	data, offset := m.regions[i].data, address-m.regions[i].start
	if offset >= uint64(len(data)) || length > uint64(len(data))-offset {
		return nil, false
	}
	return data[offset : offset+length], true
}

// A cursor reads the fields of what may be a struct, counted in words.
type cursor struct {
	memory *memory
	data   []byte
}

func (c cursor) word(i int) uint64 {
	if len(c.data) < (i+1)*wordSize {
		return 0
	}
	return binary.LittleEndian.Uint64(c.data[i*wordSize:])
}

// text reads the string header at word i.
func (c cursor) text(i int) (string, bool) {
	const longest = 1 << 16
	length := c.word(i + 1)
	if length == 0 || length > longest {
		return "", length == 0
	}
	data, ok := c.memory.bytes(c.word(i), length)
	return string(data), ok
}

func (c cursor) isPointer(i int) bool {
	_, ok := c.memory.bytes(c.word(i), 1)
	return ok
}

// named yields every place that starts with a short string matching the pattern.
func (m *memory) named(pattern *regexp.Regexp) iter.Seq2[string, cursor] {
	const longestName = 100
	return func(yield func(string, cursor) bool) {
		for _, r := range m.regions {
			for offset := 0; r.writable && offset < len(r.data); offset += wordSize {
				at := cursor{m, r.data[offset:]}
				if length := at.word(1); length == 0 || length > longestName {
					continue
				}
				if name, ok := at.text(0); ok && pattern.MatchString(name) && !yield(name, at) {
					return
				}
			}
		}
	}
}

// names lists the distinct strings that match the pattern.
func (m *memory) names(pattern *regexp.Regexp) []string {
	return slices.Sorted(maps.Keys(maps.Collect(m.named(pattern))))
}
