package bridge

import (
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/schemas"
)

// Status is the bridge's verdict on a call, which is not always agy's.
type Status string

// The statuses.
const (
	Success Status = "SUCCESS"
	Error   Status = "ERROR"
	Running Status = "RUNNING"
)

// Result is the outcome of a call. Clients cut long results, so the fields that
// matter most come first. The field comments become schemas/result.json.
type Result struct {
	// SUCCESS: the turn finished and, with a schema, structuredOutput satisfies it.
	Status Status `json:"status" jsonschema:"enum=SUCCESS,enum=ERROR,enum=RUNNING"`
	// Pass it back to continue. Null when no conversation began.
	ConversationID *string `json:"conversationId" jsonschema:"nullable"`
	// Only for a call that used wait or runId.
	RunID string `json:"runId,omitzero"`
	// Only on ERROR.
	Error *fault.Error `json:"error,omitzero"`
	// The validated answer. Null without a schema, and on any error.
	StructuredOutput jsontext.Value `json:"structuredOutput"`
	// Tokens for this call alone, repairs included. Null when unknown.
	Usage *agy.Usage `json:"usage" jsonschema:"nullable"`
	// This call's wall time.
	DurationSeconds float64 `json:"durationSeconds"`
	// agy's count of turns in the conversation.
	NumTurns int `json:"numTurns"`
	// Turns that this call took: 1 plus repairs.
	Attempts int `json:"attempts"`
	// What agy was refused.
	DeniedActions []string `json:"deniedActions"`
	// Calls by tool name.
	ToolCalls map[string]int `json:"toolCalls"`
	// Paths written by agy's file tools. A shell command's writes are not seen.
	EditedFiles []string `json:"editedFiles"`
	// What to know about a run that still counts.
	Warnings []string `json:"warnings,omitempty"`
	// agy's text. On ERROR it is partial or refused.
	Response string `json:"response"`
}

// JSON encodes the result, with the answer's digits and key order as agy wrote them.
func (r Result) JSON() []byte {
	encoded, err := json.Marshal(r, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil { // the answer was parsed strictly, and all else is plain data
		panic(err)
	}
	return encoded
}

// failed turns r into an error, keeping all but the answer.
func (r Result) failed(err *fault.Error) Result {
	r.Status, r.Error, r.StructuredOutput = Error, err, nil
	return r
}

var resultSchema = compileOnce(schemas.Result)

// checked holds r to the advertised schema, since clients drop a result that breaks it.
func (r Result) checked() Result {
	envelope := r // without the two large fields, which may hold anything of their type
	envelope.StructuredOutput, envelope.Response = nil, ""
	if violations := resultSchema().Validate(envelope.JSON()).Violations; violations != nil {
		kept := Result{ConversationID: r.ConversationID, RunID: r.RunID, Response: r.Response}
		return kept.failed(bug("the result breaks its schema at %s", violations[0]))
	}
	return r
}

func bug(format string, args ...any) *fault.Error {
	return fault.New(fault.AgyFailed, "internal error: "+format, args...).
		WithHint("This is a bug in agy-bridge; please report it. Files may have changed.")
}

// compileOnce defers compiling one of our own schemas to the first call, to start up sooner.
func compileOnce(source []byte) func() *answer.Schema {
	return sync.OnceValue(func() *answer.Schema {
		schema, err := answer.Compile(source)
		if err != nil {
			panic(err)
		}
		return schema
	})
}
