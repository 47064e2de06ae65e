package agy

import (
	"bytes"
	"cmp"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// event is one line of agy's output. A line that is none of these things is noise.
type event struct {
	// conversation is the id in an init event, or in a step or a result. It may be empty.
	conversation string
	init         bool
	step         *step
	result       *result
	// bare says that the result came without an event around it, as wrappers print it.
	bare bool
}

func (e event) isNoise() bool { return e == event{} }

type step struct {
	ConversationID string  `json:"conversation_id"`
	Index          int     `json:"step_index"`
	State          string  `json:"state"`
	Type           string  `json:"step_type"`
	Text           string  `json:"text_delta"`
	Usage          *tokens `json:"usage"`
	// Duration tells a reminder, which has one, from a real user_input step.
	Duration jsontext.Value `json:"duration_seconds"`
	ToolName string         `json:"tool_name"`
	Tool     struct {
		Name       string     `json:"name"`
		Parameters parameters `json:"parameters"`
		Output     output     `json:"output"`
		Error      anyText    `json:"error"`
	} `json:"tool_info"`
}

type result struct {
	ConversationID string         `json:"conversation_id"`
	Status         string         `json:"status"`
	Response       *string        `json:"response"`
	Error          anyText        `json:"error"`
	FinishedReason string         `json:"finished_reason"`
	Structured     jsontext.Value `json:"structured_output"`
	Denied         []denial       `json:"denied_actions"`
	NumTurns       int            `json:"num_turns"`
	Usage          tokens         `json:"usage"`
}

type denial struct {
	Action      string `json:"action"`
	DisplayName string `json:"display_name"`
}

// tokens is Usage as agy spells it.
type tokens struct {
	InputTokens     int64 `json:"input_tokens"`
	OutputTokens    int64 `json:"output_tokens"`
	ThinkingTokens  int64 `json:"thinking_tokens"`
	CacheReadTokens int64 `json:"cache_read_tokens"`
	TotalTokens     int64 `json:"total_tokens"`
}

// UnmarshalJSON never fails: odd figures must not cost us the rest of the event.
func (t *tokens) UnmarshalJSON(source []byte) error {
	type plain tokens
	if json.Unmarshal(source, (*plain)(t), rawjson.Lenient) != nil {
		*t = tokens{}
	}
	return nil
}

// parseEvent skips banners and unknown events: agy gains new ones all the time.
func parseEvent(line []byte) event {
	var e struct {
		Name           string  `json:"event"`
		ConversationID string  `json:"conversation_id"`
		Step           *step   `json:"step_update"`
		Result         *result `json:"result"`
	}
	err := json.Unmarshal(line, &e, rawjson.Lenient)
	switch {
	case e.Name == "init":
		return event{conversation: e.ConversationID, init: true}
	case e.Name == "step_update" && e.Step != nil: // Even in part, it may show a refusal.
		return event{conversation: e.Step.ConversationID, step: e.Step}
	case e.Name == "result" && (err != nil || e.Result == nil):
		// It still ends the turn, but nothing else in it can be trusted.
		broken := &result{Status: "ERROR", FinishedReason: "malformed", Error: "agy's result is cut off or malformed"}
		return event{conversation: cmp.Or(e.Result, broken).ConversationID, result: broken}
	case e.Name == "result":
		return event{conversation: e.Result.ConversationID, result: e.Result}
	case e.Name == "" && err == nil:
		var bare result
		if json.Unmarshal(line, &bare, rawjson.Lenient) == nil && bare.Status != "" &&
			(bare.Response != nil || bare.ConversationID != "") {
			return event{conversation: bare.ConversationID, result: &bare, bare: true}
		}
	}
	return event{}
}

// anyText is text of no fixed shape: a string, an object's "message", or raw JSON.
type anyText string

func (l *anyText) UnmarshalJSON(source []byte) error {
	var s string
	var object struct {
		Message string `json:"message"`
	}
	switch {
	case json.Unmarshal(source, &s, rawjson.Lenient) == nil:
	case json.Unmarshal(source, &object, rawjson.Lenient) == nil && object.Message != "":
		s = object.Message
	default:
		s = string(source)
	}
	*l = anyText(text.Clip(s, agent.MaxDetailBytes))
	return nil
}

// output is the little that we need of a tool's output, which can be huge.
type output struct {
	// excerpt is its head and tail, which is empty only if there is none.
	excerpt  string
	exitCode *int
	// sandboxError is why the sandbox could not start the command, if it could not.
	sandboxError string
}

var (
	exitedWith    = text.Pattern(`(?:^"|\\n)Command exited with code (-?\d+)`)
	misconfigured = text.Pattern(`sandbox configuration error:[^"\\]*`)
)

func (o *output) UnmarshalJSON(source []byte) error {
	o.excerpt = rawjson.Excerpt(source, agent.MaxDetailBytes)
	// Only agy's own heading is searched. A command could print such a line too.
	head := source[:min(len(source), 600)]
	heading, _, _ := bytes.Cut(head, []byte("Command output:"))
	if match := exitedWith().FindSubmatch(heading); match != nil {
		code, _ := strconv.Atoi(string(match[1]))
		o.exitCode = &code
	} else {
		o.sandboxError = string(misconfigured().Find(head))
	}
	return nil
}

// parameters is what a tool step acts on. The names differ by tool and by version.
type parameters struct{ path, other string }

func (p *parameters) UnmarshalJSON(source []byte) error {
	var known struct{ Path, TargetFile, AbsolutePath, DirectoryPath, CommandLine, Query, URL anyText }
	_ = json.Unmarshal(source, &known, rawjson.Lenient, json.MatchCaseInsensitiveNames(true)) // Any shape is fine.
	p.path = string(cmp.Or(known.Path, known.TargetFile, known.AbsolutePath, known.DirectoryPath))
	p.other = string(cmp.Or(known.CommandLine, known.Query, known.URL))
	return nil
}
