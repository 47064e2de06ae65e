package bridge

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
)

// Most of this package is tested through the built binary, in cmd/agy-bridge.
// Here is what cannot be provoked from outside, or only slowly.

// fake is a back end with no process, and its one session.
type fake struct {
	ask    func(ctx context.Context, limit time.Duration) agent.Turn
	closed int
}

func (*fake) Traits() agent.Traits                              { return agent.Traits{Name: "agy", MaxMessageBytes: 1000} }
func (*fake) Program(context.Context) (string, *fault.Error)    { return "/no/such/program", nil }
func (*fake) Check(agent.Spec) *fault.Error                     { return nil }
func (*fake) Denied([]string) (func(string) bool, *fault.Error) { return nil, nil }
func (*fake) Diagnose(context.Context) agent.Report             { return nil }
func (*fake) Idle(context.Context) bool                         { return false }
func (f *fake) Close(context.Context)                           { f.closed++ }

func (f *fake) Start(context.Context, agent.Spec) (agent.Session, *fault.Error) { return f, nil }

func (f *fake) Ask(ctx context.Context, _ agent.Message, limit time.Duration, _ agent.Observer) agent.Turn {
	return f.ask(ctx, limit)
}

func newBridge(t *testing.T, backend agent.Backend) (*Bridge, Request) {
	b := New(t.Context(), Config{
		Backends: []agent.Backend{backend}, Timeout: time.Minute, MaxRepairs: 5, MaxConcurrent: 1, StateDir: t.TempDir(), KeepRuns: time.Hour, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(b.Close)
	return b, Request{Prompt: "go", Cwd: t.TempDir(), ReadOnly: new(true)}
}

func untilCancelled(ctx context.Context, _ time.Duration) agent.Turn {
	<-ctx.Done()
	return agent.Turn{Err: fault.Stopped()}
}

func TestAPanicFailsOneCall(t *testing.T) {
	backend := &fake{ask: func(context.Context, time.Duration) agent.Turn { panic("boom") }}
	b, request := newBridge(t, backend)
	for range 2 { // The second needs the first one's slot.
		result := b.Call(t.Context(), request, Listener{})
		require.NotNil(t, result.Error)
		assert.Equal(t, "internal error: boom", result.Error.Message)
	}
	assert.Equal(t, 2, backend.closed)
}

func TestRepairsShareTheTimeout(t *testing.T) {
	var limits []time.Duration
	b, request := newBridge(t, &fake{ask: func(_ context.Context, limit time.Duration) agent.Turn {
		limits = append(limits, limit)
		return agent.Turn{Conversation: "c", Text: "1", Reply: answer.Reply{Text: "1"}, Elapsed: 25 * time.Second}
	}})
	request.JSONSchema = []byte(`{"type":"string"}`)
	result := b.Call(t.Context(), request, Listener{})
	assert.Equal(t, []time.Duration{60 * time.Second, 35 * time.Second, 10 * time.Second}, limits)
	assert.Equal(t, []any{fault.Timeout, "1"}, []any{result.Error.Code, result.Response})
}

func TestAResultThatBreaksItsSchemaBecomesAnError(t *testing.T) {
	result := Result{Status: "MAYBE", Response: "kept"}.checked()
	require.NotNil(t, result.Error)
	assert.Contains(t, result.Error.Message, "/status")
	assert.Equal(t, "kept", result.Response)
}

func TestHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, request := newBridge(t, &fake{ask: untilCancelled})
		request.Wait = new(25.0)
		var heard []string
		result := b.Call(t.Context(), request, Listener{Progress: func(s string) { heard = append(heard, s) }})
		assert.Equal(t, Running, result.Status)
		assert.Equal(t, []string{"starting agy", "starting agy (10s so far)", "starting agy (20s so far)"}, heard)
	})
}

func TestOnlySoManyCallsWait(t *testing.T) {
	b, request := newBridge(t, &fake{ask: untilCancelled})
	request.Wait = new(0.0)
	for range 1 + maxWaiting {
		require.Equal(t, Running, b.Call(t.Context(), request, Listener{}).Status)
	}
	assert.Equal(t, fault.Busy, b.Call(t.Context(), request, Listener{}).Error.Code)
}

func TestQueue(t *testing.T) {
	q := queue{capacity: 2}
	first, second, third, fourth, other := q.join("a"), q.join("a"), q.join("a"), q.join("a"), q.join("b")
	ready := func() []bool { return []bool{second.isReady(), third.isReady(), fourth.isReady(), other.isReady()} }
	assert.Equal(t, []bool{true, false, false, true}, ready())
	third.leave()
	assert.Equal(t, []bool{true, false, false, true}, ready(), "one that was only waiting makes no room")
	first.leave()
	first.leave()
	assert.Equal(t, []bool{true, false, true, true}, ready())
}

func TestListsAreBounded(t *testing.T) {
	var turn agent.Turn
	for i := range 2 * maxEditedFiles {
		name := string(rune('一' + i))
		turn.Tools = append(turn.Tools, agent.ToolCall{Name: name, Kind: agent.Write, Paths: []string{name}, Outcome: agent.Succeeded},
			agent.ToolCall{Kind: agent.Command, Target: name, Outcome: agent.Refused, Problem: name})
	}
	r := summarize([]agent.Turn{turn})
	assert.Equal(t, []int{maxEditedFiles, maxToolNames, agent.MaxRefusals, maxCommands}, []int{len(r.EditedFiles), len(r.ToolCalls), len(r.DeniedActions), len(r.Commands)})
	assert.Equal(t, turn.Tools[len(turn.Tools)-1].Target, r.Commands[maxCommands-1].Command)
	assert.Equal(t, []string{cutShortWarning}, r.Warnings)
}

func TestWhichCommandsReadAFile(t *testing.T) {
	for command, want := range map[string]bool{
		"0 cat /a/input.txt": true, "0 wc -l /a/input.txt && sed -n 1,9p /a/input.txt": true, "1 grep ERROR /a/input.txt": true,
		"1 cat /a/input.txt": false, "0 ls -l /a/input.txt; cat other": false, "0 wc -l /a/input.txt": false,
	} {
		call := agent.ToolCall{Kind: agent.Command, Outcome: agent.Succeeded, Target: command[2:], ExitCode: new(int(command[0] - '0'))}
		assert.Equal(t, want, reads(call, "input.txt"), command)
	}
}

func TestWhichItemsNameAFile(t *testing.T) {
	for item, want := range map[string]string{
		"/p/src/a.go": "/p/src/a.go", "src/a.go": "src/a.go", "./a.go": "a.go", "Is `a.go` right? See a.go.": "a.go", "a.go:12": "a.go",
		"lib/a.go": "", "data.go": "", "a.gox": "", "a.go.bak": "",
	} {
		assert.Equal(t, want, mention(item, "/p/src/a.go"), item)
	}
}
