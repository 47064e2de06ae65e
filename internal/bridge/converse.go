package bridge

import (
	"context"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
)

// examiner decides whether a conversation has given what was asked of it.
type examiner interface {
	// examine looks at the turns so far, the last of which ran to its end. It returns nil
	// for both if all is well. Otherwise it says what is wrong, and how to ask again if that could help.
	examine(ctx context.Context, turns []agent.Turn) (repair *agent.Message, _ *fault.Error)
}

// converse is the repair loop. It sends a message, and then what is wrong with each
// answer, until one passes or the repairs or the time run out.
func (b *Bridge) converse(ctx context.Context, p *plan, spec agent.Spec, session agent.Session, message agent.Message, e examiner, o agent.Observer) (turns []agent.Turn, _ *fault.Error) {
	for timeLeft := spec.Timeout; ; {
		if err := b.guard(ctx, p, spec); err != nil {
			return turns, err
		}
		turn := session.Ask(ctx, message, timeLeft, o)
		turns, timeLeft = append(turns, turn), timeLeft-turn.Elapsed
		if turn.Err != nil && turn.Err.Code != fault.NoAnswer {
			return turns, turn.Err
		}
		repair, err := e.examine(ctx, turns)
		switch {
		// With no id, a repair could reach a new agent that has never seen the task.
		case repair == nil || len(turns) > b.config.MaxRepairs || turn.Conversation == "":
			return turns, err
		case timeLeft <= 0:
			return turns, fault.New(fault.Timeout, "the timeout of %s left no time for a repair: %s", spec.Timeout, err.Message)
		}
		message = *repair
	}
}

// observer shows a session's progress in its run.
type observer struct {
	run *run
	// inWorkspace turns a path that the agent saw into the one that the caller knows.
	inWorkspace func(path string) string
	began       func(conversation string)
}

func (o observer) Began(conversation string) { o.began(conversation) }

func (o observer) ToolStarted(call agent.ToolCall) {
	o.run.editTally(func(t *tally) { t.count(call) })
	o.run.setActivity(call.String())
}

func (o observer) ToolEnded(call agent.ToolCall) {
	o.run.editTally(func(t *tally) { t.note(call, o.inWorkspace) })
}
