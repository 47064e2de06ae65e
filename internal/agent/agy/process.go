package agy

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/proc"
)

const (
	// initWait limits the wait for init on a resume. A result can come without one.
	initWait = 30 * time.Second
	// timeoutMargin lets agy's own timeout fire first, since that one ends the turn in good order.
	timeoutMargin = 4 * time.Second
	// clockSlack allows for agy's clock starting a little before ours.
	clockSlack = 100 * time.Millisecond
	// maxInlineSettings keeps the command line within what Windows allows.
	maxInlineSettings = 16 << 10
)

// process is one running agy. It takes one turn at a time.
type process struct {
	*agent.Process[event]
	history
	program      string
	spec         agent.Spec
	surroundings surroundings
	stderr       stderr
	// warnings are about its settings, and so hold for each of its turns.
	warnings []string

	typed   bool
	opening bool // The next turn is a new conversation's first.
	turns   int
	// wasIdle says that it has waited in the pool, where it may have died.
	wasIdle bool
	// started says that it has printed init while idle. Other goroutines read it.
	started atomic.Bool
}

// startProcess starts agy, with schema unless that is nil. The caller must Close the process.
func (b *backend) startProcess(ctx context.Context, spec agent.Spec, schema []byte) (*process, error) {
	program, err := b.Program(ctx)
	if err != nil {
		return nil, err
	}
	user, err := readSettings()
	if err != nil && spec.Access != agent.Unrestricted {
		return nil, err
	}
	settings, warnings := launchSettings(spec, user.Permissions)
	p := &process{
		program:      program,
		spec:         spec,
		surroundings: survey(program, settings, spec.Dirs),
		warnings:     warnings,
		typed:        schema != nil,
		opening:      spec.Conversation == "" && !b.continues(),
	}

	var files scratch
	var schemaFile string
	if len(settings) > maxInlineSettings {
		settings = files.add("settings.json", []byte(settings))
	}
	if schema != nil { // agy would first try inline text as a path.
		schemaFile = files.add("schema.json", schema)
	}
	p.Process, err = agent.StartProcess("agy", b.Options.Options, proc.Spec{
		Path:     program,
		Args:     arguments(spec, settings, schemaFile, b.Flags),
		Dir:      spec.Dirs[0],
		Env:      spec.Relocation.Apply(b.env(), signInVariables),
		OnStderr: p.stderr.read,
		Scratch:  files.dir,
		Prepare:  files.write,
	}, parseEvent)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// scratch is a private temporary folder, which has a name only once it has a file.
type scratch struct {
	dir   string
	files map[string][]byte
}

// add returns the path that a file will have after write.
func (s *scratch) add(name string, content []byte) (path string) {
	if s.dir == "" {
		temp, _ := filepath.Abs(os.TempDir())
		s.dir, s.files = filepath.Join(temp, "agy-bridge-launch-"+rand.Text()), map[string][]byte{}
	}
	path = filepath.Join(s.dir, name)
	s.files[path] = content
	return path
}

func (s *scratch) write() error {
	if s.dir == "" {
		return nil
	}
	err := os.Mkdir(s.dir, 0o700) // This fails if someone else has made it.
	for path, content := range s.files {
		if err == nil {
			err = os.WriteFile(path, content, 0o600)
		}
	}
	if err != nil {
		return fault.New(fault.AgyFailed, "cannot write a temporary file for agy: %v", err).
			WithHint("Ask the user to check that the temporary folder can be written.")
	}
	return nil
}

// ask sends one message and judges the turn. After anything but a clean answer the process is closed.
func (p *process) ask(
	ctx context.Context, message string, limit time.Duration, emit agent.Observer,
) (agent.Turn, *evidence) {
	e := &evidence{history: p.history, emit: emit, wanted: p.spec.Conversation, opening: p.opening,
		typed: p.typed, readOnly: p.spec.Access == agent.ReadOnly}
	elapsed := p.exchange(ctx, message, limit, e)
	e.overran = elapsed >= p.spec.Timeout-clockSlack
	p.Tree.SyncStderr()
	e.stderr = p.stderr.snapshot()
	turn := e.judge()
	// What a command left running could edit files after the changes have been read.
	if !e.isClean(turn) || turn.MayHaveStartedProcess() && !p.Tree.IsAlone() {
		p.drainAndWait(ctx, e)
		turn = e.judge()
	}
	e.announce() // The id can come as late as the result.
	turn.Elapsed, turn.Warnings = elapsed, append(turn.Warnings, p.warnings...)

	p.stderr.nextTurn(e.stderr)
	p.history, p.spec.Conversation, p.opening = e.history, turn.Conversation, false
	p.wasClean = !p.Closed()
	p.turns++
	return turn, e
}

// exchange runs the turn until it has a result, agy ends, or we give up. It returns the time that counts.
func (p *process) exchange(ctx context.Context, message string, limit time.Duration, e *evidence) time.Duration {
	clock := agent.NewClock(limit + timeoutMargin)
	if e.wanted != "" && !e.sawInit && p.turns == 0 { // Only init shows whether agy knows the conversation.
		waiting, cancel := context.WithTimeout(ctx, initWait)
		err := p.gather(waiting, clock, e, func() bool { return e.sawInit })
		cancel()
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			e.stop(err)
			return 0
		}
	}
	if ctx.Err() != nil || e.isOver() {
		e.stop(ctx.Err())
		return 0
	}

	e.sent = true
	e.announce()
	p.Send(map[string]any{"event": "user", "message": map[string]string{"content": message}})
	err := p.gather(ctx, clock, e, func() bool { return e.sawInit || p.turns > 0 })
	if err == nil {
		clock.Start()
		e.announce()
		err = p.gather(ctx, clock, e, e.isOver)
	}
	e.stop(err)
	return clock.Elapsed()
}

