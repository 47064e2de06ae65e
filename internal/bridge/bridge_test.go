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
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
)

// Most of this package is tested through the built binary, in cmd/agy-bridge.
// Here is what cannot be provoked from outside, or only slowly.

// fake is a back end with no process, and its one session.
type fake struct {
	ask    func(ctx context.Context, limit time.Duration) agent.Turn
	closed int
}

func (*fake) Traits() agent.Traits                    { return agent.Traits{Name: "agy", MaxMessageBytes: 10_000} }
func (*fake) Program(context.Context) (string, error) { return "/no/such/program", nil }
func (*fake) Check(agent.Spec) error                  { return nil }
func (*fake) Rules([]string) (agent.Rules, error)     { return agent.Rules{}, nil }
func (*fake) Diagnose(context.Context) agent.Report   { return nil }
func (*fake) Starting() bool                          { return false }
func (*fake) Idle(context.Context) bool               { return false }
func (f *fake) Close(context.Context)                 { f.closed++ }

func (f *fake) Start(context.Context, agent.Spec) (agent.Session, error) { return f, nil }

func (f *fake) Ask(ctx context.Context, _ agent.Message, limit time.Duration, _ agent.Observer) agent.Turn {
	return f.ask(ctx, limit)
}

func newBridge(t *testing.T, backend agent.Backend) (*Bridge, Request) {
	b := New(t.Context(), Config{
		Backends: []agent.Backend{backend}, Timeout: time.Minute, MaxTimeout: time.Hour, MaxRepairs: 5, MaxConcurrent: 1, ItemsPerTurn: 1, StateDir: t.TempDir(), KeepRuns: time.Hour, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(b.Close)
	return b, Request{Prompt: "go", Cwd: t.TempDir(), ReadOnly: new(true)}
}

func untilCancelled(ctx context.Context, _ time.Duration) agent.Turn {
	<-ctx.Done()
	return agent.Turn{Err: ctx.Err()}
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

func TestHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, request := newBridge(t, &fake{ask: untilCancelled})
		request.Wait = new(25.0)
		var heard []string
		result := b.Call(t.Context(), request, Listener{Event: func(e agent.Event) { heard = append(heard, e.Text) }})
		assert.Equal(t, runs.Running, result.Status)
		assert.Equal(t, []string{"starting agy", "starting agy (10s so far)", "starting agy (20s so far)"}, heard)
	})
}

func TestOnlySoManyCallsWait(t *testing.T) {
	b, request := newBridge(t, &fake{ask: untilCancelled})
	request.Wait = new(0.0)
	for range 1 + 256 {
		require.Equal(t, runs.Running, b.Call(t.Context(), request, Listener{}).Status)
	}
	assert.Equal(t, fault.Busy, b.Call(t.Context(), request, Listener{}).Error.Code)
	request.Items, request.JSONSchema = []string{"a"}, []byte("{}")
	assert.Equal(t, fault.Busy, b.Call(t.Context(), request, Listener{}).Error.Code)
}
