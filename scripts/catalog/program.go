//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"kubestep/manifest"
)

// A program is one binary under examination.
type program struct {
	component manifest.Component
	path      string
	scratch   string // its working directory, and the only place it writes to
	version   manifest.Version
	help      string
	memory    *memory
}

var versionInOutput = regexp.MustCompile(`\d+\.\d+\.\d+`)

func open(component manifest.Component, path, scratch string) (*program, error) {
	p := &program{component: component, path: path, scratch: scratch}
	output, err := p.run("--version")
	if err != nil {
		return nil, err
	}
	if p.version, err = manifest.ParseVersion(versionInOutput.FindString(output)); err != nil {
		return nil, fmt.Errorf("%s --version: %w", path, err)
	}
	if p.help, err = p.run("--help"); err != nil {
		return nil, err
	}
	p.memory, err = snapshot(path)
	return p, err
}

// run returns all that the program prints. Most runs are meant to be refused,
// so its exit status is no error; a run that does not end is.
func (p *program) run(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.path, args...)
	cmd.Dir, cmd.Env = p.scratch, []string{}
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); ctx.Err() != nil || (err != nil && !exited) {
		return "", fmt.Errorf("%s %.200s: %w\n%s", p.path, strings.Join(args, " "), errors.Join(err, ctx.Err()), tail(string(output)))
	}
	return string(output), nil
}

// sift returns the candidates that the program accepts. It offers them all,
// takes out those that the first group of complaint names, and tries again,
// because most checks stop at the first fault.
func (p *program) sift(candidates []string, complaint *regexp.Regexp, args func([]string) []string) (accepted []string, lastOutput string, err error) {
	accepted = slices.Clone(candidates)
	for {
		output, err := p.run(args(accepted)...)
		if err != nil {
			return nil, "", err
		}
		var refused []string
		for _, match := range complaint.FindAllStringSubmatch(output, -1) {
			refused = append(refused, strings.Split(match[1], ",")...)
		}
		if len(refused) == 0 {
			return accepted, output, nil
		}
		before := len(accepted)
		accepted = slices.DeleteFunc(accepted, func(name string) bool { return slices.Contains(refused, name) })
		if len(accepted) == before {
			return nil, "", fmt.Errorf("refuses %q, which was not offered", refused)
		}
	}
}

// tail is the end of a program's output, where the reason for its exit is.
func tail(output string) string { return output[max(0, len(output)-1000):] }
