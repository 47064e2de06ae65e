package agy

import (
	"cmp"
	"strings"

	"agy-bridge/internal/agent"
)

// ending is the last step that bears on how a turn ended.
type ending int

const (
	noSteps    ending = iota
	unfinished        // The prompt is not answered yet, or a response is open or only calls tools.
	inTool
	inError
	answered // A response with text is done, or a finish step is.
)

// steps is what one turn's steps have shown.
type steps struct {
	// emit is nil until the steps are known to be this turn's.
	emit agent.Observer

	byIndex map[int]*stepState
	calls   []*stepState
	size    int

	ending ending
	latest int // This is the index of the step that set the ending.

	// deltas is the text in pieces, of which deltas[:narration] came before the cut.
	deltas    []string
	narration int
	// cut is the index of the last tool call or reminder.
	cut int
	// textIsClosed says that the last step with text is done.
	textIsClosed bool
	// These say whether a response step came before the cut, and whether one came after it.
	respondedBefore, respondedAfter bool

	sawError, finished, reminded bool
	// halted says that a refusal has cancelled the other tool calls of the model's last response.
	halted bool
	// workedAfterFinish says that a tool ran after the finish step, whose answer was then only a forecast.
	workedAfterFinish bool
	// endedLate says that a tool's outcome came only after the answer.
	endedLate bool
}

// stepState is what a step's updates have said so far.
type stepState struct {
	usage  tokens
	spoke  bool
	call   agent.ToolCall
	ended  bool
	silent bool // The tool was done with no output.
	// neededApproval says that the step itself shows the refusal that the result lists.
	neededApproval bool
	// afterRefusal says that an earlier call of the same response needed approval.
	afterRefusal bool
}

func (t *steps) add(s *step) {
	if t.byIndex == nil {
		t.byIndex = map[int]*stepState{}
	}
	state := t.byIndex[s.Index]
	if state == nil {
		state = &stepState{}
		t.byIndex[s.Index], t.size = state, t.size+state.call.Size()
	}
	if s.Usage != nil { // A later figure for a step replaces an earlier one.
		state.usage = *s.Usage
	}
	switch name := cmp.Or(state.call.Name, s.ToolName, s.Tool.Name); {
	case s.Type == "error_message":
		t.ending, t.latest, t.sawError = inError, max(t.latest, s.Index), true
	case s.Type == "agent_response":
		t.addText(s, state)
	case s.Type == "finish" && s.State == "DONE":
		t.finished, t.workedAfterFinish, t.endedLate = true, false, false
		t.end(s, answered)
	case s.Type == "finish" || s.Type == "tool" && name == "finish": // This is the answer, and not work.
		if s.State == "ERROR" { // The model meant to replace whatever it had offered before.
			t.finished, t.workedAfterFinish, t.narration = false, t.finished || t.workedAfterFinish, len(t.deltas)
		}
		t.end(s, inTool)
	case s.Type == "tool" || s.Type == "subagent":
		t.addTool(s, state)
	}
}

// end notes how the turn would end if s were its last step. A late update of an earlier step changes nothing.
func (t *steps) end(s *step, how ending) {
	if s.Index >= t.latest {
		t.ending, t.latest = how, s.Index
	}
}

// addReminder takes in agy's reminder to call finish. As at a tool call, what was said before it is no answer.
func (t *steps) addReminder(s *step) {
	if s.Index > t.cut {
		t.reminded = true
		t.cutAt(s)
		t.end(s, unfinished)
	}
}

// cutAt makes narration of all the text before s.
func (t *steps) cutAt(s *step) {
	t.narration, t.cut = len(t.deltas), s.Index
	t.respondedBefore, t.respondedAfter = t.respondedBefore || t.respondedAfter, false
}

func (t *steps) addText(s *step, state *stepState) {
	isNarration := s.Index < t.cut
	t.halted = t.halted && isNarration
	if s.Text != "" {
		if isNarration && t.narration == len(t.deltas) {
			t.narration++
		}
		t.deltas, t.size = append(t.deltas, s.Text), t.size+len(s.Text)
	}
	t.respondedAfter = t.respondedAfter || !isNarration
	t.endedLate = t.endedLate && strings.TrimSpace(s.Text) == ""
	state.spoke = state.spoke || strings.TrimSpace(s.Text) != ""
	if state.spoke {
		t.textIsClosed = s.State == "DONE"
	}
	switch {
	case s.State == "ERROR":
		t.end(s, inError)
	case s.State == "DONE" && (state.spoke || t.finished):
		t.end(s, answered)
	default:
		t.end(s, unfinished)
	}
}

func (t *steps) addTool(s *step, state *stepState) {
	isNew := state.call.Name == ""
	t.size -= state.call.Size()
	state.describe(s)
	if isNew {
		t.calls = append(t.calls, state)
		t.cutAt(s)
		if !t.finished { // After a finish, a step that never runs changes nothing.
			t.end(s, inTool)
		}
	}
	wasEnded := state.ended
	state.conclude(s, t.ending == answered)
	if isNew {
		state.afterRefusal = t.halted
		if t.emit != nil { // The call has its outcome already if this first update is also its last.
			t.emit(agent.Event{Kind: agent.ToolStarted, Tool: state.call})
		}
	}
	t.halted = t.halted || state.neededApproval
	t.size += state.call.Size()
	if !state.ended || wasEnded {
		return
	}
	if state.call.Outcome != agent.Unfinished && t.finished && s.Index >= t.latest {
		t.finished, t.workedAfterFinish = false, true
		t.end(s, inTool)
	}
	t.endedLate = t.ending == answered && state.call.Outcome != agent.Unfinished
	if t.emit != nil {
		t.emit(agent.Event{Kind: agent.ToolEnded, Tool: state.call, Output: s.Tool.Output.excerpt})
	}
}

func (t *steps) text() string { return strings.Join(t.deltas, "") }
