package bridge

import (
	"math"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
)

// Request holds the tool's arguments. The field comments are what a calling model
// reads: `make generate` turns them into schemas/input.json, which some clients
// strip of all descriptions once it passes 5,000 bytes.
type Request struct {
	// The task, with all its context: the agent sees nothing of your conversation. Required, but for a review.
	Prompt string `json:"prompt,omitzero"`
	// Absolute path of the project directory. Required, but to collect a run.
	Cwd string `json:"cwd,omitzero"`
	// JSON Schema for the answer, of any root type. Use it whenever you will act on the answer.
	JSONSchema jsontext.Value `json:"jsonSchema,omitzero"`
	// Paths or globs, from cwd, to put in the message, images too. "!" excludes. With diff, they narrow it.
	Files []string `json:"files,omitzero" jsonschema:"maxItems=1000"`
	// Default false: the agent may edit cwd. True forbids that; agy can then open files, but not list or search them.
	ReadOnly *bool `json:"readOnly,omitzero"`
	// A command, such as "go test ./...", that the bridge runs offline after the edits. SUCCESS means that it passed.
	Check string `json:"check,omitzero" jsonschema:"maxLength=8192"`

	// Edits: paths or globs, such as the tests, that the run may not change, delete or add to.
	Protect []string `json:"protect,omitzero" jsonschema:"maxItems=256"`
	// Searches, trials: true works in a private copy of the working files, and edits wait for apply. Not with readOnly.
	Isolate *bool `json:"isolate,omitzero"`
	// Reviews: the git change to show. HEAD (uncommitted, new files too), staged, a base branch (all since) or A..B.
	Diff string `json:"diff,omitzero" jsonschema:"maxLength=256"`
	// Reviews: "review". Or, in place of jsonSchema, a JSON or YAML file, as api.yaml#/components/schemas/Ticket.
	JSONSchemaFile string `json:"jsonSchemaFile,omitzero"`
	// Bulk: ask the prompt about each string, read-only. A file's path brings the file. The schema is for one answer.
	Items []string `json:"items,omitzero" jsonschema:"maxItems=1000"`
	// Bulk: in place of items, a file in cwd with any number: one for each line, or each row of a .csv or .tsv.
	ItemsFile string `json:"itemsFile,omitzero"`
	// Follow up. Keeps backend, model, readOnly, isolate, check and protect unless you set them, but no schema.
	ConversationID string `json:"conversationId,omitzero" jsonschema:"maxLength=256"`
	// Seconds for the agent, per batch of items. Default 120, or 300 for a review. Use 900 or more for a large edit.
	Timeout float64 `json:"timeout,omitzero" jsonschema:"minimum=0"`

	// Return RUNNING and a runId after this many seconds; 0 returns at once. Default: wait for the end.
	Wait *float64 `json:"wait,omitzero" jsonschema:"minimum=0"`
	// Collect a run: pass it alone, or with wait, cancel, apply or undo. Add it to a repeated itemsFile call to resume.
	RunID string `json:"runId,omitzero"`
	// With runId: stop the run.
	Cancel bool `json:"cancel,omitzero"`
	// With runId: put the run's edits in the workspace.
	Apply bool `json:"apply,omitzero"`
	// With runId: take the run's edits out of the workspace.
	Undo bool `json:"undo,omitzero"`

	// Rare. Default agy. codex, for a second opinion, works only if the server allows it.
	Backend string `json:"backend,omitzero" jsonschema:"enum=agy,enum=codex"`
	// Rare. agy://status lists the names.
	Model string `json:"model,omitzero" jsonschema:"maxLength=256"`
	// Rare. Reasoning effort.
	Effort string `json:"effort,omitzero" jsonschema:"enum=low,enum=medium,enum=high,enum=xhigh,enum=max"`
	// Rare. Name of a custom agy agent.
	Agent string `json:"agent,omitzero" jsonschema:"maxLength=256"`
	// Rare. plan makes agy plan first, but does not block edits.
	Mode string `json:"mode,omitzero" jsonschema:"enum=plan,enum=accept-edits"`
	// Rare. Default true: commands get no network and write only in the workspace. False needs the server's leave.
	Sandbox *bool `json:"sandbox,omitzero"`
	// Rare. More workspace directories, as absolute paths. They are as writable as cwd.
	AddDirs []string `json:"addDirs,omitzero" jsonschema:"maxItems=64"`

	// Input is text that the command line was piped. It follows the prompt.
	Input string `json:"-"`
	// AllowEmpty has a review approve a change with nothing to show, as a commit hook must.
	AllowEmpty bool `json:"-"`
	// Stream takes the place of ItemsFile for the command line.
	Stream *Stream `json:"-"`
}

func (r Request) hasItems() bool { return r.Items != nil || r.ItemsFile != "" || r.Stream != nil }

// NamesRun reports whether the request is about a run that there is, and starts none. A job that resumes one does.
func (r Request) NamesRun() bool { return r.RunID != "" && r.ItemsFile == "" && r.Stream == nil }

func (r Request) isReview() bool { return r.JSONSchemaFile == review.Schema && r.Diff != "" }

// timeout is rounded up, because to agy 0 means no limit.
func (r Request) timeout() time.Duration {
	return time.Duration(math.Ceil(r.Timeout*1000)) * time.Millisecond
}

// mayEditIn lists directories that take in every tree that the call could edit. It asks no git, and so is quick.
func (r Request) mayEditIn() (dirs []string) {
	if isTrue(r.ReadOnly) || isTrue(r.Isolate) {
		return nil
	}
	for _, dir := range append([]string{r.Cwd}, r.AddDirs...) {
		if root := paths.GitRoot(dir); !paths.HoldsHome(root) { // A repository that holds it is not used.
			dir = root
		}
		dirs = append(dirs, dir)
	}
	return dirs
}

// queueLimit is how long the call may wait for others, or 0 for as long as it takes.
func (r Request) queueLimit() time.Duration {
	if r.Wait != nil || r.hasItems() {
		return 0
	}
	return r.timeout()
}

// summary is what a listing shows of the call's run.
func (r Request) summary() runs.Summary {
	const maxPromptBytes = 100
	return runs.Summary{
		Conversation: r.ConversationID,
		Prompt:       strings.ToValidUTF8(r.Prompt[:min(len(r.Prompt), maxPromptBytes)], ""),
		Options: runs.Options{
			Backend: r.Backend, Model: r.Model, Effort: r.Effort, Agent: r.Agent, Mode: r.Mode,
			Cwd: r.Cwd, AddDirs: r.AddDirs, Diff: r.Diff, Items: len(r.Items), Timeout: r.timeout().Seconds(),
			Check: r.Check, Protect: r.Protect, Files: r.Files, ItemsFile: r.ItemsFile,
			ReadOnly: isTrue(r.ReadOnly), Isolate: isTrue(r.Isolate), Sandbox: !isFalse(r.Sandbox),
		},
	}
}

func isTrue(flag *bool) bool  { return flag != nil && *flag }
func isFalse(flag *bool) bool { return flag != nil && !*flag }
