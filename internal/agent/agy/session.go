package agy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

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

	// schema is the copy that agy gets. It is nil without a schema, and once agy has refused it.
	schema  jsontext.Value
	wrapped bool
}

func (s *session) start(ctx context.Context) *fault.Error {
	spec := s.spec
	spec.Conversation = s.conversation
	p, err := s.backend.startProcess(ctx, spec, s.schema)
	if err == nil {
		s.process = p
	}
	return err
}

func (s *session) Ask(ctx context.Context, message agent.Message, limit time.Duration, observer agent.Observer) agent.Turn {
	hooks := findHooks(s.spec.Dirs)
	turn := s.askUntilItRuns(ctx, message, limit, observer)
	s.conversation = turn.Conversation
	turn.Reply.Wrapped = s.wrapped
	if s.spec.Schema != nil && s.schema == nil {
		turn.Warnings = append(turn.Warnings, "agy refused the schema, so it went in the prompt; the answer is validated all the same")
	}
	if planted := slices.DeleteFunc(findHooks(s.spec.Dirs), func(path string) bool { return slices.Contains(hooks, path) }); len(planted) > 0 {
		turn.Warnings = append(turn.Warnings, "this run wrote hooks that agy would run outside the sandbox; review or remove them: "+text.List(planted))
	}
	return turn
}

// askUntilItRuns sends the message again only when it cannot have run.
func (s *session) askUntilItRuns(ctx context.Context, message agent.Message, limit time.Duration, observer agent.Observer) agent.Turn {
	for {
		content, err := s.compose(message)
		if err == nil {
			err = s.replaceIfSpent(ctx)
		}
		if err != nil {
			return agent.Turn{Err: err, Conversation: s.conversation}
		}
		p := s.process
		canStartOver := p.turns == 0 && p.wasIdle || p.turns > 0 && s.conversation != ""
		turn, e := p.ask(ctx, content, limit, observer)
		switch {
		case canStartOver && p.Closed() && e.abandoned == nil && !p.Tree.Delivered():
			// It died while it was idle, and the message is still in the pipe.
		case e.refusedSchema(turn):
			s.schema, s.wrapped = nil, false
		case !e.sawInit && e.result == nil && turn.Err.Code == fault.AgyFailed && s.backend.isLauncher(ctx, p.program):
			return agent.Turn{Err: launcherError(p.program), Conversation: s.conversation}
		default:
			return turn
		}
	}
}

// replaceIfSpent starts a new process, unless the last is still quiet and alive.
func (s *session) replaceIfSpent(ctx context.Context) *fault.Error {
	if p := s.process; !p.Closed() && (p.turns == 0 || p.isQuiet()) {
		return nil
	}
	s.Close(ctx)
	if ctx.Err() != nil {
		return fault.Stopped()
	}
	return s.start(ctx)
}

// accessNotes keep the model from spending its turn on what will be refused.
var accessNotes = map[agent.Access]string{
	agent.Sandboxed: "Your commands run in a sandbox, with no network. A request to leave the sandbox, or a read outside " +
		"the workspace, ends your turn with no answer: do without, and say what you could not do.",
	agent.ReadOnly: "This session is read-only: you cannot run commands, list or search directories, or change files. " +
		"You may open any file of the workspace whose path you know.",
}

// compose adds what agy must be told besides the message itself.
func (s *session) compose(message agent.Message) (string, *fault.Error) {
	var notes []string
	inWords := s.spec.Schema != nil && s.schema == nil
	switch {
	case message.Repair && inWords:
		notes = append(notes, agent.RepairInWords)
	case message.Repair && s.wrapped:
		notes = append(notes, `Call the finish tool with the corrected answer as its "value" argument.`)
	case message.Repair:
		notes = append(notes, "Call the finish tool with the corrected answer.")
	default:
		notes = append(notes, accessNotes[s.spec.Access])
		if slices.Min(folders(s.spec)) != s.spec.Dirs[0] { // agy works in the folder that sorts first.
			notes = append(notes, fmt.Sprintf("Work in %s: run commands there, and take relative paths from there.", s.spec.Dirs[0]))
		}
		if inWords {
			notes = append(notes, s.spec.Schema.Instruction())
		}
	}
	switch content := message.Join(notes...); {
	case len(content) <= cutBytes:
		return content, nil
	case inWords:
		return "", fault.New(fault.InvalidSchema, "agy refused the schema, and at %d bytes it does not fit after the prompt", len(s.spec.Schema.Source)).
			WithHint("Simplify the schema or shorten the prompt: together they may take %d bytes.", maxMessageBytes)
	default:
		return "", fault.New(fault.InvalidArgument, "prompt makes a message of %d bytes, which agy would cut", len(content))
	}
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

func (s *session) Close(ctx context.Context) {
	grace, endGrace := context.WithCancel(ctx)
	defer endGrace()
	if s.process.turns == 0 { // It has nothing to save, and may be far from reading its input.
		endGrace()
	}
	s.process.Close(grace, func(event) {})
}
