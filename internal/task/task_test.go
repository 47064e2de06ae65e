package task

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
)

// session is an agent with no process, whose turns come from a function.
type session struct {
	ask    func(message agent.Message, limit time.Duration) agent.Turn
	closed atomic.Int32
}

func (*session) Idle(context.Context) bool { return false }
func (*session) Starting() bool            { return false }
func (s *session) Close(context.Context)   { s.closed.Add(1) }

func (s *session) Ask(_ context.Context, message agent.Message, limit time.Duration, _ agent.Observer) agent.Turn {
	return s.ask(message, limit)
}

// echo takes 25 seconds of the limit to repeat its message.
func echo(message agent.Message, _ time.Duration) agent.Turn {
	return agent.Turn{Conversation: "c", Text: message.Text, Elapsed: 25 * time.Second}
}

func newRunner(s *session) *Runner {
	slots := make(chan struct{}, 3)
	return &Runner{
		MaxRepairs: 2,
		Open:       func(context.Context, agent.Spec) (agent.Session, error) { return s, nil },
		Guard:      func(context.Context, agent.Spec) error { return nil },
		Keep:       func(agent.Session, agent.Spec) bool { return false },
		Emit:       func(agent.Event) {},
		Slot: func(context.Context) (func(), error) {
			slots <- struct{}{}
			return func() { <-slots }, nil
		},
	}
}

// saysOneOf is the condition that the last turn's text is among texts. It asks for the first.
func saysOneOf(texts ...string) Condition {
	return func(_ context.Context, turns []agent.Turn) error {
		if slices.Contains(texts, turns[len(turns)-1].Text) {
			return nil
		}
		return &Repair{Message: agent.Message{Text: texts[0]}, Err: errors.New("want " + texts[0])}
	}
}

func TestAllConditionsMustHoldAfterTheSameTurn(t *testing.T) {
	s := &session{ask: echo}
	spec := agent.Spec{Timeout: time.Hour}
	turns, err := newRunner(s).Run(t.Context(), Task{Spec: spec, Conditions: []Condition{saysOneOf("a", "b"), saysOneOf("b")}})
	require.NoError(t, err)
	assert.Len(t, turns, 3)

	turns, err = newRunner(s).Run(t.Context(), Task{Spec: spec, Conditions: []Condition{saysOneOf("a"), saysOneOf("b")}})
	require.EqualError(t, err, "want a")
	assert.Len(t, turns, 3)
	assert.EqualValues(t, 2, s.closed.Load())
}

func TestRepairsShareTheTimeout(t *testing.T) {
	var limits []time.Duration
	r := newRunner(&session{ask: func(_ agent.Message, limit time.Duration) agent.Turn {
		limits = append(limits, limit)
		return echo(agent.Message{}, limit)
	}})
	r.MaxRepairs = 5
	_, err := r.Run(t.Context(), Task{Spec: agent.Spec{Timeout: time.Minute}, Conditions: []Condition{saysOneOf("a")}})
	assert.Equal(t, fault.Timeout, fault.CodeOf(err))
	assert.Equal(t, []time.Duration{60 * time.Second, 35 * time.Second, 10 * time.Second}, limits)
}

func TestNoConditionCanAcceptAFailedTurn(t *testing.T) {
	for _, code := range []fault.Code{fault.NoAnswer, fault.Timeout} {
		r := newRunner(&session{ask: func(agent.Message, time.Duration) agent.Turn { return agent.Turn{Err: fault.New(code, "")} }})
		_, err := r.Run(t.Context(), Task{Conditions: []Condition{saysOneOf("")}})
		assert.Equal(t, code, fault.CodeOf(err))
	}
}

func TestNothingIsSentIfPrepareFails(t *testing.T) {
	s := &session{}
	turns, err := newRunner(s).Run(t.Context(), Task{Prepare: func(context.Context) error { return errors.New("no room") }})
	require.EqualError(t, err, "no room")
	assert.Empty(t, turns)
	assert.EqualValues(t, 1, s.closed.Load())
}

// partsSaying has a part for each text, which gives its turns' count.
func partsSaying(texts ...string) (parts []Part[int]) {
	for _, text := range texts {
		parts = append(parts, func(ctx context.Context, run RunFunc) (int, error) {
			turns, err := run(ctx, func() (Task, error) { return Task{Message: agent.Message{Text: text}}, nil })
			return len(turns), err
		})
	}
	return parts
}

