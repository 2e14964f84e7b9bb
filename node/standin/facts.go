package standin

import (
	"fmt"
	"path"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest/argv"
	"kubestep/node/steer"
)

// Facts is what Check needs to know about the node.
type Facts struct {
	// AvailableMemory and APIServerMemory are in bytes, and zero when they could not be read.
	AvailableMemory, APIServerMemory uint64
	// Steering says why connections cannot be steered, if so.
	Steering error
	// EncryptionEdited is set when the encryption configuration has changed since the API server read it.
	EncryptionEdited bool
}

// Gather reads the facts, given the process of the API server that runs now.
func Gather(apiServerPID int) Facts {
	facts := Facts{Steering: steer.Supported()}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return facts
	}
	if memory, err := proc.Meminfo(); err == nil && memory.MemAvailableBytes != nil {
		facts.AvailableMemory = *memory.MemAvailableBytes
	}
	process, err := proc.Proc(apiServerPID)
	if err != nil {
		return facts
	}
	if status, err := process.NewStatus(); err == nil {
		facts.APIServerMemory = status.VmRSS
	}
	facts.EncryptionEdited = encryptionEdited(process)
	return facts
}

func encryptionEdited(process procfs.Proc) bool {
	words, _ := process.CmdLine()
	command := argv.Resolve(corev1.Container{Command: words})
	file := last(command.Values("encryption-provider-config"))
	if file == "" || last(command.Values("encryption-provider-config-automatic-reload")) == "true" {
		return false
	}
	base := "root"
	if !path.IsAbs(file) {
		base = "cwd"
	}
	// The change time also moves when an editor replaces a file that is mounted by itself.
	var stat unix.Stat_t
	if err := unix.Stat(fmt.Sprintf("/proc/%d/%s/%s", process.PID, base, file), &stat); err != nil {
		return true
	}
	started, err := startTime(process)
	return err != nil || time.Unix(stat.Ctim.Unix()).After(started)
}

// startTime may be up to a second late, but is never early. The kernel reports the boot time in whole seconds.
func startTime(process procfs.Proc) (time.Time, error) {
	stat, err := process.Stat()
	if err != nil {
		return time.Time{}, err
	}
	seconds, err := stat.StartTime()
	return time.UnixMilli(int64(seconds * 1000)).Add(time.Second), err
}

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}
