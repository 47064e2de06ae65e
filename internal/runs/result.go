package runs

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
)

// Status is the bridge's word on a call, which is not always the agent's.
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
	// SUCCESS: the turn finished and did its work, and any schema, check and protect hold.
	Status Status `json:"status" jsonschema:"enum=SUCCESS,enum=ERROR,enum=RUNNING"`
	// Pass it back to continue. Null when no conversation began, with items, and for a review that was split.
	ConversationID *string `json:"conversationId" jsonschema:"nullable"`
	// Collects this result again. Left out if the call failed its checks, and for apply and undo.
	RunID string `json:"runId,omitzero"`
	// Only on ERROR.
	Error *fault.Error `json:"error,omitzero"`
	// Only on RUNNING: what is happening now.
	Activity string `json:"activity,omitzero"`
	// The validated answer. Null without a schema, with items, and on any error.
	StructuredOutput jsontext.Value `json:"structuredOutput"`
	// The last run of check, which the bridge itself made.
	Check *Check `json:"check,omitzero"`
	// An answer or an error for each item, in order. Good answers stay on ERROR.
	Items []Item `json:"items,omitempty"`
	// With itemsFile: the path of a file with a line of JSON for each item, in order.
	AnswersFile string `json:"answersFile,omitzero"`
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
	// In a git repository, every file that the run changed. Elsewhere, those that file tools wrote.
	EditedFiles []string `json:"editedFiles"`
	// Path of a patch of those changes, to read.
	Patch string `json:"patch,omitzero"`
	// Path of the run's log: every message, tool call and reply, as JSON lines.
	Log string `json:"log,omitzero"`
	// What else to know before acting.
	Warnings []string `json:"warnings,omitempty"`
	// The agent's text, less the JSON that repeats the answer. On ERROR it is partial or refused.
	Response string `json:"response"`
}

// Item is the outcome for one item.
type Item struct {
	StructuredOutput jsontext.Value `json:"structuredOutput,omitzero"`
	Error            *fault.Error   `json:"error,omitzero"`
}

// IsOpen reports whether the item has no outcome yet.
func (i Item) IsOpen() bool { return i.StructuredOutput == nil && i.Error == nil }

// Command is a command that the agent ran, or tried to.
type Command struct {
	Command string `json:"command"`
	// Null when the agent does not say.
	ExitCode *int `json:"exitCode" jsonschema:"nullable"`
}

// Check is one run of a call's check.
type Check struct {
	Command string `json:"command"`
	// Null if it was stopped.
	ExitCode *int `json:"exitCode" jsonschema:"nullable"`
	// The head and tail of all that it printed.
	Output string `json:"output"`
}

// Tokens returns the total of Usage, or 0 if that is unknown.
func (r Result) Tokens() int64 {
	if r.Usage == nil {
		return 0
	}
	return r.Usage.TotalTokens
}

// resultEncoding gives the same bytes for a result, whether it is fresh or was read from its record.
var resultEncoding = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true))

// JSON encodes the result, with the answer's digits and key order as the agent wrote them.
func (r Result) JSON() []byte {
	encoded, err := json.Marshal(r, resultEncoding)
	if err != nil { // The answer was parsed strictly, and all else is plain data.
		panic(err)
	}
	return encoded
}

// Outcome is how a run's job ended. With its error and the run's events, it makes the result.
type Outcome struct {
	// Answer is the validated answer, and Response the agent's text.
	Answer   jsontext.Value
	Response string
	Items    []Item

	EditedFiles []string
	Patch       string
}

// Failure returns a result that holds only an error, and the conversation if that is not empty.
func Failure(err error, conversation string) Result {
	r := Result{Status: Error, Error: fault.From(err)}
	if conversation != "" {
		r.ConversationID = &conversation
	}
	return r
}

// Moved returns the result of an apply or an undo, which changed these files.
func Moved(files, warnings []string, err error) Result {
	r := Result{Status: Success, Warnings: warnings}.withEditedFiles(files)
	if err != nil {
		r.Status, r.Error = Error, fault.From(err)
	}
	return r
}

// conclude makes the result of a run that has ended, from r, which has what its events showed.
// mayHaveActed says that a tool began which could change files, and mayEdit that it was allowed to.
func conclude(r Result, o Outcome, err error, mayHaveActed, mayEdit bool) Result {
	r = r.withEditedFiles(o.EditedFiles)
	r.Activity, r.Items, r.Patch, r.Response = "", o.Items, o.Patch, o.Response
	if err == nil {
		r.Status, r.StructuredOutput = Success, o.Answer
		return r
	}

	r.Status, r.Error = Error, fault.From(err)
	mayHaveActed = mayHaveActed || len(o.EditedFiles) > 0
	if mayHaveActed {
		r.Error.Retryable = false
	}
	switch {
	case r.ConversationID == nil:
	case mayHaveActed && mayEdit:
		r.Error.Hint += " Part of the work may be done, so resume with `conversationId`, and do not repeat the prompt."
	case r.Error.Code.Resumable():
		r.Error.Hint += fault.Resume
	}
	return r
}

const cutShort = "deniedActions, toolCalls or editedFiles is cut short"

// withEditedFiles returns r with as many of files as a result may list.
func (r Result) withEditedFiles(files []string) Result {
	r.EditedFiles = files[:min(len(files), maxEditedFiles)]
	if len(files) > maxEditedFiles {
		return r.withWarning(cutShort)
	}
	return r
}

// withWarning returns r with a warning, once. The list of r itself stays as it is.
func (r Result) withWarning(warning string) Result {
	if !slices.Contains(r.Warnings, warning) {
		r.Warnings = append(slices.Clip(r.Warnings), warning)
	}
	return r
}
