// Package task has an agent work until its work meets some conditions.
//
// Runner.Run is the repair loop for one conversation, and Map runs many at once. The
// package knows nothing of disks, locks or results: it is given sessions, and emits events.
package task

import (
	"context"
	"errors"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
)

// A Task is a message, and the conditions that the agent's work must meet.
type Task struct {
	Spec agent.Spec
	// Lead are messages that go first, with input that Message has no room for. They need no answer.
	Lead    []agent.Message
	Message agent.Message
	// Conditions are tried in order after each turn. All must hold after the same one.
	Conditions []Condition
	// Prepare, which may be nil, runs while the agent starts up. If it fails, nothing is sent.
	Prepare func(context.Context) error
	// SingleUse says that the session could not serve a follow-up, and so must not be kept.
	SingleUse bool
}

// A Condition returns nil to accept the turns so far, a *Repair to ask again, or another
// error to fail the task. The last turn ran to its end, but may have given no answer.
type Condition func(context.Context, []agent.Turn) error

// A Repair is the error of a condition that a further turn could meet.
type Repair struct {
	// Message tells the agent what is wrong.
	Message agent.Message
	// Err is the task's error if no further turn can be taken.
	Err error
}

func (r *Repair) Error() string { return r.Err.Error() }

// A Runner runs tasks. Its functions are called from several goroutines under Map.
type Runner struct {
	// Open returns a session, which the runner closes unless Keep takes it over.
	Open func(context.Context, agent.Spec) (agent.Session, error)
	// Keep is offered the session of a task that has succeeded, with the spec of a follow-up.
	Keep func(agent.Session, agent.Spec) (kept bool)
	// Guard says why the agent may not be started, or sent a message. It runs before
	// each, because another run or an earlier turn can change the workspace.
	Guard func(context.Context, agent.Spec) error
	// Slot waits until one more part of a Map may run. Only Map uses it.
	Slot func(context.Context) (release func(), err error)

	Emit       agent.Observer
	MaxRepairs int
}

// Run carries out a task. It returns the turns that were taken, on an error too. By then
// the agent is gone or idle, so what it changed can be read.
func (r *Runner) Run(ctx context.Context, t Task) (turns []agent.Turn, err error) {
	if err := r.mayProceed(ctx, t.Spec); err != nil {
		return nil, err
	}
	session, err := r.Open(ctx, t.Spec)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil || !r.keep(t, session, turns) {
			session.Close(ctx)
		}
	}()
	defer fault.Recover(&err)
	if t.Prepare != nil {
		if err := t.Prepare(ctx); err != nil {
			return nil, err
		}
	}

	timeLeft := t.Spec.Timeout
	take := func(message agent.Message, isLead bool) agent.Turn {
		r.Emit(message.Event())
		turn := session.Ask(ctx, message, timeLeft, r.Emit)
		turn.IsLead, timeLeft = isLead, timeLeft-turn.Elapsed
		r.Emit(agent.Event{Kind: agent.Replied, Turn: &turn})
		r.warnOf(t, turn)
		return turn
	}
	for _, message := range t.Lead {
		if err := r.mayProceed(ctx, t.Spec); err != nil {
			return nil, err
		}
		turn := take(message, true)
		t.SingleUse = t.SingleUse || agent.Refusals(turn.Tools) != nil // The reason is in keep.
		switch {
		case turn.Err != nil && fault.CodeOf(turn.Err) != fault.NoAnswer:
			return nil, turn.Err
		case turn.Conversation == "": // The next message could reach a new agent that lacks this one.
			return nil, fault.New(fault.AgyFailed, "the agent did not name the conversation that has its input")
		case turn.Compacted:
			return nil, fault.New(fault.AgyFailed, "the agent shortened its history, and so dropped part of its input")
		case timeLeft <= 0:
			return nil, fault.New(fault.Timeout, "the timeout of %s ran out while the input was sent", t.Spec.Timeout)
		}
	}

	for message := t.Message; ; {
		if err := r.mayProceed(ctx, t.Spec); err != nil {
			return turns, err
		}
		turn := take(message, false)
		turns = append(turns, turn)

		err := judge(ctx, t.Conditions, turns)
		repair, canRepair := errors.AsType[*Repair](err)
		if !canRepair {
			return turns, err
		}
		// With no id, a repair could reach a new agent that has never seen the task.
		if len(turns) > r.MaxRepairs || turn.Conversation == "" {
			return turns, repair.Err
		}
		if timeLeft <= 0 {
			return turns, fault.New(fault.Timeout, "the timeout of %s left no time for a repair: %s",
				t.Spec.Timeout, fault.From(repair.Err).Message)
		}
		message = repair.Message
		message.Repair = true
	}
}

// keep offers a session for a follow-up, and reports whether it was taken.
func (r *Runner) keep(t Task, session agent.Session, turns []agent.Turn) bool {
	// Whether a refusal carries over to a process's next turn is unknown.
	if t.SingleUse || agent.Refusals(agent.Tools(turns)) != nil {
		return false
	}
	t.Spec.Conversation = turns[len(turns)-1].Conversation
	return r.Keep(session, t.Spec)
}

func (r *Runner) warnOf(t Task, turn agent.Turn) {
	warnings := turn.Warnings
	if turn.Compacted && t.Message.HasInput {
		warnings = append(warnings,
			"the agent shortened its history, so it may have answered without part of the input")
	}
	for _, warning := range warnings {
		r.Emit(agent.Event{Kind: agent.Warning, Text: warning})
	}
}

func (r *Runner) mayProceed(ctx context.Context, spec agent.Spec) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.Guard(ctx, spec)
}

// judge returns the first objection to the turns so far, or nil.
func judge(ctx context.Context, conditions []Condition, turns []agent.Turn) error {
	last := turns[len(turns)-1]
	// A turn that only lacks an answer has run to its end, so a condition may ask for one.
	if last.Err != nil && fault.CodeOf(last.Err) != fault.NoAnswer {
		return last.Err
	}
	for _, condition := range conditions {
		if err := condition(ctx, turns); err != nil {
			return err
		}
	}
	return last.Err // No condition asked for the missing answer, so the turn's own error stands.
}
