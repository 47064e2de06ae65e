// Package agent is the seam between the bridge and the coding agents that it can run.
//
// As with database/sql/driver, the bridge knows only Backend and Session, and a back
// end hides its own protocol and restarts. The rest of the package is the plumbing
// that back ends have in common.
package agent

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/text"
)

// Backend is one kind of agent. It is safe for concurrent use.
type Backend interface {
	Traits() Traits
	// Program returns the absolute path of the agent's binary.
	Program(ctx context.Context) (string, error)
	// Check says why the agent may not be given a message under spec, as things stand now.
	Check(spec Spec) error
	// Rules returns what the agent's settings say of files, when it works in dirs.
	Rules(dirs []string) (Rules, error)
	// Start starts the agent, and sends it nothing. The caller must Close the session.
	Start(ctx context.Context, spec Spec) (Session, error)
	// Diagnose checks the set-up, and spends no quota.
	Diagnose(ctx context.Context) Report
}

// Session is one conversation with an agent. It is used by one goroutine at a time.
type Session interface {
	// Ask sends a message and returns the judged turn. The agent may work for limit,
	// which leaves out its start-up. A message that may have run is never sent again.
	// emit is called on the goroutine that called Ask.
	Ask(ctx context.Context, message Message, limit time.Duration, emit Observer) Turn
	// Idle waits between turns until ctx ends. It reports whether the session can then
	// take a message just as a new one would, and returns early once it cannot.
	Idle(ctx context.Context) bool
	// Starting reports whether a session that has been sent nothing may still be reading its
	// configuration. It alone may be called while Idle is running.
	Starting() bool
	// Close gives the agent a moment to exit, less if ctx ends, and returns when
	// all of its processes are gone.
	Close(ctx context.Context)
}

// Rules are the limits on files that the bridge must keep to as the agent does.
type Rules struct {
	// Denies picks the files that the user has forbidden the agent to read. The bridge must not hand it those either.
	Denies func(path string) bool
	// Secrets lists those that exist now, and the agent's own sign-in if that is not among its settings.
	Secrets func() []string
	// HookFolders are where the agent would load programs from, to run them on the host. They need not exist.
	HookFolders []string
}

// Traits are the fixed facts about a back end.
type Traits struct {
	// Name is the value of the backend argument.
	Name string
	// MaxMessageBytes is the size of the largest message, apart from the back end's own notes.
	MaxMessageBytes int
	// TakesInputInParts says that a conversation keeps several full messages in view.
	TakesInputInParts bool
	// OpensOnlyImages says that the agent can make nothing of any other binary file.
	OpensOnlyImages bool
	// SlowToStart says that idle sessions are worth keeping.
	SlowToStart bool
	// JoinsLatest says that a session with no conversation joins the latest one.
	JoinsLatest bool
	// Settings are the files and folders that decide what the agent may do.
	Settings []string
}

// Room is how many bytes of a message are free for a prompt and its input. It allows for the
// bridge's notes, and for schema, which may be nil, going in words.
func (t Traits) Room(schema *answer.Schema) int {
	const notes = 2000
	if schema == nil {
		return t.MaxMessageBytes - notes
	}
	return t.MaxMessageBytes - notes - min(len(schema.Source)+500, t.MaxMessageBytes/4)
}

// Options are what the operator decides for any back end.
type Options struct {
	// Program is the binary to run. Empty means to look for it.
	Program string
	// KeepEnv names secret variables that the agent gets all the same.
	KeepEnv []string
	Log     *slog.Logger
	// Tap, which may be nil, hears the raw output of each process that takes messages.
	Tap Tap
}

// Access is how much an agent may do.
type Access int

// The levels of access.
const (
	Sandboxed Access = iota
	ReadOnly
	Unrestricted
)

// The modes. PlanMode has the agent plan before it acts.
const (
	EditMode = "accept-edits"
	PlanMode = "plan"
)

// Efforts are the levels of reasoning that a call can ask for.
var Efforts = []string{"low", "medium", "high", "xhigh", "max"}

// Spec is everything that is fixed when a session starts.
type Spec struct {
	// Dirs are the workspace. The first is the working directory.
	Dirs []string
	// Readable are further directories that the agent may read.
	Readable []string
	// Protected are directories that a sandboxed agent must not write, even if they are in a temporary folder.
	Protected []string
	Access    Access
	// Relocation is set if the workspace is a copy.
	Relocation Relocation

	Model, Effort, Agent, Mode string

	// Conversation is the one to continue. Empty begins a new one.
	Conversation string
	// Timeout bounds the agent's work on one task, repairs included.
	Timeout time.Duration
	// Schema, which may be nil, describes each turn's answer.
	Schema *answer.Schema
}

// Message is what an agent is sent for one turn.
type Message struct {
	Text string
	// Data, such as a diff or a list of items, stays last, after any notes.
	Data string
	// Repair says that the message follows a turn that did not meet its task's conditions.
	Repair bool
	// HasInput says that the answer depends on the agent keeping all of a long text in view.
	HasInput bool
}

// Join returns the whole message, with a back end's notes in their place.
func (m Message) Join(notes ...string) string {
	return text.Paragraphs(slices.Concat([]string{m.Text}, notes, []string{m.Data})...)
}
