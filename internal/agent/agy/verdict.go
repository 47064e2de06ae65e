package agy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

// judge is the one place that decides what became of a turn.
func (e *evidence) judge() agent.Turn {
	turn := agent.Turn{Tools: e.tools(), Usage: e.usage(), Conversation: cmp.Or(e.wanted, e.conversation),
		Warnings: slices.Clone(e.stderr.warnings)}
	turn.UnknownSteps = e.sawUnknownStep
	if fault.CodeOf(e.abandoned) == fault.OutputTooLarge {
		turn.Err = e.abandoned
		for _, delta := range e.steps.deltas {
			turn.Text += text.Clip(delta, max(agent.MaxOversizeText-len(turn.Text), 10))
			if len(turn.Text) >= agent.MaxOversizeText-10 {
				break
			}
		}
		return turn
	}
	turn.Reply = answer.Reply{Structured: e.structured(), Text: e.reply(), ExtraKeys: extraKeys}
	turn.Text = e.response()
	if turn.Text == "" { // After a timeout or a crash, the deltas are all there is.
		turn.Text = e.steps.text()
	}
	if e.result != nil {
		turn.NumTurns = e.result.NumTurns
	}
	turn.Err = e.failure(turn)
	switch {
	case turn.Err == nil:
		turn.Warnings = append(turn.Warnings, e.caveats(turn)...)
	case fault.CodeOf(turn.Err) == fault.ConversationNotFound:
		turn.Conversation, turn.NumTurns = "", 0
	}
	return turn
}

// failure returns why the turn does not count, or nil. Neither agy's exit status nor
// its "status" says: it reports SUCCESS on a timeout, and ERROR on some good turns.
func (e *evidence) failure(turn agent.Turn) error {
	hasAnswer := turn.Reply.Structured != nil || strings.TrimSpace(turn.Reply.Text) != ""
	switch breaches := e.breaches(turn.Tools); {
	case e.wrongConversation():
		return fault.New(fault.ConversationNotFound, "agy does not know the conversation %q, and began a new one",
			e.wanted)
	case breaches != nil:
		return fault.New(fault.NotAllowed, "agy broke the rules of a read-only call: %s", text.List(breaches)).
			WithHint("Ask the user to see what that changed, and run `agy-bridge doctor --live`.")
	case e.timedOut():
		return e.timeout()
	case e.abandoned != nil:
		return e.abandoned
	case e.interrupted():
		return fault.New(fault.Cancelled, "something else interrupted agy")
	case e.endedInError():
		return e.cause()
	case isFiltered(turn.Text) || isFiltered(turn.Reply.Text):
		return fault.New(fault.AgyFailed, "Google's filter blocked the request: %s", text.Line(turn.Text, 400)).
			WithHint("Reword the prompt in a new conversation. The same one is likely to be blocked again.")
	case !hasAnswer && e.result.Error != "" && agent.Refusals(turn.Tools) == nil:
		return e.cause()
	case !hasAnswer:
		return agent.NoAnswer("agy", turn.Tools, e.stderr.excerpt.String())
	default:
		return nil
	}
}

// timeout is the error of a turn whose time ran out.
func (e *evidence) timeout() error {
	// agy retries a spent quota until time runs out, and a longer timeout would not help. But
	// a turn that did some work and shows no error of its own may only repeat an earlier turn's.
	ownError := e.steps.sawError || e.stderr.agyError != nil && e.stderr.agyError.Reason != "print_timeout"
	if cause := e.cause(); fault.CodeOf(cause) == fault.QuotaExhausted && (e.opening || !e.acted || ownError) {
		return cause
	}
	if e.abandoned != nil {
		return e.abandoned
	}
	message := "agy reached its timeout with the turn still going"
	if e.resultError() != "" {
		message += ": " + e.resultError()
	}
	return fault.New(fault.Timeout, "%s", message)
}

// isFiltered looks only at the two ends of a text, which may be long.
func isFiltered(s string) bool { return filterNotice().MatchString(text.Clip(s, 6000)) }

