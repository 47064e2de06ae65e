package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
)

// stuck has started a descendant that gets away from a group kill, and will never finish.
func stuck() agytest.Script {
	turn := agytest.Then(agytest.Begins("half"), agytest.Holds())
	if runtime.GOOS == "linux" { // only there is the clean-up exact
		turn = agytest.Then(agytest.Orphans(), turn)
	}
	return agytest.Script{Stubborn: true, Turns: [][]agytest.Cue{turn}}
}

func TestNothingSurvives(t *testing.T) {
	for name, signal := range map[string]os.Signal{"cancel": nil, "SIGINT": os.Interrupt, "SIGTERM": syscall.SIGTERM, "SIGKILL": os.Kill} {
		t.Run(name, func(t *testing.T) {
			if signal != nil && signal != os.Kill {
				needsUnix(t)
			}
			m := newMachine(t)
			c, w := m.serve(), m.workspace(stuck())
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			replies := c.start(ctx, in(w, args{"jsonSchema": person}))
			awaitHold(t, w)
			if signal == nil {
				cancel()
			} else {
				require.NoError(t, c.process.Signal(signal))
			}
			if signal == os.Kill { // Its files go when the next server tidies up.
				eventually(t, "agy outlives its server", func() bool { return survivors(w) == 0 })
				m.serve().call(args{"runId": "run-absent"})
			}
			m.awaitNothingLeft(w)
			if runtime.GOOS != "windows" { // Wine does not deliver Ctrl-Break.
				assert.Len(t, w.Journal(agytest.Interrupted), 1, "agy is asked to stop first")
			}
			assert.NotEqual(t, runs.Success, (<-replies).Status)
		})
	}
}

func TestOwnDeadline(t *testing.T) {
	m := newMachine(t)
	w := m.workspace(stuck())
	got := m.serve().call(in(w, args{"timeout": 0.1}))
	got.fails(fault.Timeout)
	assert.Equal(t, "half", got.Response)
	assert.NotNil(t, got.ConversationID)
	assert.Zero(t, survivors(w))
}

func TestOrphanHoldingThePipesEndsWithAgy(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a subreaper")
	}
	m := newMachine(t)
	w := m.playing(agytest.Then(agytest.Orphans(), agytest.Fails(1, "Error: gave up")))
	m.serve().call(in(w, nil)).fails(fault.AgyFailed)
	assert.Zero(t, survivors(w))
}

func TestFloodsTakeLittleMemory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	m := newMachine(t)
	m.binaries = releaseDir
	c, megabyte := m.serve(), strings.Repeat("x", 1<<20)
	flood := func(cue agytest.Cue, times int) reply {
		cue.Times = times
		return c.call(in(m.playing(agytest.Then([]agytest.Cue{cue}, agytest.Says("done"))), nil))
	}
	flood(agytest.Cue{Step: fmt.Appendf(nil, `{"state":"DONE","step_type":"tool","tool_info":{"output":"%s"}}`, strings.Repeat(megabyte, 15))}, 14).ok()
	flood(agytest.Cue{Stderr: megabyte}, 200).ok()
	assert.Less(t, memoryMiB(t, c.process.Pid, "VmHWM"), 100.0)
	c = m.serve()
	flood(agytest.Cue{Stdout: megabyte}, 200).fails(fault.OutputTooLarge)
	assert.Less(t, memoryMiB(t, c.process.Pid, "VmHWM"), 100.0)
	c = m.serve()
	endless := flood(agytest.Begins(megabyte)[0], 200)
	endless.fails(fault.OutputTooLarge)
	assert.NotEmpty(t, endless.Response)
	assert.Less(t, memoryMiB(t, c.process.Pid, "VmHWM"), 100.0)
}

func memoryMiB(tb testing.TB, pid int, field string) (mib float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(tb, err)
	_, rest, _ := strings.Cut(string(status), field+":")
	_, err = fmt.Sscan(rest, &mib)
	require.NoError(tb, err)
	return mib / 1024
}
