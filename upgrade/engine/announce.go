package engine

import (
	"fmt"
	"log/slog"
	"time"

	"kubestep/manifest/mask"
	"kubestep/node/systemd"
	"kubestep/upgrade/model"
)

// announce says that work on a step, or on its undo, begins or begins again.
func (e *engine) announce(state *model.StepState) {
	if state.Started.IsZero() {
		state.Started = time.Now()
	}
	if state.Undoing() {
		e.Progress.Send(model.Event{Kind: model.UndoBegan, Step: state.Step})
		e.logStep(state, systemd.Warning, "undoing")
	} else {
		e.Progress.Send(model.Event{Kind: model.StepBegan, Step: state.Step})
		e.logStep(state, systemd.Notice, "began")
	}
}

func (e *engine) announceEnd(state *model.StepState) {
	e.Progress.Send(model.Event{Kind: model.StepEnded, Step: state.Step})
	priority := systemd.Notice
	if state.Result != model.Done {
		priority = systemd.Error
	}
	e.logStep(state, priority, string(state.Result))
}

// logStep writes to the journal and to the debug log. The latter gets no error text, which can quote a manifest.
func (e *engine) logStep(state *model.StepState, priority systemd.Priority, status string) {
	slog.Debug("step "+status, "action", state.Action, "component", state.Component, "from", state.From, "to", state.To)
	fields := e.variables(state)
	fields["KUBESTEP_ERROR"] = state.Error
	_ = e.Journal(priority, fmt.Sprintf("run %s: %s %s: %s", e.record.ID, state.Action, state.Component, status), fields)
}

func (e *engine) logRun(status string) {
	slog.Debug("run "+status, "run", e.record.ID, "kind", e.record.Kind)
	fields := e.variables(nil)
	fields["KUBESTEP_COMMAND"], fields["KUBESTEP_ERROR"] = mask.Masker{}.Text(e.record.Command), e.record.Error
	_ = e.Journal(systemd.Notice, fmt.Sprintf("run %s by %s: %s", e.record.ID, e.Options.Who, status), fields)
}

// variables describe the run, and a step of it, to the journal and to hooks.
func (e *engine) variables(state *model.StepState) systemd.Fields {
	fields := systemd.Fields{"KUBESTEP_RUN": e.record.ID, "KUBESTEP_NODE": e.NodeName, "KUBESTEP_WHO": e.Options.Who}
	if state != nil {
		fields["KUBESTEP_COMPONENT"], fields["KUBESTEP_ACTION"] = string(state.Component), string(state.Action)
		fields["KUBESTEP_FILE"], fields["KUBESTEP_FROM"], fields["KUBESTEP_TO"] = state.File, state.From, state.To
		fields["KUBESTEP_RESULT"] = string(state.Result)
	}
	return fields
}