// filterNotice matches the text that takes an answer's place when Google blocks a request.
// It must open the text or close it, since an answer may quote it.
var filterNotice = text.Pattern(`^\s*(` + blocked + `|The prompt could not be submitted\.)|` +
	blocked + advice + `\s*$`)

const (
	blocked = `This request was blocked by Gemini['’]s filters\.`
	// advice is the rest of the notice's line, and further lines that open as its sentences do.
	advice = `[^\n"\x60]*(\s+(They can|Please|You can)[^\n"\x60]*)*`
)

// breaches lists what a read-only agy did that its rules should have stopped.
func (e *evidence) breaches(tools []agent.ToolCall) (found []string) {
	if !e.readOnly {
		return nil
	}
	for _, call := range tools {
		wroteOutside := call.Kind == agent.Write && (call.Paths == nil || !isOwnFile(call.Paths[0]))
		if e.ran(call) && (call.Kind == agent.Command || wroteOutside) {
			found = append(found, text.Line(call.String(), 200))
		}
	}
	return found
}

// ran reports whether a tool call is known to have got past agy's rules.
func (e *evidence) ran(call agent.ToolCall) bool {
	switch {
	case call.ExitCode != nil:
		return true
	case e.result == nil: // A refused call can look done or open until the result lists it.
		return false
	case call.Outcome == agent.Unfinished: // If the model went on, it is running in the background.
		return e.steps.ending == answered
	default:
		return call.Outcome == agent.Succeeded
	}
}

// caveats are what the caller should know about a turn that counts.
func (e *evidence) caveats(turn agent.Turn) (caveats []string) {
	if e.result.Error != "" || e.result.Status != "SUCCESS" {
		caveats = append(caveats, "agy finished this turn, but also reported an earlier "+
			"error: "+text.Line(cmp.Or(e.resultError(), "it gave no text"), 300))
	}
	if warning := agent.UnfinishedWarning(turn.Tools); warning != "" {
		caveats = append(caveats, warning)
	} else if e.stderr.backgroundTasks && len(e.stderr.warnings) == 0 {
		caveats = append(caveats, "agy waited for a background task, which the answer may not cover")
	}
	for _, call := range turn.Tools {
		if misconfigured().MatchString(call.Problem) {
			caveats = append(caveats, "no command could run: "+text.Line(call.Problem, 300))
			break
		}
	}
	if e.steps.endedLate {
		caveats = append(caveats,
			"a background task ended after the answer was given, so the answer does not cover how that went")
	}
	return caveats
}

// isClean reports whether a turn can stand as judged, and its process take another.
// Otherwise stderr, which trails stdout, may yet say what happened, or agy may yet act by itself.
func (e *evidence) isClean(turn agent.Turn) bool {
	if turn.Err != nil || e.result.Status != "SUCCESS" || e.result.FinishedReason != "" || len(e.result.Denied) > 0 {
		return false
	}
	if e.overran || e.stderr.backgroundTasks || slices.ContainsFunc(turn.Tools, mayGoOn) {
		return false
	}
	endsInAnswer := e.steps.ending == answered || e.steps.ending == noSteps
	return endsInAnswer && (e.response() != "" || turn.Reply.Structured != nil)
}

// mayGoOn reports whether a tool call can make agy act after its turn.
func mayGoOn(call agent.ToolCall) bool {
	return call.Outcome == agent.Unfinished || call.Name == "schedule"
}

// refusedSchema reports whether the message can safely be sent again without the schema.
func (e *evidence) refusedSchema(turn agent.Turn) bool {
	if turn.Err == nil || e.acted || e.abandoned != nil || e.wrongConversation() || e.timedOut() || e.interrupted() {
		return false
	}
	return slices.ContainsFunc(e.errorTexts(), errorText.isAboutSchema)
}

func (e *evidence) wrongConversation() bool {
	return e.wanted != "" && (e.stderr.lostConversation || e.conversation != "" && e.conversation != e.wanted)
}

