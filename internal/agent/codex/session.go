package codex

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
)

// interruptGrace is how long Codex has to end a turn that we interrupt.
const interruptGrace = 300 * time.Millisecond

// session is one conversation, which Codex calls a thread.
type session struct {
	backend *backend
	spec    agent.Spec
	client  *client
	policy  policy
	// thread is the id, once it is open. It can be resumed only after a turn has begun in it.
	thread string
	begun  bool
	// total is the thread's latest count of tokens.
	total tokens

	// schema is the copy that Codex gets. It is nil when the schema goes in words.
	schema  jsontext.Value
	wrapped bool
}

func (s *session) Ask(ctx context.Context, message agent.Message, limit time.Duration, observer agent.Observer) agent.Turn {
	clock := agent.NewClock(limit)
	e := &evidence{observer: observer, threadTotal: s.total}
	if s.thread == "" {
		e.stopped = s.open(ctx, clock)
	}
	if e.stopped == nil {
		clock.Start()
		s.run(ctx, clock, message, e)
		if s.schema != nil && e.refusedSchema() { // Nothing has run.
			s.schema, s.wrapped, e = nil, false, &evidence{observer: observer, threadTotal: e.threadTotal}
			s.run(ctx, clock, message, e)
		}
	}
	s.total = e.threadTotal
	e.toolErrors = s.client.takeToolErrors()
	turn := e.judge()
	turn.Elapsed, turn.Reply.Wrapped, turn.Warnings = clock.Elapsed(), s.wrapped, append(turn.Warnings, s.policy.warnings...)
	switch {
	case turn.Err != nil && turn.Err.Code == fault.ConversationNotFound:
	case s.begun:
		turn.Conversation = s.thread
	default:
		turn.Conversation = s.spec.Conversation
	}
	return turn
}

// open starts or resumes the thread, and checks its policy.
func (s *session) open(ctx context.Context, clock *agent.Clock) *fault.Error {
	user, err := s.connect(ctx, clock)
	if err == nil && s.spec.Access != agent.Unrestricted {
		err = s.client.checkSandbox(ctx, clock)
	}
	if err != nil {
		return err
	}
	s.policy = newPolicy(s.spec, user, s.client.keys)
	method, params := "thread/start", maps.Clone(s.policy.params)
	if s.spec.Conversation != "" {
		method = "thread/resume"
		maps.Copy(params, object{"threadId": s.spec.Conversation, "cwd": s.spec.Dirs[0], "excludeTurns": true})
	}
	var reply threadReply
	if err := s.client.call(ctx, clock, method, params, &reply); err != nil {
		return err
	}
	if err := s.policy.verify(reply); err != nil {
		return err
	}
	if s.spec.Conversation != "" && reply.Thread.ID != s.spec.Conversation {
		return fault.New(fault.ConversationNotFound, "Codex does not know the conversation %q", s.spec.Conversation)
	}
	s.thread = reply.Thread.ID
	return nil
}

// connect greets Codex and reads its configuration. If its model provider needs a
// secret that we withheld, it starts Codex again with that.
func (s *session) connect(ctx context.Context, clock *agent.Clock) (userConfig, *fault.Error) {
	for restarted := false; ; restarted = true {
		if err := s.client.greet(ctx, clock); err != nil {
			return userConfig{}, err
		}
		user, err := s.client.readConfig(ctx, clock, s.spec)
		withheld := slices.DeleteFunc(user.providerKeys(), func(name string) bool {
			return os.Getenv(name) == "" || slices.ContainsFunc(s.client.env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
		})
		if err != nil || len(withheld) == 0 || restarted {
			return user, err
		}
		s.backend.mu.Lock()
		s.backend.providerKeys = append(s.backend.providerKeys, withheld...)
		s.backend.mu.Unlock()
		s.Close(ctx)
		next, err := s.backend.startClient(ctx, s.spec)
		if err != nil {
			return userConfig{}, err
		}
		s.client = next
	}
}

// run sends the message, and gathers the turn's notifications until it ends or we give up.
func (s *session) run(ctx context.Context, clock *agent.Clock, message agent.Message, e *evidence) {
	var note string
	switch {
	case s.spec.Schema != nil && s.schema == nil && !message.Repair:
		note = s.spec.Schema.Instruction()
	case message.Repair:
		note = agent.RepairInWords
	}
	params := object{"threadId": s.thread, "input": []object{{"type": "text", "text": message.Join(note)}}}
	if s.spec.Effort != "" {
		params["effort"] = s.spec.Effort
	}
	if s.schema != nil {
		params["outputSchema"] = s.schema
	}
	var reply struct {
		Turn struct {
			ID string `json:"id"`
		} `json:"turn"`
	}
	if ctx.Err() != nil {
		e.stopped = fault.Stopped()
		return
	}
	// Once it is sent the turn may run, so a cancel waits a moment for the id by which to interrupt it.
	sending, release := withGrace(ctx)
	defer release()
	e.stopped = s.client.call(sending, clock, "turn/start", params, &reply)
	if e.stopped == nil && reply.Turn.ID == "" {
		e.stopped = unsupported("Codex does not name the turn that it started")
	}
	if e.stopped != nil {
		return
	}
	s.begun, e.thread, e.turn = true, s.thread, reply.Turn.ID
	e.observer.Began(s.thread)
	for _, m := range s.client.early {
		e.add(m)
	}
	s.client.early = nil
	if err := s.listen(ctx, clock, e); err != nil {
		e.stopped = err
		s.interrupt(ctx, e)
	}
}

func (s *session) listen(ctx context.Context, clock *agent.Clock, e *evidence) *fault.Error {
	for e.end == nil {
		m, err := s.client.receive(ctx, clock)
		if err != nil {
			return err
		}
		e.add(m)
		if e.size > agent.MaxTurnBytes {
			return agent.TooLarge("Codex", "one turn", agent.MaxTurnBytes)
		}
	}
	return nil
}

// interrupt ends the turn in good order, so that the conversation can be resumed.
func (s *session) interrupt(ctx context.Context, e *evidence) {
	if s.client.Closed() {
		return
	}
	s.client.request("turn/interrupt", object{"threadId": e.thread, "turnId": e.turn})
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), interruptGrace)
	defer cancel()
	_ = s.listen(grace, agent.NewClock(0), e) // Why we stopped is known already.
}

// Idle is never worth it: Codex starts in a moment, and an idle one would hold its thread's lock.
func (s *session) Idle(context.Context) bool { return false }

// Close always ends Codex's input first. On a signal it would exit with no clean-up.
func (s *session) Close(ctx context.Context) {
	grace, release := withGrace(ctx)
	defer release()
	s.client.Close(grace, func(message) {})
}

// withGrace returns a context that ends a moment after ctx does.
func withGrace(ctx context.Context) (_ context.Context, release func()) {
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(interruptGrace, cancel) })
	return grace, func() {
		stop()
		cancel()
	}
}
