package agy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

// session is one conversation. It starts a new process whenever the last cannot take the next turn.
type session struct {
	backend      *backend
	spec         agent.Spec
	conversation string
	process      *process
	schema       *agent.SchemaForm
}

func (s *session) start(ctx context.Context) error {
	spec := s.spec
	spec.Conversation = s.conversation
	p, err := s.backend.startProcess(ctx, spec, s.schema.Dialect)
	if err == nil {
		s.process = p
	}
	return err
}

func (s *session) Ask(ctx context.Context, message agent.Message, limit time.Duration, emit agent.Observer) agent.Turn {
	hooks := findHooks(s.spec.Dirs)
	turn := s.schema.Ask(func() (agent.Turn, bool) { return s.try(ctx, message, limit, emit) })
	s.conversation = turn.Conversation
	planted := slices.DeleteFunc(findHooks(s.spec.Dirs), func(path string) bool { return slices.Contains(hooks, path) })
	if len(planted) > 0 {
		turn.Warnings = append(turn.Warnings,
			"this run wrote hooks that agy would run outside the sandbox; review or remove them: "+text.List(planted))
	}
	return turn
}

// try takes one turn, and reports whether agy refused the schema before anything had run.
func (s *session) try(
	ctx context.Context, message agent.Message, limit time.Duration, emit agent.Observer,
) (_ agent.Turn, refused bool) {
	content, err := s.compose(message)
	if err == nil {
		err = s.replaceIfSpent(ctx)
	}
	if err != nil {
		return agent.Turn{Err: err, Conversation: s.conversation}, false
	}
	p := s.process
	wasSpare := p.turns == 0 && p.wasIdle
	canResume := p.turns > 0 && s.conversation != ""
	turn, e := p.ask(ctx, content, limit, emit)
	if (wasSpare || canResume) && p.Closed() && e.abandoned == nil && !p.Tree.Delivered() {
		// It died while it was idle, and the message is still in the pipe. The retry happens once,
		// because a new process has neither idled nor taken a turn.
		return s.try(ctx, message, limit, emit)
	}
	saidNothing := !e.sawInit && e.result == nil && fault.CodeOf(turn.Err) == fault.AgyFailed
	refused = e.refusedSchema(turn)
	if saidNothing && !refused && s.backend.isLauncher(ctx, p.program) {
		return agent.Turn{Err: launcherError(p.program), Conversation: s.conversation}, false
	}
	return turn, refused
}

// replaceIfSpent starts a new process, unless the last is still quiet and alive.
func (s *session) replaceIfSpent(ctx context.Context) error {
	if p := s.process; !p.Closed() && (p.turns == 0 || p.isQuiet()) {
		return nil
	}
	s.Close(ctx)
	if ctx.Err() != nil {
		return context.Canceled
	}
	return s.start(ctx)
}

// accessNotes keep the model from spending its turn on what will be refused.
var accessNotes = map[agent.Access]string{
	agent.Sandboxed: "Your commands run in a sandbox, with no network. A request to leave the sandbox, or a read " +
		"outside the workspace, ends your turn with no answer: do without, and say what you could not do.",
	agent.ReadOnly: "This session is read-only: you cannot run commands, list or search directories, or change " +
		"files. You may open any file of the workspace whose path you know.",
}

// compose adds what agy must be told besides the message itself.
func (s *session) compose(message agent.Message) (string, error) {
	var notes []string
	if !message.Repair {
		notes = append(notes, accessNotes[s.spec.Access])
		if dir := s.spec.Dirs[0]; slices.Min(folders(s.spec)) != dir { // agy works in the folder that sorts first.
			notes = append(notes,
				fmt.Sprintf("Work in %s: run commands there, and take relative paths from there.", dir))
		}
	}
	switch {
	case s.spec.Schema == nil:
	case s.schema.InWords():
		notes = append(notes, s.schema.Note(message))
	case message.Repair && s.schema.Wrapped:
		notes = append(notes, `Call the finish tool with the corrected answer as its "value" argument.`)
	case message.Repair:
		notes = append(notes, "Call the finish tool with the corrected answer.")
	}

	content := message.Join(notes...)
	if len(content) <= cutBytes {
		return content, nil
	}
	if s.schema.InWords() {
		size := len(s.spec.Schema.Source)
		return "", fault.New(fault.InvalidSchema,
			"agy refused the schema, and its %d bytes do not fit after the prompt", size).
			WithHint("Simplify the schema or shorten the prompt: together they may take %d bytes.", maxMessageBytes)
	}
	return "", fault.New(fault.InvalidArgument, "the prompt makes a message of %d bytes, which agy would cut",
		len(content))
}

func (s *session) Idle(ctx context.Context) bool {
	s.process.wasIdle = true
	if !s.process.idle(ctx) {
		return false
	}
	program, _ := s.backend.Program(context.WithoutCancel(ctx))
	user, _ := readSettings() // A file that has become unreadable has changed too.
	settings, _ := launchSettings(s.spec, user.Permissions)
	return s.process.surroundings.equal(survey(program, settings, s.spec.Dirs))
}

func (s *session) Starting() bool { return !s.process.started.Load() }

func (s *session) Close(ctx context.Context) {
	grace, endGrace := context.WithCancel(ctx)
	defer endGrace()
	if s.process.turns == 0 { // It has nothing to save, and may be far from reading its input.
		endGrace()
	}
	s.process.Close(grace, func(event) {})
}