func (e *evidence) timedOut() bool {
	if e.abandoned != nil {
		return fault.CodeOf(e.abandoned) == fault.Timeout
	}
	switch {
	case e.stderr.timedOut:
		return true
	case e.stderr.agyError != nil && e.stderr.agyError.Reason == "print_timeout":
		return true
	case e.result != nil && e.result.FinishedReason == "print_timeout":
		return true
	}
	// agy does not always say so, but a turn that took all of its time and stops halfway was cut short.
	return e.overran && !e.endedInError() && (e.steps.ending == unfinished || e.steps.ending == inTool)
}

func (e *evidence) interrupted() bool {
	if e.result != nil && e.result.FinishedReason == "interrupted" {
		return true
	}
	said := cmp.Or(e.resultError(), e.stderr.complaint)
	duringStartUp := said == "context canceled" && !e.sawInit
	return e.endedInError() && (isInterrupt(said) || duringStartUp)
}

// isInterrupt reports whether an error is agy's word for a signal.
func isInterrupt(said string) bool {
	return said == "interrupted" || strings.HasPrefix(said, "stream input cancelled: context canceled")
}

func (e *evidence) endedInError() bool {
	if e.result == nil || e.stderr.agyError != nil || e.steps.ending == inError ||
		e.stderr.truncated && !e.steps.finished {
		return true
	}
	return (e.result.Status != "SUCCESS" || e.result.FinishedReason != "" || e.exit != 0) && !e.errorIsLeftOver()
}

// errorIsLeftOver is for agy's habit of repeating an error that it recovered from, or
// one from an earlier turn. It then says ERROR and may exit with 3, but the steps end well.
func (e *evidence) errorIsLeftOver() bool {
	// An interrupt can land between two steps, and then only the exit status shows it.
	if isInterrupt(e.resultError()) && (e.opening || e.hung) {
		return false
	}
	// Text that was cut off ends like any other. Only an answer after the error's own step shows a recovery.
	if strings.Contains(e.resultError(), tokenLimit) && (e.opening || e.wasClean) &&
		!e.steps.sawError && !e.steps.finished {
		return false
	}
	if e.result.FinishedReason != "" && e.result.FinishedReason != "error" || e.exit != 0 && e.exit != 3 {
		return false
	}
	return e.result.Status == "ERROR" && e.steps.ending == answered
}

// response is the result's text, unless that is blank or has another turn's text in it.
func (e *evidence) response() string {
	if e.result == nil || e.result.Response == nil || e.foreignText || strings.TrimSpace(*e.result.Response) == "" {
		return ""
	}
	return *e.result.Response
}

// reply is the text that follows the last tool call or reminder. The response joins that with the
// narration before it, in which "I expect the tests to pass" can look like an answer.
func (e *evidence) reply() string {
	t, response := &e.steps, e.response()
	if response != "" && len(t.calls) == 0 && t.cut == 0 && t.narration == 0 {
		return response
	}
	if len(t.deltas) == 0 && (t.respondedAfter || !t.respondedBefore) {
		return response
	}
	after := strings.Join(t.deltas[t.narration:], "")
	rest, hasNarration := strings.CutPrefix(response, strings.Join(t.deltas[:t.narration], ""))
	switch {
	case strings.TrimSpace(after) == "":
		return ""
	// Nothing shows that the text is whole.
	case response == "" && t.ending != answered && (!e.foreignText || !t.textIsClosed):
		return ""
	case hasNarration && response != "" && t.narration > 0:
		return rest
	default:
		return after
	}
}

// structured guards against agy's habit of repeating an earlier turn's structured
// output, valid and wrong, when this turn gave none.
func (e *evidence) structured() jsontext.Value {
	if !e.typed || e.result == nil || e.result.Structured.Kind() == 'n' {
		return nil
	}
	if e.steps.finished { // This turn called finish itself.
		return e.result.Structured
	}
	// Nothing else can have given it.
	if e.opening && !e.foreignFinish && !e.steps.workedAfterFinish && !e.steps.reminded {
		return e.result.Structured
	}
	return nil
}

func (e *evidence) resultError() string {
	if e.result == nil {
		return ""
	}
	return string(e.result.Error)
}
