package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/fault"
)

func held(answer string) []agytest.Cue {
	return agytest.Then(agytest.Begins("so far"), agytest.Holds(), agytest.Says(answer))
}

func TestCollectingARun(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(held("late"))
	running := c.call(in(w, args{"wait": 0}))
	require.Equal(t, bridge.Running, running.Status)
	awaitHold(t, w)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	<-c.start(ctx, args{"runId": running.RunID})
	assert.Equal(t, bridge.Running, c.call(args{"runId": running.RunID, "wait": 0.05}).Status, "cancelling a collector leaves the run going")
	c.call(args{"runId": running.RunID, "jsonSchema": person}).fails(fault.InvalidArgument)
	c.call(args{"runId": running.RunID, "sandbox": false}).fails(fault.InvalidArgument)

	require.NoError(t, w.Release())
	first := c.call(args{"runId": running.RunID, "prompt": "", "sandbox": true}).ok()
	assert.Equal(t, "late", first.Response)
	assert.Equal(t, first.text, c.call(args{"runId": running.RunID, "cancel": true}).text)
}

func TestCancellingARun(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(held("late"))
	id := c.call(in(w, args{"wait": 0})).RunID
	awaitHold(t, w)
	got := c.call(args{"runId": id, "cancel": true})
	got.fails(fault.Cancelled)
	assert.Equal(t, "so far", got.Response)
	assert.Zero(t, survivors(w))
}

func TestARunNobodyKnowsOfIsStopped(t *testing.T) {
	m := newMachine(t)
	w := m.playing(held("late"))
	ctx, cancel := context.WithCancel(t.Context())
	m.serve().start(ctx, in(w, args{"wait": 60}))
	awaitHold(t, w)
	cancel()
	m.awaitNothingLeft(w)
}

func TestQueueing(t *testing.T) {
	m := newMachine(t)
	c, first, second, never := m.serve("--max-concurrent=1"), m.playing(held("1")), m.playing(), m.playing()
	c.call(in(first, args{"wait": 0}))
	dropped := c.call(in(never, args{"wait": 0})).RunID
	patient := c.call(in(second, args{"wait": 0, "timeout": 0.5})).RunID

	assert.True(t, c.call(in(never, args{"timeout": 0.6})).fails(fault.Busy).Retryable)
	c.call(args{"runId": dropped, "cancel": true}).fails(fault.Cancelled)
	assert.Empty(t, second.Journal(agytest.Launched))
	require.NoError(t, first.Release())
	c.call(args{"runId": patient}).ok()
	assert.Empty(t, never.Journal(agytest.Launched))
}

func TestANewConversationIsLockedOnceItHasAnID(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(held("1"))
	run := args{"runId": c.call(in(w, args{"wait": 0})).RunID, "wait": 0}
	eventually(t, "no conversation id", func() bool { return c.call(run).ConversationID != nil })
	c.call(in(w, args{"conversationId": *c.call(run).ConversationID, "timeout": 0.1})).fails(fault.Busy)
}
