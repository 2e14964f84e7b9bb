package isolation

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"kubestep/node/probe"
)

// A process is a program that has been started.
type process struct {
	*Program
	cmd     *exec.Cmd
	started time.Time
	log     tail
	exited  chan struct{}
}

func (p *Program) start() (*process, error) {
	started := &process{Program: p, started: time.Now(), exited: make(chan struct{})}
	var err error
	if started.cmd, err = p.command(context.Background(), p.Command); err != nil {
		return nil, err
	}
	started.cmd.Stdout, started.cmd.Stderr = &started.log, &started.log
	if err := started.cmd.Start(); err != nil {
		return nil, &Failure{Name: p.Name, Exited: true, Log: []string{"Error: " + err.Error()}}
	}
	go func() {
		_ = started.cmd.Wait() // ProcessState says how it ended
		close(started.exited)
	}()
	return started, nil
}

// command prepares to run something in the program's root directory, as its user.
func (p *Program) command(ctx context.Context, words []string) (*exec.Cmd, error) {
	env := slices.Clone(p.Image.Env)
	for name, value := range p.Env {
		env = append(env, name+"="+value)
	}
	cmd := exec.CommandContext(ctx, p.lookPath(words[0], env), words[1:]...)
	cmd.Args[0], cmd.Dir, cmd.Env = words[0], p.workingDir(), env
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Chroot: p.Image.Root, Credential: &syscall.Credential{Uid: p.UID, Gid: p.GID, Groups: p.Groups},
		AmbientCaps: []uintptr{unix.CAP_NET_BIND_SERVICE}, // which the API server's file has in its image
	}
	for _, name := range p.Image.LargeFiles {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	return cmd, nil
}

// lookPath is exec.LookPath within the program's root directory. It returns a name that it does not find as it is.
func (p *Program) lookPath(name string, env []string) string {
	for _, variable := range slices.Backward(env) {
		list, isPath := strings.CutPrefix(variable, "PATH=")
		if !isPath || strings.Contains(name, "/") {
			continue
		}
		for _, dir := range filepath.SplitList(list) {
			inRoot, _ := p.inRoot(dir)
			if _, err := os.Lstat(filepath.Join(inRoot, name)); err == nil {
				return path.Join(dir, name)
			}
		}
	}
	return name
}

// probe runs the container's own probes.
func (p *process) probe(ctx context.Context, nodeIP string) error {
	return probe.Target{
		Spec: p.Container, PodIP: nodeIP, Dial: (&net.Dialer{}).DialContext,
		Exec: func(ctx context.Context, words []string, timeout time.Duration) error {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			cmd, err := p.command(ctx, words)
			if err != nil {
				return err
			}
			return cmd.Run()
		},
	}.Run(ctx)
}

func (p *process) failure(reason string) *Failure {
	return &Failure{Name: p.Name, Reason: reason, Log: p.log.lines()}
}

// checkRunning returns an error if the process has ended.
func (p *process) checkRunning() error {
	select {
	case <-p.exited:
	default:
		return nil
	}
	if p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL {
		return fmt.Errorf("%s was killed, probably because memory ran out", p.Component)
	}
	failure := p.failure("it ended with " + p.cmd.ProcessState.String())
	failure.Exited = true
	return failure
}

func (p *process) proc() (procfs.Proc, error) {
	proc, err := procfs.NewFS(procDir)
	if err != nil {
		return procfs.Proc{}, err
	}
	return proc.Proc(p.cmd.Process.Pid)
}

// work returns how long the process has used a processor, or has waited for one or for its program to be read from disk.
func (p *process) work() (total time.Duration) {
	const diskRead = 10 * time.Millisecond
	proc, err := p.proc()
	stat, statErr := proc.Stat()
	if errors.Join(err, statErr) != nil {
		return 0 // it has ended, which checkRunning reports
	}
	total = time.Duration(stat.CPUTime()*float64(time.Second)) + time.Duration(stat.MajFlt)*diskRead
	all, _ := procfs.NewFS(procDir)
	threads, _ := all.AllThreads(proc.PID)
	for _, thread := range threads {
		times, _ := thread.Schedstat() // a thread may have ended
		total += time.Duration(times.WaitingNanoseconds)
	}
	return total
}

// checkMemory fails a process that already takes more than its container's limit.
func (p *process) checkMemory() error {
	limit := p.Container.Resources.Limits.Memory()
	proc, err := p.proc()
	if err != nil || limit.IsZero() {
		return nil
	}
	if status, _ := proc.NewStatus(); int64(status.RssAnon) > limit.Value() {
		return p.failure(fmt.Sprintf("it takes %d MiB of memory, which is over its limit of %s", status.RssAnon>>20, limit))
	}
	return nil
}
