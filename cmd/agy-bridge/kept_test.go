package main

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
)

func TestFollowUpReusesAgy(t *testing.T) {
	m := newMachine(t)
	stale := agytest.Then(agytest.Says("unsure")[:1], agytest.Finishes(rightAge)[2:])
	c, w := m.serve("--max-repairs=0"), m.playing(
		agytest.Then([]agytest.Cue{{Stderr: "warning: first"}}, agytest.Uses("edit_file", "Path", "/a"), agytest.Finishes(rightAge)),
		agytest.Finishes(rightAge), stale,
	)
	next := in(w, args{"jsonSchema": person})
	next["conversationId"] = *c.call(next).ok().ConversationID

	second := c.call(next).ok()
	assert.EqualValues(t, 100, second.Usage.TotalTokens)
	assert.Empty(t, second.EditedFiles)
	assert.Empty(t, second.Warnings)
	c.call(next).fails(fault.SchemaViolation)
	assert.Len(t, w.Journal(agytest.Launched), 1)
	m.awaitNothingLeft(w)
}

func TestAnyDifferenceStartsANewProcess(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(agytest.Says(rightAge))
	next := in(w, args{"conversationId": "c"})
	c.call(next).ok()
	for i, change := range []func(){
		func() { next["jsonSchema"] = person },
		func() { next["timeout"] = 60 },
		func() { next["readOnly"] = true },
		func() { m.saveAgySettings(`{"permissions":{"allow":["read_url(*)"]}}`) },
		func() {
			require.NoError(t, os.Rename(string(w), string(w)+" old"))
			require.NoError(t, os.CopyFS(string(w), os.DirFS(string(w)+" old")))
		},
	} {
		change()
		c.call(next).ok()
		require.Len(t, w.Journal(agytest.Launched), i+2)
		assert.Equal(t, 1, survivors(w), "two processes share a conversation")
	}
}

func TestAKeptProcessThatEnds(t *testing.T) {
	m := newMachine(t)
	c, resume := m.serve(), args{"conversationId": "c"}

	// It is alive when the follow-up is written, and exits without reading it.
	w := m.playing(agytest.Then(agytest.Says("1"), agytest.Sleeps(200*time.Millisecond), agytest.Exits(0)), agytest.Says("2"))
	c.call(in(w, resume)).ok()
	got := c.call(in(w, resume)).ok()
	assert.Equal(t, "2", got.Response)
	assert.Equal(t, 1, got.Attempts)

	// It reads the follow-up, which may therefore have run.
	w = m.playing(agytest.Says("1"), agytest.Exits(1), agytest.Says("sent twice"))
	c.call(in(w, resume)).ok()
	c.call(in(w, resume)).fails(fault.AgyFailed)
}

func TestAKeptProcessThatSpeaksUnaskedIsStopped(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(agytest.Then(agytest.Says("1"), agytest.Says("unasked")), agytest.Says("2"))
	c.call(in(w, args{"conversationId": "c"})).ok()
	m.awaitNothingLeft(w)
	assert.Equal(t, "2", c.call(in(w, args{"conversationId": "c"})).ok().Response)
}

func TestKeptProcessesGo(t *testing.T) {
	m := newMachine(t)
	for _, idle := range []string{"--idle=0", "--idle=50ms"} {
		w := m.playing()
		m.serve(idle).call(in(w, nil)).ok()
		m.awaitNothingLeft(w)
	}

	c := m.serve()
	refusal := agytest.Cue{Step: []byte(`{"state":"ERROR","step_type":"tool","tool_info":{"error":{"message":"Permission denied for mcp(x)"}}}`)}
	w := m.playing(agytest.Then(agytest.Uses("read_file", "Path", "/a"), []agytest.Cue{refusal}, agytest.Says("done")))
	c.call(in(w, nil)).ok()
	assert.Zero(t, survivors(w), "a process that was refused something is not kept")

	w = m.playing()
	for range 4 {
		c.call(in(w, nil)).ok()
	}
	eventually(t, "more than two are kept", func() bool { return survivors(w) == 2 })
	require.NoError(t, c.Close())
	assert.Zero(t, survivors(w))
}
