package main

import (
	"os"
	"path/filepath"
	"runtime"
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
		func() { m.write(inside(w, "AGENTS.md"), "A new rule.") },
		func() {
			if runtime.GOOS == "windows" { // A directory that a process is in cannot be renamed there.
				m.write(inside(w, "GEMINI.md"), "Another.")
				return
			}
			require.NoError(t, os.Rename(string(w), string(w)+" old"))
			require.NoError(t, os.Mkdir(string(w), 0o700))
			require.NoError(t, os.Rename(filepath.Join(string(w)+" old", "AGENTS.md"), inside(w, "AGENTS.md")))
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
	for _, leftBehind := range [][]agytest.Cue{
		agytest.Tries("call_mcp_tool", "ToolName", "x", "Permission denied for mcp(x)"), agytest.Uses("schedule", "Prompt", "later"),
	} {
		w := m.playing(agytest.Then(agytest.Uses("read_file", "Path", "/a"), leftBehind, agytest.Says("done")))
		c.call(in(w, nil)).ok()
		assert.Zero(t, survivors(w), "a process that was refused something, or may act by itself, is not kept")
	}

	w := m.playing()
	for i := range 5 {
		c.call(in(w, args{"timeout": 10 + i})).ok()
	}
	eventually(t, "more than three are kept", func() bool { return survivors(w) == 3 })
	require.NoError(t, c.Close())
	assert.Zero(t, survivors(w))
}

// servedBy says which launch, counted from 0, got the latest message.
func servedBy(w agytest.Workspace) (position int) {
	messages := w.Journal(agytest.Received)
	for i, launch := range w.Journal(agytest.Launched) {
		if launch.PID == messages[len(messages)-1].PID {
			position = i
		}
	}
	return position
}

// withSpares makes two calls in a row, and waits for the spares that this starts.
func withSpares(t *testing.T, c *client, w agytest.Workspace, arguments args) (conversation string) {
	c.call(arguments).ok()
	require.Len(t, w.Journal(agytest.Launched), 1, "one call is no pattern")
	conversation = *c.call(arguments).ok().ConversationID
	eventually(t, "there are no spares", func() bool { return len(w.Journal(agytest.Launched)) == 4 })
	return conversation
}

func TestSparesServeRepeatedCallsAndSpareTheNewestKept(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing()
	conversation := withSpares(t, c, w, in(w, nil))
	eventually(t, "more than three are idle", func() bool { return survivors(w) == 3 })
	c.call(in(w, args{"conversationId": conversation})).ok()
	assert.Len(t, w.Journal(agytest.Launched), 4)

	assert.NotEqual(t, conversation, *c.call(in(w, nil)).ok().ConversationID)
	position := servedBy(w)
	assert.Less(t, position, 4, "no spare was used")
	eventually(t, "the spare is not replaced", func() bool { return len(w.Journal(agytest.Launched)) == 5 })
}

func TestASpareServesOnlyItsOwnLaunch(t *testing.T) {
	for name, change := range map[string]func(m *machine, w agytest.Workspace, arguments args){
		"access":    func(_ *machine, _ agytest.Workspace, arguments args) { arguments["readOnly"] = true },
		"schema":    func(_ *machine, _ agytest.Workspace, arguments args) { arguments["jsonSchema"] = `{"type":"object"}` },
		"workspace": func(m *machine, _ agytest.Workspace, arguments args) { arguments["addDirs"] = []string{m.temp} },
		"rules":     func(m *machine, w agytest.Workspace, _ args) { m.write(inside(w, ".agents/rules/a.md"), "Be brief.") },
		"settings":  func(m *machine, _ agytest.Workspace, _ args) { m.saveAgySettings("{}") },
		"death": func(m *machine, w agytest.Workspace, _ args) {
			for _, launch := range w.Journal(agytest.Launched) {
				if process, err := os.FindProcess(launch.PID); err == nil {
					_ = process.Kill() // The first may have gone already.
				}
			}
			eventually(m.tb, "they do not die", func() bool { return survivors(w) == 0 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			c, w := m.serve(), m.playing(agytest.Finishes(rightAge))
			arguments := in(w, args{"jsonSchema": person})
			withSpares(t, c, w, arguments)
			change(m, w, arguments)
			assert.Equal(t, 1, c.call(arguments).ok().Attempts)
			position := servedBy(w)
			assert.GreaterOrEqual(t, position, 4)
		})
	}
}

func TestASpareDoesNotPassAGuard(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing()
	withSpares(t, c, w, in(w, nil))
	m.write(inside(w, ".agents/hooks.json"), hook)
	c.call(in(w, nil)).fails(fault.NotAllowed)
	assert.Len(t, w.Journal(agytest.Received), 2)
}

func TestAProcessIsKeptAfterACommandOnlyIfItIsAlone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can tell")
	}
	m := newMachine(t)
	c, ran := m.serve(), agytest.Then(agytest.Uses("run_command", "CommandLine", "make"), agytest.Says("ok"))
	alone, followed := m.playing(ran), m.playing(agytest.Then(agytest.Orphans(), ran))
	c.call(in(alone, nil)).ok()
	c.call(in(followed, nil)).ok()
	assert.Equal(t, []int{1, 0}, []int{survivors(alone), survivors(followed)})
}

func TestACommandStopsTheSparesThatAreStarting(t *testing.T) {
	m := newMachine(t)
	ran := agytest.Then(agytest.Holds(), agytest.Uses("run_command", "CommandLine", "make"), agytest.Says("ok"))
	w := m.workspace(agytest.Script{Launches: [][]agytest.Cue{nil}, Turns: [][]agytest.Cue{agytest.Says("ok"), ran}})
	c := m.serve()
	c.call(in(w, nil)).ok()
	replies := c.start(t.Context(), in(w, nil))
	awaitHold(t, w)
	eventually(t, "there are no spares", func() bool { return len(w.Journal(agytest.Launched)) == 4 })
	require.NoError(t, w.Release())
	(<-replies).ok()
	eventually(t, "they are not replaced", func() bool { return len(w.Journal(agytest.Launched)) == 6 })
	c.call(in(w, nil)).ok()
	assert.GreaterOrEqual(t, servedBy(w), 4)
}