func TestMapYieldsInOrderAndStopsForAllOrNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRunner(&session{ask: func(m agent.Message, _ time.Duration) agent.Turn {
			turn := agent.Turn{Conversation: "c"}
			time.Sleep(map[string]time.Duration{"slow": time.Hour, "": time.Minute}[m.Text] + time.Second)
			if code := fault.Code(m.Text); slices.Contains(fault.Codes(), code) {
				turn.Err = fault.New(code, "")
			}
			return turn
		}})
		var turns []int
		var codes []fault.Code
		for n, err := range Map(t.Context(), r, slices.Values(partsSaying("slow", "timeout", "", "quota_exhausted", "", ""))) {
			turns, codes = append(turns, n), append(codes, fault.CodeOf(err))
		}
		assert.Equal(t, []int{1, 1, 1, 1, 0, 0}, turns)
		assert.Equal(t, []fault.Code{"", fault.Timeout, "", fault.QuotaExhausted, fault.QuotaExhausted, fault.QuotaExhausted}, codes)
	})
}

func TestWhenAnAnswerRestsOnNothing(t *testing.T) {
	call := func(kind agent.Kind, outcome agent.Outcome) agent.ToolCall {
		return agent.ToolCall{Kind: kind, Outcome: outcome, Target: "a", Paths: []string{"a"}}
	}
	failedRead, failedCommand := call(agent.Read, agent.Failed), call(agent.Command, agent.Failed)
	for name, c := range map[string]struct {
		tools          []agent.ToolCall
		noTool, noRead bool
	}{
		"no tools":              {},
		"one is unfinished":     {tools: []agent.ToolCall{call(agent.Command, agent.Unfinished)}},
		"all failed":            {[]agent.ToolCall{failedCommand}, true, false},
		"a search is no read":   {[]agent.ToolCall{failedRead, call(agent.WebSearch, agent.Succeeded)}, false, true},
		"a command is a read":   {tools: []agent.ToolCall{failedRead, call(agent.Command, agent.Succeeded)}},
		"a look before a write": {tools: []agent.ToolCall{failedRead, call(agent.Write, agent.Succeeded)}},
	} {
		assert.Equal(t, c.noTool, ifNoToolWorked(c.tools) != nil, name)
		assert.Equal(t, c.noRead, ifNoReadWorked(c.tools) != nil, name)
	}
}

func TestNoTaskFollowsInputThatMayBeLost(t *testing.T) {
	for name, lead := range map[string]agent.Turn{"no conversation": {}, "compacted": {Conversation: "c", Compacted: true}, "no time left": {Conversation: "c", Elapsed: time.Hour}} {
		asked := 0
		r := newRunner(&session{ask: func(agent.Message, time.Duration) agent.Turn {
			asked++
			return lead
		}})
		_, err := r.Run(t.Context(), Task{Spec: agent.Spec{Timeout: time.Minute}, Lead: []agent.Message{{}}})
		require.Error(t, err, name)
		assert.Equal(t, 1, asked, name)
	}
}

func TestMapWaitsWhileTheAgentIsUnavailable(t *testing.T) {
	for name, c := range map[string]struct {
		// The agent is unavailable for outage, and asks for the wait named.
		outage, named time.Duration
		// tries are the seconds at which the three slots sent messages.
		tries []int
		code  fault.Code
	}{
		"the wait that it names": {5 * time.Second, 10 * time.Second, []int{0, 11, 12}, ""},
		"a growing wait":         {10 * time.Second, 0, []int{0, 3, 8, 17, 18}, ""},
		"four tries":             {time.Hour, 0, []int{0, 3, 8, 17}, fault.Unavailable},
		"too long a wait":        {time.Hour, time.Hour, []int{0}, fault.Unavailable},
	} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var tries []int
			start := time.Now()
			r := newRunner(&session{ask: func(agent.Message, time.Duration) (turn agent.Turn) {
				mu.Lock()
				tries = append(tries, int(time.Since(start).Seconds()))
				mu.Unlock()
				if time.Since(start) < c.outage {
					turn.Err = &fault.Error{Code: fault.Unavailable, RetryAfterSeconds: int(c.named.Seconds())}
				}
				time.Sleep(time.Second)
				return turn
			}})
			for _, err := range Map(t.Context(), r, slices.Values(partsSaying("", "", "", ""))) {
				assert.Equal(t, c.code, fault.CodeOf(err), name)
			}
			assert.Equal(t, c.tries, slices.Compact(tries), name)
		})
	}
}
