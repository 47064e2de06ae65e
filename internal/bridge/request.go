package bridge

import (
	"github.com/go-json-experiment/json/jsontext"
)

// Request holds the tool's arguments. The field comments are what a calling model
// reads: `make generate` turns them into schemas/input.json, which some clients
// strip of all descriptions once it passes 5,000 bytes.
type Request struct {
	// The task. Required. agy sees nothing of your conversation, so give it the context. At most 190,000 bytes: name big files instead of pasting them.
	Prompt string `json:"prompt,omitzero"`
	// Absolute path of the project directory that agy works in. Required.
	Cwd string `json:"cwd,omitzero"`
	// JSON Schema for the answer, with any root type. Use it whenever you will act on the answer: the validated value comes back as structuredOutput.
	JSONSchema jsontext.Value `json:"jsonSchema,omitzero"`
	// Continue this conversation, from an earlier result. Fastest with the other arguments unchanged.
	ConversationID string `json:"conversationId,omitzero" jsonschema:"maxLength=256"`
	// Seconds that agy may work. Default 120. Use about 300 for a review, 900 or more for a refactor.
	Timeout float64 `json:"timeout,omitzero" jsonschema:"exclusiveMinimum=0"`
	// Default false. True forbids edits, commands and MCP tools. agy then cannot list or search files, so name them in the prompt. It can still search the web.
	ReadOnly bool `json:"readOnly,omitzero"`

	// Model name. Omit for agy's default; agy://status lists them.
	Model string `json:"model,omitzero" jsonschema:"maxLength=256"`
	// Reasoning effort. Omit for the model's default.
	Effort string `json:"effort,omitzero" jsonschema:"enum=low,enum=medium,enum=high,enum=xhigh,enum=max"`
	// Name of a custom agy agent.
	Agent string `json:"agent,omitzero" jsonschema:"maxLength=256"`
	// Default accept-edits. plan makes agy plan first, but does not block edits; readOnly does.
	Mode string `json:"mode,omitzero" jsonschema:"enum=plan,enum=accept-edits"`
	// Default true: commands have no network and write only in the workspace, temporary folders and build caches. False gives agy full access to the machine, so ask the user first.
	Sandbox *bool `json:"sandbox,omitzero"`
	// More workspace directories, as absolute paths.
	AddDirs []string `json:"addDirs,omitzero" jsonschema:"maxItems=64"`
	// In place of jsonSchema: a schema file inside cwd, or "review" for the built-in code review schema.
	JSONSchemaFile string `json:"jsonSchemaFile,omitzero"`

	// For long or parallel runs: return RUNNING and a runId if agy is still going after this many seconds. 0 returns at once. Default: wait until it ends.
	Wait *float64 `json:"wait,omitzero" jsonschema:"minimum=0"`
	// In place of prompt and cwd: collect the result of this run. Goes only with wait or cancel.
	RunID string `json:"runId,omitzero"`
	// With runId: stop the run and return what it had.
	Cancel bool `json:"cancel,omitzero"`
}
