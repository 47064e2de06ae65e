package agent

import "time"

// Event is one thing that happened in a run. Its progress, its result so far and its log
// are views of its events. Only the answers to items are kept apart, for their size.
type Event struct {
	Kind EventKind
	// Time is set when the run takes the event in.
	Time time.Time
	// Part numbers the conversation, from 1, in a run that has many. Otherwise it is 0.
	Part int

	// Text is the status, the warning, the message, or the conversation's id.
	Text string
	// Tool is set for the start and the end of a tool or a check.
	Tool ToolCall
	// Output is the head and tail of what that gave, at its end.
	Output string
	// Turn is set for Replied.
	Turn *Turn
}

// EventKind says what an event is about. The values appear in the log.
type EventKind string

// The kinds of event. A back end emits Sent, ToolStarted and ToolEnded.
const (
	// Status says what the run is doing, or waiting for.
	Status EventKind = "status"
	// Paused is the status of a job that waits for its agent to be available again.
	Paused EventKind = "pause"
	// Warning is something that the caller should know before acting on the result.
	Warning EventKind = "warning"
	// Asked and AskedAgain come before a turn: the first with a task, and the second with a repair.
	Asked      EventKind = "message"
	AskedAgain EventKind = "repair"
	// Sent says that the message is on its way to the agent, and in which conversation.
	Sent EventKind = "conversation"
	// ToolStarted and ToolEnded give a tool call as it stands at those moments.
	ToolStarted EventKind = "tool_started"
	ToolEnded   EventKind = "tool_ended"
	// CheckStarted and CheckEnded are for the bridge's own run of `check`, whose command is the Tool's target.
	CheckStarted EventKind = "check_started"
	CheckEnded   EventKind = "check_ended"
	// Replied ends a turn. Its tool calls are the last word, where earlier events differ.
	Replied EventKind = "reply"
)

// Event returns the event of m being asked.
func (m Message) Event() Event {
	if m.Repair {
		return Event{Kind: AskedAgain, Text: m.Join()}
	}
	return Event{Kind: Asked, Text: m.Join()}
}

// Observer hears of events as they happen. It must return soon, since the agent may be waiting.
type Observer func(Event)
