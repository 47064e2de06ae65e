package agy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

// maxOversizeText is how much is kept of an answer that was too large.
const maxOversizeText = 64 << 10

// Turn is the verdict on one message and what came of it.
type Turn struct {
	// Err is nil only if the turn ran to its end.
	Err *fault.Error
	// NotRun is set with Err when the model is known to have done nothing.
	NotRun NotRun

	// Text is the answer, or as much of it as there was.
	Text string
	// Structured is agy's structured output, if that is this turn's own.
	Structured jsontext.Value

	Conversation string
	NumTurns     int
	Warnings     []string
}

// NotRun is a reason why a message can safely be sent again.
type NotRun int

// The reasons.
const (
	_ NotRun = iota
	// Undelivered means that a process which had answered before ended without reading the message.
	Undelivered
	// SettingsRefused means that this agy has no --settings flag.
	SettingsRefused
	// SchemaRefused means that agy or its backend would not take the schema.
	SchemaRefused
)

// judge is the one place that decides what became of a turn.
func (r *record) judge() Turn {
	turn := Turn{
		Err:          r.failure(),
		Text:         r.text(),
		Structured:   r.structured(),
		Conversation: cmp.Or(r.wanted, r.conversation),
		Warnings:     slices.Clone(r.stderr.warnings),
	}
	if r.result != nil {
		turn.NumTurns = r.result.NumTurns
	}
	switch {
	case turn.Err == nil:
		turn.Warnings = append(turn.Warnings, r.caveats()...)
	case turn.Err.Code == fault.ConversationNotFound:
		turn.Conversation, turn.NumTurns = "", 0
	case turn.Err.Code == fault.OutputTooLarge:
		turn.Text = text.Clip(turn.Text, maxOversizeText)
	case r.abandoned == nil && !r.acted && !r.timedOut() && !r.interrupted():
		turn.NotRun = refusal(r.said())
	}
	return turn
}

// caveats are what the caller should know about a turn that counts.
func (r *record) caveats() (caveats []string) {
	if r.result.Error != "" {
		caveats = append(caveats, "agy finished this turn, but also reported an earlier error: "+text.Line(string(r.result.Error), 300))
	}
	if r.onlyNarrated() {
		caveats = append(caveats, "agy said nothing after its last tool call, so response does not cover how that went")
	}
	return caveats
}

// failure returns why the turn does not count, or nil. Neither agy's exit status nor
// its "status" says: it reports SUCCESS on a timeout, and ERROR on some good turns.
func (r *record) failure() *fault.Error {
	switch {
	case r.misplaced():
		return fault.New(fault.ConversationNotFound, "agy does not know the conversation %q, and began a new one", r.wanted)
	case r.timedOut():
		// agy retries a spent quota until time runs out, and a longer timeout would not help.
		if cause := r.cause(); cause.Code == fault.QuotaExhausted {
			return cause
		}
		return cmp.Or(r.abandoned, fault.New(fault.Timeout, "%s", strings.TrimSuffix("agy reached its timeout with the turn still going: "+r.lastError(), ": ")))
	case r.abandoned != nil:
		return r.abandoned
	case r.interrupted():
		return fault.New(fault.Cancelled, "something else interrupted agy")
	case r.broke():
		return r.cause()
	case len(r.work.Denied) > 0 && (!r.work.toolSucceeded || !r.hasAnswer() || r.onlyNarrated()):
		return fault.New(fault.PermissionDenied, "agy could not do the task, because it was refused: %s", strings.Join(r.work.Denied, ", "))
	case !r.hasAnswer() && r.result.Error != "":
		return r.cause()
	case !r.hasAnswer():
		return fault.New(fault.NoAnswer, "%s", strings.TrimSpace("agy ended the turn without an answer. "+r.stderr.tail))
	default:
		return nil
	}
}

// clean reports whether the turn can be judged now. Otherwise stderr, which trails
// stdout, may yet say what happened, so the process must be heard out first.
func (r *record) clean() bool {
	return r.failure() == nil && r.result.Status == "SUCCESS" && len(r.result.Denied) == 0 && !r.overran && !r.stderr.backgroundTasks &&
		(r.ending == answered || r.ending == noSteps) && (r.response() != "" || r.structured() != nil)
}

func (r *record) misplaced() bool {
	return r.wanted != "" && (r.stderr.lostConversation || r.conversation != "" && r.conversation != r.wanted)
}

func (r *record) timedOut() bool {
	if r.abandoned != nil {
		return r.abandoned.Code == fault.Timeout
	}
	return r.stderr.timedOut ||
		r.stderr.agyError != nil && r.stderr.agyError.Reason == "print_timeout" ||
		r.result != nil && r.result.FinishedReason == "print_timeout" ||
		r.overran && !r.broke() && (r.ending == unfinished || r.ending == inTool)
}

func (r *record) interrupted() bool {
	said := cmp.Or(r.lastError(), r.stderr.complaint)
	return r.result != nil && r.result.FinishedReason == "interrupted" ||
		r.broke() && (said == "interrupted" || said == "context canceled" && !r.initialised)
}

func (r *record) broke() bool {
	if r.result == nil || r.exit != 0 || r.stderr.agyError != nil || r.result.FinishedReason != "" || r.ending == inError {
		return true
	}
	return r.result.Status != "SUCCESS" && !r.errorIsLeftOver()
}

// errorIsLeftOver is for agy's habit of repeating an earlier turn's or attempt's error.
func (r *record) errorIsLeftOver() bool {
	// An interrupt can land between two steps, and then only the exit status shows it.
	mayBeInterrupted := r.result.Error == "interrupted" && (r.opening || r.hung)
	return r.result.Status == "ERROR" && r.ending == answered && !r.stderr.truncated && !mayBeInterrupted
}

// onlyNarrated is true when the text is just what the model said before its last tool call.
func (r *record) onlyNarrated() bool {
	return r.silentSinceTool && r.deltas.Len() > 0 && r.structured() == nil
}

func (r *record) hasAnswer() bool {
	return r.response() != "" || r.structured() != nil || r.ending == answered && strings.TrimSpace(r.deltas.String()) != ""
}

// response is the result's text, unless that is blank.
func (r *record) response() string {
	if r.result == nil || r.result.Response == nil || strings.TrimSpace(*r.result.Response) == "" {
		return ""
	}
	return *r.result.Response
}

// text falls back on the deltas, which are all there is after a timeout or a crash.
func (r *record) text() string { return cmp.Or(r.response(), r.deltas.String()) }

// structured guards against agy's habit of repeating the previous turn's structured
// output, valid and wrong, when this turn gave none.
func (r *record) structured() jsontext.Value {
	if !r.typed || r.result == nil || r.result.Structured.Kind() == 'n' || !r.finished && !r.opening {
		return nil
	}
	return r.result.Structured
}

func (r *record) lastError() string {
	if r.result == nil {
		return ""
	}
	return string(r.result.Error)
}
