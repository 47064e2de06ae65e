package agy

import (
	"cmp"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/text"
)

// maxOutputBytes limits one line from agy, and one turn's text.
const maxOutputBytes = 16 << 20

// event is one line of stream-json. Exactly one of the payloads is set.
type event struct {
	Name           string   `json:"event"`
	ConversationID string   `json:"conversation_id"`
	Init           *started `json:"init"`
	Step           *step    `json:"step_update"`
	Result         *result  `json:"result"`

	oversized bool // the line was too long to read
}

type started struct {
	PermissionMode loose `json:"permission_mode"`
}

type step struct {
	Index    int     `json:"step_index"`
	State    string  `json:"state"`
	Type     string  `json:"step_type"`
	Text     string  `json:"text_delta"`
	Usage    *tokens `json:"usage"`
	ToolName string  `json:"tool_name"`
	Tool     struct {
		Name       string     `json:"name"`
		Parameters parameters `json:"parameters"`
		Output     present    `json:"output"`
		Error      loose      `json:"error"`
	} `json:"tool_info"`
}

type result struct {
	ConversationID string         `json:"conversation_id"`
	Status         string         `json:"status"`
	Response       *string        `json:"response"`
	Error          loose          `json:"error"`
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
	if json.Unmarshal(source, (*plain)(t), lenient) != nil {
		*t = tokens{}
	}
	return nil
}

// lenient lets a duplicate key or a bad character in an answer reach the
// validator, which can ask for a repair, instead of losing the whole line.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// readEvents sends the events in stdout until it ends.
func readEvents(stdout io.Reader, events chan<- event) {
	defer close(events)
	for lines := text.NewLines(stdout, maxOutputBytes); ; {
		line, err := lines.Next()
		if errors.Is(err, text.ErrTooLong) {
			events <- event{oversized: true}
		} else if err != nil {
			return
		} else if e, ok := parseEvent(line); ok {
			events <- e
		}
	}
}

// parseEvent skips banners and unknown events: agy gains new ones all the time.
func parseEvent(line []byte) (event, bool) {
	var e event
	err := json.Unmarshal(line, &e, lenient)
	switch {
	case e.Name == "init":
		if e.Init == nil {
			e.Init = &started{}
		}
		return event{ConversationID: e.ConversationID, Init: e.Init}, true
	case e.Name == "step_update":
		return event{Step: e.Step}, e.Step != nil // even in part, it may show a refusal
	case e.Name == "result" && (err != nil || e.Result == nil):
		// It still ends the turn, but nothing in it can be trusted.
		return event{Result: &result{Status: "ERROR", FinishedReason: "error", Error: "agy's result is cut off or malformed"}}, true
	case e.Name == "result":
		return event{Result: e.Result}, true
	case e.Name == "" && err == nil: // wrappers around agy print a bare result
		var bare result
		return event{Result: &bare}, json.Unmarshal(line, &bare, lenient) == nil && bare.Status != "" && (bare.Response != nil || bare.ConversationID != "")
	default:
		return event{}, false
	}
}

// loose is text of no fixed shape: a string, an object's "message", or raw JSON.
type loose string

// maxLooseBytes is as much as any message shows.
const maxLooseBytes = 4000

func (l *loose) UnmarshalJSON(source []byte) error {
	var s string
	var object struct {
		Message string `json:"message"`
	}
	switch {
	case json.Unmarshal(source, &s, lenient) == nil:
	case json.Unmarshal(source, &object, lenient) == nil && object.Message != "":
		s = object.Message
	default:
		s = string(source)
	}
	*l = loose(text.Clip(s, maxLooseBytes))
	return nil
}

// present notes that a field has content without copying it: tool output can be huge.
type present bool

func (p *present) UnmarshalJSON(source []byte) error {
	*p = string(source) != `""` && string(source) != "null"
	return nil
}

// parameters is what a tool step acts on. The names differ by tool and by version.
type parameters struct{ path, other string }

func (p *parameters) UnmarshalJSON(source []byte) error {
	var known struct{ Path, TargetFile, AbsolutePath, CommandLine, Query, URL loose }
	_ = json.Unmarshal(source, &known, lenient, json.MatchCaseInsensitiveNames(true)) // any shape is fine
	p.path = string(cmp.Or(known.Path, known.TargetFile, known.AbsolutePath))
	p.other = string(cmp.Or(known.CommandLine, known.Query, known.URL))
	return nil
}
