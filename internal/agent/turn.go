package agent

import (
	"slices"
	"strings"
	"time"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

// Turn is what came of one message.
type Turn struct {
	// Err is nil only if the turn ran to its end and gave an answer.
	Err error
	// Text is all that the agent said, or as much as there was of it.
	Text string
	// Reply is the part that can be the answer.
	Reply answer.Reply

	Tools    []ToolCall
	Usage    Usage
	Warnings []string
	// Compacted says that the agent shortened its history, which drops some of what it was sent.
	Compacted bool
	// UnknownSteps says that the agent took steps that we did not see or do not know, which may have changed anything.
	UnknownSteps bool

	// IsLead says that its message only brought input for a later one, and so was no attempt at the task.
	IsLead bool

	Conversation string
	// NumTurns counts the conversation's turns. It is 0 if the agent does not say.
	NumTurns int
	// Elapsed is the time that counts against the timeout.
	Elapsed time.Duration
}

// ToolCall is one use of a tool.
type ToolCall struct {
	// Name is the agent's own name for the tool.
	Name string
	Kind Kind
	// Target is a path, a command line or a query.
	Target string
	// Paths are the files that the call reads or writes, as far as the agent says.
	Paths   []string
	Outcome Outcome
	// ExitCode is a command's, if the agent gives it.
	ExitCode *int
	// Problem is why the call Failed, or the action that was Refused.
	Problem string
}

// Kind says what a tool does.
type Kind int

// The kinds. Any tool that we do not know is Other, and may have changed anything.
const (
	Other Kind = iota
	Read
	Write
	Command
	WebSearch
)

// Outcome says how a tool call ended.
type Outcome int

// The outcomes. A command that ran has Succeeded, whatever its exit code. Unfinished
// is neither a success nor a failure.
const (
	Unfinished Outcome = iota
	Succeeded
	Failed
	Refused
)

func (o Outcome) String() string {
	return [...]string{Unfinished: "unfinished", Succeeded: "done", Failed: "failed", Refused: "refused"}[o]
}

// Limits on what one turn may hold.
const (
	// MaxLineBytes allows for an agent that prints the largest answer three times on one line.
	MaxLineBytes = 3 * answer.MaxAnswerBytes
	// MaxTurnBytes is for its text and its tool calls together.
	MaxTurnBytes = 2*answer.MaxAnswerBytes + 1<<20
	// MaxDetailBytes is for a tool's target, error or output.
	MaxDetailBytes = 4000
	// MaxOversizeText is how much is kept of a text that was too large.
	MaxOversizeText = 64 << 10
)

// DidNotWork reports whether the call failed or was refused.
func (c ToolCall) DidNotWork() bool { return c.Outcome == Failed || c.Outcome == Refused }

// MayChangeFiles reports whether the call is anything but a read or a web search.
func (c ToolCall) MayChangeFiles() bool { return c.Kind != Read && c.Kind != WebSearch }

// MayHaveStartedProcess reports whether the turn ran a command, or anything that we do not know.
func (t Turn) MayHaveStartedProcess() bool {
	return t.UnknownSteps || slices.ContainsFunc(t.Tools, func(c ToolCall) bool {
		return c.Kind == Command || c.Kind == Other
	})
}

// Tools lists the tool calls of turns, in order.
func Tools(turns []Turn) (tools []ToolCall) {
	for _, turn := range turns {
		tools = append(tools, turn.Tools...)
	}
	return tools
}

// Written lists the paths that file tools wrote, in order, with any repeats.
func Written(tools []ToolCall) (paths []string) {
	for _, call := range tools {
		if call.Kind == Write && call.Outcome == Succeeded {
			paths = append(paths, call.Paths...)
		}
	}
	return paths
}

// Size is about how much memory the call takes.
func (c ToolCall) Size() int { return 200 + 2*len(c.Target) + len(c.Problem) }

// TooLarge is the error for an agent that has passed one of those limits.
func TooLarge(agent, what string, limit int) error {
	return fault.New(fault.OutputTooLarge, "%s wrote over %d MiB in %s", agent, limit>>20, what)
}

// NoAnswer is the error for a turn that ran to its end and said nothing after its last tool call.
func NoAnswer(agent string, tools []ToolCall, detail string) error {
	if refused := Refusals(tools); refused != nil {
		return fault.New(fault.PermissionDenied, "%s gave no answer after it was refused: %s",
			agent, text.List(refused))
	}
	if len(tools) > 0 {
		return fault.New(fault.NoAnswer, "%s",
			strings.TrimSpace(agent+" said nothing after its last tool call. "+detail))
	}
	return fault.New(fault.NoAnswer, "%s", strings.TrimSpace(agent+" ended the turn without an answer. "+detail))
}

// MaxRefusals bounds the list that Refusals returns.
const MaxRefusals = 50

// Refusals lists the actions that were refused, each once.
func Refusals(tools []ToolCall) (actions []string) {
	for _, call := range tools {
		action := text.Clip(call.Problem, 300)
		if call.Outcome == Refused && len(actions) < MaxRefusals && !slices.Contains(actions, action) {
			actions = append(actions, action)
		}
	}
	return actions
}

// UnfinishedWarning names the tool calls that a finished turn left open, or is empty.
func UnfinishedWarning(tools []ToolCall) string {
	var open []string
	for _, call := range tools {
		if call.Outcome == Unfinished {
			open = append(open, text.Line(call.String(), 200))
		}
	}
	if open == nil {
		return ""
	}
	return "a background task had not finished when the answer was given, and was stopped: " + text.List(open)
}

func (c ToolCall) String() string { return strings.TrimSuffix(c.Name+": "+c.Target, ": ") }

// Usage counts tokens. The total is input plus output; thinking is part of output.
type Usage struct {
	InputTokens     int64 `json:"inputTokens"`
	OutputTokens    int64 `json:"outputTokens"`
	ThinkingTokens  int64 `json:"thinkingTokens"`
	CacheReadTokens int64 `json:"cacheReadTokens"`
	TotalTokens     int64 `json:"totalTokens"`
}

// Plus returns the sum of two counts.
func (u Usage) Plus(v Usage) Usage {
	return Usage{
		u.InputTokens + v.InputTokens, u.OutputTokens + v.OutputTokens, u.ThinkingTokens + v.ThinkingTokens,
		u.CacheReadTokens + v.CacheReadTokens, u.TotalTokens + v.TotalTokens,
	}
}
