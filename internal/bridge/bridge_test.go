package bridge

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/fault"
)

// Most of this package is tested through the built binary, in cmd/agy-bridge.
// Here is what cannot be provoked from outside, or only slowly.

func TestAPanicFailsOneCall(t *testing.T) {
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == "args" { // logged just before agy starts
			panic("boom")
		}
		return slog.Attr{}
	}}))
	b := New(t.Context(), Config{Agy: os.Args[0], Timeout: time.Second, MaxConcurrent: 1, Log: log})
	defer b.Close()
	for range 2 { // the second needs the first one's slot
		result := b.Call(t.Context(), fmt.Appendf(nil, `{"prompt":"go","cwd":%q}`, t.TempDir()), nil)
		require.NotNil(t, result.Error)
		assert.Equal(t, "internal error: boom", result.Error.Message)
	}
}

func TestAResultThatBreaksItsSchemaBecomesAnError(t *testing.T) {
	result := Result{Status: "MAYBE", Response: "kept"}.checked()
	require.NotNil(t, result.Error)
	assert.Contains(t, result.Error.Message, "/status")
	assert.Equal(t, "kept", result.Response)
}

func TestHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(context.Background(), Request{})
		defer r.cancel()
		updates := r.watch()
		r.report("waiting")
		var heard []string
		result := r.await(t.Context(), new(25.0), updates, func(s string) { heard = append(heard, s) })
		assert.Equal(t, Running, result.Status)
		assert.Equal(t, []string{"waiting", "waiting (10s so far)", "waiting (20s so far)"}, heard)
	})
}

func TestQueue(t *testing.T) {
	q := queue{slots: 2}
	join := func(conversation string) *ticket {
		ticket, err := q.join(agy.Launch{Conversation: conversation})
		require.Nil(t, err)
		return ticket
	}
	first := join("")
	q.claim(first, "a")
	sameConversation, other, third := join("a"), join("b"), join("")
	assert.Equal(t, []*ticket{first, other}, q.running, "a busy conversation holds up no other")
	q.leave(first)
	assert.Equal(t, []*ticket{other, sameConversation}, q.running)
	assert.Equal(t, []*ticket{third}, q.waiting)

	for len(q.waiting) < maxWaiting {
		join("")
	}
	_, err := q.join(agy.Launch{})
	require.NotNil(t, err)
	assert.Equal(t, fault.Busy, err.Code)
}

func TestOnlyTheLastFinishedRunsAreKept(t *testing.T) {
	var table runs
	all := make([]run, maxFinished+2)
	for i := range all {
		if table.add(&all[i]); i > 0 {
			table.retire(&all[i])
		}
	}
	assert.NotNil(t, table.find(all[0].id), "it is still running")
	assert.Nil(t, table.find(all[1].id))
	assert.NotNil(t, table.find(all[2].id))
}
