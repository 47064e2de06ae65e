package agy

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"agy-bridge/internal/agent"
)

// history is what a process has shown in its earlier turns, or while it was idle.
type history struct {
	conversation string
	sawInit      bool
	sawSteps     bool
	// wasClean says that its last turn reported no error, so none can be left over.
	wasClean bool
}

// evidence is all that is known about one turn. It takes in only that turn's own events.
type evidence struct {
	history
	emit agent.Observer
	// wanted is the conversation that the turn must be in, if that is known.
	wanted string
	// opening says that this is a new conversation's first turn.
	opening bool
	// typed says that agy was given a schema.
	typed bool
	// readOnly says that agy was told to run no command and to write no file.
	readOnly bool

	// sent says that the message has been sent, and announced that a Sent event has said so.
	sent, announced bool
	// input is the index of this turn's user_input step, once it has come.
	input *int
	steps steps
	// acted says that a step which may not be harmless has come, in any turn, since the message was sent.
	acted bool
	// sawUnknownStep says that such a step was of a type that we do not know.
	sawUnknownStep bool
	// foreignText and foreignFinish say that another turn's steps may have tainted the result.
	foreignText, foreignFinish bool

	result    *result
	stderr    notices
	abandoned error // This is why we gave up on the turn.
	overran   bool  // The turn took its whole --print-timeout.
	exit      int   // This is agy's exit status, if it ended by itself.
	hung      bool  // We had to stop agy.
}

// The types of step that we know: those that change nothing, and those that show the model at work.
var (
	harmlessSteps = []string{"user_input", "system_message", "error_message", "checkpoint"}
	modelSteps    = []string{"agent_response", "tool", "subagent", "finish"}
)

func (e *evidence) add(next event) {
	if s := next.step; s != nil && !slices.Contains(harmlessSteps, s.Type) {
		e.acted = true
		e.sawUnknownStep = e.sawUnknownStep || !slices.Contains(modelSteps, s.Type)
	}
	known := cmp.Or(e.conversation, e.wanted)
	foreign := next.conversation != "" && known != "" && next.conversation != known
	switch {
	case next.init && !e.sawInit && !e.sawSteps:
		e.sawInit, e.conversation = true, next.conversation
	case next.step != nil && foreign && (e.conversation != "" || next.step.Type != "user_input"):
		e.ignore(next.step)
	case next.step != nil:
		e.addStep(next.step)
	case next.result != nil && foreign && e.conversation != "": // It is a subagent's, or a child's.
	case next.result != nil:
		e.addResult(next)
	}
}

func (e *evidence) ignore(s *step) {
	e.foreignText = e.foreignText || strings.TrimSpace(s.Text) != ""
	e.foreignFinish = e.foreignFinish || s.Type == "finish"
}

func (e *evidence) addStep(s *step) {
	e.sawSteps = true
	switch {
	case e.input != nil && s.Index < *e.input:
		e.ignore(s)
	// Only its end shows whether it is a reminder.
	case s.Type == "user_input" && e.input != nil && s.State == "ACTIVE":
	case s.Type == "user_input" && s.Duration != nil && e.steps.byIndex != nil:
		// This is agy reminding the model to call finish, and the same turn goes on.
		e.steps.addReminder(s)
	case s.Type == "user_input" && (e.input == nil || s.Index > *e.input):
		// An idle agy can run a scheduled job in silence, and show its steps only now.
		e.disownSteps()
		e.input, e.conversation = &s.Index, cmp.Or(e.conversation, s.ConversationID)
		e.steps = steps{emit: e.emit, ending: unfinished, latest: s.Index}
	default:
		// Steps before user_input are kept for now: after a crash they are all there is.
		e.steps.add(s)
		if e.steps.size > agent.MaxTurnBytes {
			e.abandon(agent.TooLarge("agy", "one turn", agent.MaxTurnBytes))
		}
	}
}

func (e *evidence) disownSteps() {
	e.foreignText = e.foreignText || strings.TrimSpace(e.steps.text()) != ""
	e.foreignFinish = e.foreignFinish || e.steps.finished || e.steps.workedAfterFinish
	e.steps = steps{}
}

func (e *evidence) addResult(next event) {
	r := next.result
	failed := r.Status != "SUCCESS" || r.FinishedReason != ""
	switch {
	case next.bare && (e.sawSteps || next.conversation == "" && e.conversation != ""): // A child printed it.
	case e.sawSteps && e.input == nil && (!failed || e.steps.byIndex != nil):
		// It ends a turn that nobody asked for. Ours is still to come.
		e.disownSteps()
		e.foreignFinish = e.foreignFinish || r.Structured != nil
	default:
		e.result, e.conversation = r, cmp.Or(e.conversation, r.ConversationID)
		e.acted = e.acted || e.response() != "" || e.opening && r.Usage.OutputTokens > 0 // A bare result has no steps.
	}
}

// abandon keeps the first reason for giving up.
func (e *evidence) abandon(reason error) {
	if e.abandoned == nil {
		e.abandoned = reason
	}
}

// stop takes in why no more events came, if there is a reason. The end of agy's output is
// none to give up for: its exit status and stderr will say what happened.
func (e *evidence) stop(err error) {
	if !errors.Is(err, io.EOF) {
		e.abandon(err)
	}
}

// announce tells of the message's conversation, once, as early as both are known. From then on it can be resumed.
func (e *evidence) announce() {
	if id := cmp.Or(e.wanted, e.conversation); e.sent && !e.announced && id != "" {
		e.announced = true
		e.emit(agent.Event{Kind: agent.Sent, Text: id})
	}
}

// isOver reports whether there is nothing more to wait for.
func (e *evidence) isOver() bool {
	return e.result != nil || e.abandoned != nil || e.wrongConversation()
}

// usage is this turn's. A result's figures cover the whole conversation, so they serve only for its first turn.
func (e *evidence) usage() (sum agent.Usage) {
	if e.opening && e.result != nil && e.result.Usage != (tokens{}) {
		return agent.Usage(e.result.Usage)
	}
	for _, s := range e.steps.byIndex {
		sum = sum.Plus(agent.Usage(s.usage))
	}
	return sum
}

// tools lists the turn's tool calls, with those that needed approval marked as refused.
func (e *evidence) tools() []agent.ToolCall {
	var denials []denial
	if e.result != nil {
		denials = e.result.Denied
	}
	if len(denials) == 0 && e.stderr.denied != "" {
		denials = []denial{{Action: e.stderr.denied}}
	}
	return e.steps.toolCalls(denials)
}
