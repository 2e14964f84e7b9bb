package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"kubestep/cluster/drain"
	"kubestep/cmd/kubestep/report"
	"kubestep/internal/shell"
	"kubestep/upgrade"
	"kubestep/upgrade/model"
)

// A change is one command that plans, asks and runs.
type change struct {
	*app
	flags      *changeFlags
	session    *upgrade.Session
	progress   *report.Progress
	interrupts *interrupts
	notices    []string
}

// change carries out a request.
func (a *app) change(flags *changeFlags, req model.Request) (output, error) {
	c, err := a.openChange(flags, len(req.Files) > 0)
	if err != nil {
		return nil, err
	}
	defer c.close()
	plan, err := c.plan(req)
	if err != nil {
		return nil, err
	}
	return c.carryOut(plan)
}

func (a *app) openChange(flags *changeFlags, withFiles bool) (*change, error) {
	if err := flags.check(); err != nil {
		return nil, err
	}
	switch {
	case withFiles && flags.Offline:
		return nil, usageErrorf("--file is about the node's own files, so it cannot go with --offline")
	case withFiles && a.format == formatDiff:
		return nil, usageErrorf("-o diff is a patch for the manifests directory, so it cannot go with --file")
	case flags.DryRun:
	case a.format == formatDiff:
		return nil, usageErrorf("-o diff is for dry runs: add --dry-run")
	case !a.yes && !a.canAsk():
		return nil, usageErrorf("there is no terminal to ask on: pass --yes to go ahead, or --dry-run to see the plan")
	}
	c := &change{app: a, flags: flags, progress: report.NewProgress(a.stderr)}
	opts := flags.Options
	opts.NoRehearsal = !flags.rehearse
	opts.ManifestsDir, opts.StateDir, opts.Node, opts.Skip = a.manifestsDir, a.stateDir, a.node, a.skip
	opts.Command, opts.Who, opts.OnEvent = shell.Join(append([]string{"kubestep"}, a.args...)...), who(), c.onEvent
	if flags.detach && !flags.DryRun {
		opts.DryRun, opts.Pull, opts.Wait = true, true, false // the unit plans again, under the locks
	}
	var err error
	if c.session, err = upgrade.Open(opts, drain.Kubectl{}); err != nil {
		return nil, err
	}
	log := c.session.Log()
	if a.verbose {
		log = io.MultiWriter(log, c.progress)
	}
	logTo(log)
	slog.Debug("kubestep started", "version", describeBinary().Version,
		"dryRun", opts.DryRun, "timeout", opts.Timeout, "settle", opts.Settle, "skip", opts.Skip)
	c.interrupts = catchSignals(c.progress)
	return c, nil
}

func (c *change) close() {
	// Leaving at once still leaves time to let go of a lock, if the API answers.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	context.AfterFunc(c.interrupts.ctx, func() { time.AfterFunc(500*time.Millisecond, cancel) })
	c.session.Close(ctx)
	c.progress.Pause()
}

var errInterrupted = &exitError{code: exitInterrupted, err: errors.New("interrupted; nothing was changed")}

func (c *change) plan(req model.Request) (*upgrade.Plan, error) {
	plan, err := c.session.Plan(c.interrupts.ctx, req)
	c.progress.Pause()
	if c.interrupts.ctx.Err() != nil {
		return nil, errInterrupted
	}
	return plan, err
}

func (c *change) carryOut(plan *upgrade.Plan) (output, error) {
	out := newChangeOutput(plan)
	if plan.Locked && c.flags.detach && c.flags.Wait && !c.flags.DryRun && c.yes {
		out = &changeOutput{shown: true}
		return out, c.detach(out)
	}
	if c.format == formatDiff {
		c.stderr.Findings(plan.Findings)
	}
	switch {
	case plan.Refused():
		return out, refusal(plan)
	case c.format == formatDiff:
		return out, out.makePatches() // and none for a refused plan, which someone might pipe into patch
	case c.flags.DryRun, c.flags.detach && !plan.Changes():
		return out, nil
	}

	if out.shown = true; c.format == formatText {
		out.printPlan(c.stdout)
	} else if !c.yes {
		out.printPlan(c.stderr)
	}
	if plan.Changes() && !c.yes && !c.ask(c.interrupts.ctx, "Go ahead?", false) {
		if c.interrupts.ctx.Err() != nil {
			return out, errInterrupted
		}
		return out, &exitError{code: exitRefused, err: errors.New("not confirmed; nothing was changed")}
	}
	if c.flags.detach {
		return out, c.detach(out)
	}

	c.interrupts.running.Store(true)
	run, err := c.session.Run(c.interrupts.ctx, plan, c.interrupts.stop)
	if err != nil {
		return out, err
	}
	out.setRun(run)
	if run.Outcome == model.OutcomeDone || run.Outcome == model.OutcomeUndone {
		if out.FollowUps, err = c.session.FollowUps(c.interrupts.ctx); err != nil {
			c.onEvent(model.Event{Kind: model.Notice, Text: fmt.Sprintf("the next steps cannot be listed: %v", err)})
		}
	}
	out.Notices = c.notices
	return out, c.failureOf(run)
}

func (c *change) onEvent(event model.Event) {
	if event.Kind == model.Notice {
		c.notices = append(c.notices, event.Text)
	}
	c.progress.Show(event)
}

func refusal(plan *upgrade.Plan) error {
	if plan.Locked {
		return &exitError{code: exitLocked, err: errors.New(plan.Findings[len(plan.Findings)-1].Message)}
	}
	return &exitError{code: exitRefused, err: fmt.Errorf("refused: %w; nothing was changed", verdict(plan.Findings))}
}

func (c *change) failureOf(run *model.Record) error {
	if run.Error == "" {
		return nil
	}
	e := &exitError{code: exitNeedsPerson, err: errors.New(run.Error), hint: run.Hint}
	switch {
	case run.Outcome == model.OutcomeUndone:
		e.code = exitUndone
	case run.Outcome != model.OutcomeFailed && c.interrupts.stopped():
		e.code = exitInterrupted
	case run.Outcome == model.OutcomeRefused:
		e.code, e.err = exitRefused, fmt.Errorf("%s; nothing was changed", run.Error)
	}
	return e
}

// who names the person behind the command, as far as sudo and SSH tell.
func who() string {
	name := "uid " + strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	if sudoer := os.Getenv("SUDO_USER"); sudoer != "" {
		name = sudoer + " as " + name
	}
	if client, _, ok := strings.Cut(os.Getenv("SSH_CONNECTION"), " "); ok {
		name += " from " + client
	}
	return name
}
