package codex

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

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
	// thread is the id, once it is open. It goes in spec only when a turn has begun, since only then can it be resumed.
	thread string
	// total is the thread's latest count of tokens.
	total tokens

	schema *agent.SchemaForm
}

func (s *session) Ask(ctx context.Context, message agent.Message, limit time.Duration, emit agent.Observer) agent.Turn {
	clock := agent.NewClock(limit)
	turn := s.schema.Ask(func() (agent.Turn, bool) {
		e := &evidence{emit: emit, threadTotal: s.total}
		e.stopped = s.run(ctx, clock, message, e)
		s.total = e.threadTotal
		e.toolErrors = s.client.takeToolErrors()
		return e.judge(), e.refusedSchema()
	})
	turn.Elapsed = clock.Elapsed()
	// A finished turn does not end its commands, which could edit files after the changes have been read.
	if turn.MayHaveStartedProcess() && !s.client.Tree.IsAlone() {
		s.Close(ctx)
	}
	turn.Warnings = append(turn.Warnings, s.policy.warnings...)
	if fault.CodeOf(turn.Err) != fault.ConversationNotFound {
		turn.Conversation = s.spec.Conversation
	}
	return turn
}

// open starts or resumes the thread, and checks its policy.
func (s *session) open(ctx context.Context, clock *agent.Clock) error {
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
func (s *session) connect(ctx context.Context, clock *agent.Clock) (userConfig, error) {
	for restarted := false; ; restarted = true {
		if err := s.client.greet(ctx, clock); err != nil {
			return userConfig{}, err
		}
		user, err := s.client.readConfig(ctx, clock, s.spec)
		withheld := slices.DeleteFunc(user.providerKeys(), func(name string) bool {
			return os.Getenv(name) == "" || slices.ContainsFunc(s.client.env, func(entry string) bool {
				return strings.HasPrefix(entry, name+"=")
			})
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

// run sends the message, and gathers the turn's notifications. It returns why the turn did not reach its end.
func (s *session) run(ctx context.Context, clock *agent.Clock, message agent.Message, e *evidence) error {
	if s.client.Closed() {
		next, err := s.backend.startClient(ctx, s.spec)
		if err != nil {
			return err
		}
		s.client, s.thread = next, ""
	}
	if s.thread == "" {
		if err := s.open(ctx, clock); err != nil {
			return err
		}
	}
	clock.Start()
	params := object{"threadId": s.thread,
		"input": []object{{"type": "text", "text": message.Join(s.schema.Note(message))}}}
	if s.spec.Effort != "" {
		params["effort"] = s.spec.Effort
	}
	if s.schema.Dialect != nil {
		params["outputSchema"] = s.schema.Dialect
	}
	var reply struct {
		Turn struct {
			ID string `json:"id"`
		} `json:"turn"`
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// Once it is sent the turn may run, so a cancel waits a moment for the id by which to interrupt it.
	sending, release := withGrace(ctx)
	defer release()
	if err := s.client.call(sending, clock, "turn/start", params, &reply); err != nil {
		return err
	}
	if reply.Turn.ID == "" {
		return unsupported("Codex does not name the turn that it started")
	}
	s.spec.Conversation, e.thread, e.turn = s.thread, s.thread, reply.Turn.ID
	e.emit(agent.Event{Kind: agent.Sent, Text: s.thread})
	for _, m := range s.client.early {
		e.add(m)
	}
	s.client.early = nil
	err := s.listen(ctx, clock, e)
	if err != nil {
		s.interrupt(ctx, e)
	}
	return err
}

func (s *session) listen(ctx context.Context, clock *agent.Clock, e *evidence) error {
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
	_ = s.listen(grace, nil, e) // Why we stopped is known already.
}

// Idle is never worth it: Codex starts in a moment, and an idle one would hold its thread's lock.
func (s *session) Idle(context.Context) bool { return false }

func (s *session) Starting() bool { return s.thread == "" }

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