// gather takes in events until enough reports true, or the turn is over.
func (p *process) gather(ctx context.Context, clock *agent.Clock, e *evidence, enough func() bool) error {
	for !enough() && !e.isOver() {
		next, err := p.Next(ctx, clock)
		if err != nil {
			return err
		}
		e.add(next)
	}
	return nil
}

// drainAndWait closes the process, and gathers what else it has to say about the turn.
func (p *process) drainAndWait(ctx context.Context, e *evidence) {
	hadFailed := e.judge().Err != nil
	grace, endGrace := context.WithCancel(ctx)
	defer endGrace()
	if e.wrongConversation() || e.abandoned != nil {
		endGrace()
	}
	e.exit, e.hung = p.Close(grace, func(next event) {
		if e.result == nil && e.steps.size <= agent.MaxTurnBytes {
			e.add(next)
		}
	})
	e.stderr = p.stderr.snapshot()
	if ctx.Err() != nil && !hadFailed { // What agy had left to say might have changed the verdict.
		e.abandon(context.Canceled)
	}
}

// idle waits until ctx ends, and reports whether agy has stayed alive and done nothing unasked.
func (p *process) idle(ctx context.Context) bool {
	for !p.Closed() {
		next, err := p.Next(ctx, nil)
		if err != nil {
			return errors.Is(err, ctx.Err()) && p.isQuiet()
		}
		if !p.acceptWhileIdle(next) {
			return false
		}
	}
	return false
}

// isQuiet reports whether agy is alive, and all that it has said since its last turn is harmless.
func (p *process) isQuiet() bool {
	for {
		next, found, err := p.Poll()
		if !found {
			break
		}
		if err != nil || !p.acceptWhileIdle(next) {
			return false
		}
	}
	p.Tree.SyncStderr()
	said := p.stderr.snapshot()
	return said.alarms == alarms{} && (p.turns > 0 || said.complaint == "")
}

// acceptWhileIdle allows a spare its init, and a process that has had a turn its noise.
func (p *process) acceptWhileIdle(next event) bool {
	if p.turns == 0 && next.init && !p.sawInit {
		p.sawInit, p.conversation = true, next.conversation
		p.started.Store(true)
		return true
	}
	return p.turns > 0 && next.isNoise()
}
