package bridge

import (
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
	"agy-bridge/schemas"
)

// Status is the bridge's word on a call, which is not always the agent's.
type Status string

// The statuses.
const (
	Success Status = "SUCCESS"
	Error   Status = "ERROR"
	Running Status = runs.Running
)

// Result is the outcome of a call. Clients cut long results, so the fields that
// matter most come first. The field comments become schemas/result.json.
type Result struct {
	// SUCCESS: the turn finished and did its work, and any schema is satisfied.
	Status Status `json:"status" jsonschema:"enum=SUCCESS,enum=ERROR,enum=RUNNING"`
	// Pass it back to continue. Null when no conversation began, and with items.
	ConversationID *string `json:"conversationId" jsonschema:"nullable"`
	// Collects this result again. Left out if the call failed its checks.
	RunID string `json:"runId,omitzero"`
	// Only on ERROR.
	Error *fault.Error `json:"error,omitzero"`
	// Only on RUNNING: what is happening now.
	Activity string `json:"activity,omitzero"`
	// The validated answer. Null without a schema, with items, and on any error.
	StructuredOutput jsontext.Value `json:"structuredOutput"`
	// An answer or an error for each item, in order. Good answers stay on ERROR.
	Items []Item `json:"items,omitempty"`
	// Tokens for this call alone, repairs included. Null when unknown.
	Usage *agent.Usage `json:"usage" jsonschema:"nullable"`
	// This call's wall time.
	DurationSeconds float64 `json:"durationSeconds"`
	// The agent's count of turns in the conversation, or 0.
	NumTurns int `json:"numTurns"`
	// Turns that this call took: 1 plus repairs.
	Attempts int `json:"attempts"`
	// What the agent was refused.
	DeniedActions []string `json:"deniedActions"`
	// Calls by tool name.
	ToolCalls map[string]int `json:"toolCalls"`
	// The last 20 commands.
	Commands []Command `json:"commands,omitempty"`
	// In a git repository, every path that changed. Elsewhere, those that file tools wrote.
	EditedFiles []string `json:"editedFiles"`
	// Path of a patch of those changes, for git apply.
	Patch string `json:"patch,omitzero"`
	// What else to know before acting.
	Warnings []string `json:"warnings,omitempty"`
	// The agent's text, less the JSON that repeats the answer. On ERROR it is partial or refused.
	Response string `json:"response"`

	// Stop is what ended a call with items early. It would fail any other items too.
	Stop *fault.Error `json:"-"`
}

// Item is the outcome for one item.
type Item struct {
	StructuredOutput jsontext.Value `json:"structuredOutput,omitzero"`
	Error            *fault.Error   `json:"error,omitzero"`
}

// Command is a command that the agent ran, or tried to.
type Command struct {
	Command string `json:"command"`
	// Null when the agent does not say.
	ExitCode *int `json:"exitCode" jsonschema:"nullable"`
}

// JSON encodes the result, with the answer's digits and key order as the agent wrote them.
func (r Result) JSON() []byte {
	encoded, err := json.Marshal(r, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil { // The answer was parsed strictly, and all else is plain data.
		panic(err)
	}
	return encoded
}

// Failure is the result of a call that never became a run.
func Failure(err *fault.Error) Result { return Result{}.failed(withoutResume(err)) }

// failed turns r into an error, keeping all but the answer.
func (r Result) failed(err *fault.Error) Result {
	r.Status, r.Error, r.StructuredOutput, r.Activity = Error, err, nil, ""
	return r
}

// warn adds the warnings that the result does not have yet.
func (r *Result) warn(warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(r.Warnings, warning) {
			r.Warnings = append(slices.Clip(r.Warnings), warning)
		}
	}
}

func (r *Result) setConversation(id string) {
	r.ConversationID = nil
	if id != "" {
		r.ConversationID = &id
	}
}

func (r *Result) setUsage(usage agent.Usage) {
	if usage != (agent.Usage{}) {
		r.Usage = &usage
	}
}

// withoutResume returns a copy of err for a caller who has no conversation to go back to.
func withoutResume(err *fault.Error) *fault.Error {
	advised := *err
	advised.Hint = strings.Replace(err.Hint, fault.Resume, "Try again", 1)
	return &advised
}

// failedAfter is failed, with an error that fits how far the call got. mayHaveActed says
// that a tool other than a read or a web search began, and mayEdit that it was allowed to write.
func (r Result) failedAfter(err *fault.Error, mayHaveActed, mayEdit bool) Result {
	mayHaveActed = mayHaveActed || len(r.EditedFiles) > 0
	advised := new(*err)
	switch {
	case r.ConversationID == nil:
		advised = withoutResume(err)
	case mayHaveActed && mayEdit && strings.Contains(err.Hint, fault.Resume):
		advised.Hint += " Part of the work may be done, so do not repeat the prompt."
	case mayHaveActed && mayEdit:
		advised.Hint += " Files may have changed. " + fault.Resume + " instead of repeating the prompt."
	}
	advised.Retryable = err.Retryable && !mayHaveActed
	return r.failed(advised)
}

var checkResult = sync.OnceValue(func() func(jsontext.Value) []fault.Violation { return answer.Trusted(schemas.Result) })

// checked holds r to the advertised schema, since clients drop a result that breaks it.
func (r Result) checked() Result {
	envelope := r // The large fields may hold anything of their type, so they are left out.
	envelope.StructuredOutput, envelope.Items, envelope.Response = nil, nil, ""
	if violations := checkResult()(envelope.JSON()); violations != nil {
		kept := Result{ConversationID: r.ConversationID, RunID: r.RunID, Patch: r.Patch, Response: r.Response}
		return kept.failed(fault.Bug("the result breaks its schema at %s", violations[0]))
	}
	return r
}
