package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
)

func held(answer string) []agytest.Cue {
	return agytest.Then(agytest.Begins("so far"), agytest.Holds(), agytest.Says(answer))
}

func TestCollectingARun(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(held("late"))
	running := c.call(in(w, args{"wait": 0}))
	require.Equal(t, runs.Running, running.Status)
	awaitHold(t, w)

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	<-c.start(ctx, args{"runId": running.RunID})
	assert.Equal(t, runs.Running, c.call(args{"runId": running.RunID, "wait": 0.05}).Status, "cancelling a collector leaves the run going")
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
	dropped := c.call(in(never, args{"wait": 0, "readOnly": true})).RunID
	unhurried := c.call(in(second, args{"wait": 0, "timeout": 0.5})).RunID

	assert.True(t, c.call(in(never, args{"timeout": 0.6})).fails(fault.Busy).Retryable)
	c.call(args{"runId": dropped, "cancel": true}).fails(fault.Cancelled)
	assert.Empty(t, second.Journal(agytest.Launched))
	require.NoError(t, first.Release())
	c.call(args{"runId": unhurried}).ok()
	assert.Empty(t, never.Journal(agytest.Launched))
}

func TestANewConversationIsLockedOnceItHasAnID(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(held("1"))
	run := args{"runId": c.call(in(w, args{"wait": 0})).RunID, "wait": 0}
	eventually(t, "no conversation id", func() bool { return c.call(run).ConversationID != nil })
	c.call(in(w, args{"conversationId": *c.call(run).ConversationID, "timeout": 0.1})).fails(fault.Busy)
}

func TestAnotherServerCollectsAndCancels(t *testing.T) {
	m := newMachine(t)
	w := m.playing(agytest.Then(agytest.Uses("edit_file", "Path", "/a"), agytest.Uses("run_command", "CommandLine", "make"), held("late")))
	one, other := m.serve(), m.serve()
	poll := args{"runId": one.call(in(w, args{"wait": 0})).RunID, "wait": 0}
	for _, c := range []*client{one, other} {
		eventually(t, "the work so far is not shown", func() bool { return len(c.call(poll).Commands) == 1 })
		got := c.call(poll)
		assert.Equal(t, []any{runs.Running, []string{"/a"}, "run_command: make"}, []any{got.Status, got.EditedFiles, got.Activity})
	}
	m.serve("--root", m.temp).call(poll).fails(fault.InvalidArgument)
	other.call(in(w, args{"conversationId": *other.call(poll).ConversationID, "readOnly": true, "timeout": 0.1})).fails(fault.Busy)

	cancelled := other.call(args{"runId": poll["runId"], "cancel": true})
	cancelled.fails(fault.Cancelled)
	assert.Equal(t, cancelled.text, one.call(poll).text)
	assert.Equal(t, cancelled.text+"\n", m.run(w, "", "runs", cancelled.RunID).stdout)
	m.awaitNothingLeft(w)
}

func TestAKilledServersRunReadsAsCancelled(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(held("never"), agytest.Says("resumed"))
	poll := args{"runId": c.call(in(w, args{"wait": 0, "prompt": "a private prompt"})).RunID, "wait": 0}
	eventually(t, "no conversation id", func() bool { return c.call(poll).ConversationID != nil })
	awaitHold(t, w)
	require.NoError(t, c.process.Kill())

	c = m.serve()
	eventually(t, "it is listed as running", func() bool { return strings.Contains(readResource(c, "agy://runs"), `"code":"cancelled"`) })
	assert.NotContains(t, readResource(c, "agy://runs"), "private")
	got := c.call(args{"runId": poll["runId"]})
	got.fails(fault.Cancelled)
	assert.Contains(t, got.Warnings[0], "there is no patch")
	assert.Equal(t, "resumed", c.call(in(w, args{"conversationId": *got.ConversationID})).ok().Response)
}

func TestAFollowUpInherits(t *testing.T) {
	m := newMachine(t)
	w := m.playing()
	for i, call := range []struct {
		more args
		want string
	}{
		{args{"sandbox": false, "model": "small"}, "small unrestricted"}, {nil, "small sandboxed"},
		{args{"readOnly": true}, "small read-only"}, {args{"model": "large"}, "large read-only"}, {args{"readOnly": false}, "large sandboxed"},
	} {
		arguments := in(w, call.more)
		arguments["conversationId"] = "c"
		m.serve().call(arguments).ok()
		launch, access := w.Journal(agytest.Launched)[i], "sandboxed"
		if launch.Flag("mode") == "" {
			access = "read-only"
			assert.Contains(t, m.serve().call(in(w, args{"conversationId": "c", "sandbox": false})).fails(fault.InvalidArgument).Hint, "readOnly: false")
		} else if !slices.Contains(launch.Args, "--sandbox") {
			access = "unrestricted"
		}
		assert.Equal(t, call.want, launch.Flag("model")+" "+access)
	}
}

func TestAQueuedFollowUpInheritsFromTheCallAheadOfIt(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve("--idle=0"), m.playing(held("1"))
	var last string
	for _, more := range []args{{"readOnly": false}, {"readOnly": true}, {}} {
		more["conversationId"], more["wait"] = "c", 0
		last = c.call(in(w, more)).RunID
	}
	require.NoError(t, w.Release())
	c.call(args{"runId": last}).ok()
	assert.Contains(t, rulesOf(t, w.Journal(agytest.Launched)[2]).Deny, "write_file(*)")
}

func TestAKeptProcessThatMissedATurnIsNotUsed(t *testing.T) {
	m := newMachine(t)
	one, other, w := m.serve(), m.serve(), m.playing()
	for i, c := range []*client{one, other, one} {
		c.call(in(w, args{"conversationId": "c"})).ok()
		assert.Equal(t, i, servedBy(w))
	}
}

func TestHistoryAndExpiry(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(agytest.Says("ok"), agytest.Finishes(wrongAge))
	good, bad := c.call(in(w, args{"prompt": "\x1b[2J"})), c.call(in(w, args{"jsonSchema": person}))
	broken := m.write(filepath.Join(m.stateDir(), "runs", "run-broken.json"), `{"version":1,"ru`)
	listed := m.run(w, "", "runs", "--since=24h")
	assert.Regexp(t, good.RunID+` .* success +100 .*\\u001b\[2J\n`+bad.RunID+" .* schema_violation +300 .*\n2 run.*400 tokens", listed.stdout)
	assert.Contains(t, listed.stderr, broken)
	assert.Contains(t, c.call(args{"runId": "run-broken"}).fails(fault.AgyFailed).Message, broken)
	assert.Regexp(t, `call ended" runId=`+bad.RunID+" .* code=schema_violation tokens=300", c.log.String())

	c = m.serve("--keep-runs=10ms")
	brief := c.call(in(m.playing(), nil)).ok().RunID
	eventually(t, "the record stays", func() bool {
		return c.call(args{"runId": brief}).Error != nil && !paths.Exists(filepath.Join(m.stateDir(), "runs", brief+".json")) &&
			!paths.Exists(filepath.Join(m.stateDir(), "runs", brief+".log.jsonl"))
	})
	c.call(args{"runId": good.RunID}).ok()
}

func TestAnUnusableStateFolderCostsNoAnswer(t *testing.T) {
	m := newMachine(t)
	w, file := m.playing(), m.write(filepath.Join(m.home, "file"), "")
	got := m.serve("--state-dir", file).call(in(w, nil)).ok()
	assert.Contains(t, got.Warnings[0], "runs are kept in "+m.temp)
	m.serve("--state-dir", file).call(args{"runId": got.RunID}).ok()

	// Here every write starts to fail while the server is up, as on a full disk.
	c := m.serve()
	c.call(in(w, nil)).ok()
	eventually(t, "the first run is not over", func() bool { return os.RemoveAll(m.stateDir()) == nil && os.WriteFile(m.stateDir(), nil, 0o600) == nil })
	got = c.call(args{"runId": c.call(in(w, args{"wait": 0})).RunID}).ok()
	assert.Contains(t, strings.Join(got.Warnings, "\n"), "could not be saved")
	assert.Equal(t, got.text, c.call(args{"runId": got.RunID}).text)
}

func TestTheLogHasAllThatARunDid(t *testing.T) {
	m := newMachine(t)
	long := fmt.Sprintf(`{"state":"DONE","step_type":"tool","tool_name":"run_command","tool_info":{"parameters":{"CommandLine":"seq"},`+
		`"output":"Command exited with code 3.\n\u001b[2J\n::error::posing\n%s the tail"}}`, strings.Repeat(`é\n`, 100_000))
	w := m.playing(agytest.Then(
		agytest.Uses("run_command", "CommandLine", "rm early"), slices.Repeat(agytest.Uses("run_command", "CommandLine", "ls"), 30),
		[]agytest.Cue{{Step: []byte(long)}}, agytest.Finishes(wrongAge),
	), []agytest.Cue{
		{Step: []byte(`{"state":"DONE","step_type":"tool","tool_name":"run_command","tool_info":{"parameters":{"CommandLine":"curl"}}}`)},
		{Result: []byte(`{"status":"SUCCESS","response":"","denied_actions":[{"action":"command"}]}`)},
	})
	got := m.serve().call(in(w, args{"prompt": "Who is it?", "jsonSchema": person}))
	got.fails(fault.PermissionDenied)
	assert.Less(t, len(readFile(t, got.Log)), 30_000)
	assert.Equal(t, readFile(t, got.Log), m.run(w, "", "runs", got.RunID, "--log", "--json").stdout)
	printed := m.run(w, "", "runs", "last", "--log").stdout
	assert.Regexp(t, `(?s)message: Who is it\?.*rm early.*done \(exit 3\).*\| ::error.*é\n.* the tail.*"old".*repair:.*/age.*`+
		`run_command refused.*curl.*end: ERROR .*permission_denied`, printed)
	assert.NotContains(t, printed, "\x1b")

	m.serve().call(in(w, args{"diff": "HEAD"})).fails(fault.InvalidArgument)
	files, err := os.ReadDir(filepath.Dir(got.Log))
	require.NoError(t, err)
	assert.Len(t, files, 2, "a call that never became a run leaves no log")
}

func TestARunCanBeFollowedAndCancelledFromAShell(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(agytest.Then(agytest.Holds(), agytest.Uses("read_file", "Path", "later.txt"), agytest.Sleeps(time.Hour)))
	id := c.call(in(w, args{"wait": 0})).RunID
	follower, _ := m.command("runs", "last", "--follow")
	var seen lockedBuffer
	follower.Stdout = &seen
	require.NoError(t, follower.Start())
	eventually(t, "it shows nothing", func() bool { return strings.Contains(seen.String(), "agy is working") })
	require.NoError(t, w.Release())
	eventually(t, "it does not follow", func() bool { return strings.Contains(seen.String(), "later.txt") })
	assert.Contains(t, m.run(w, "", "runs", id, "--cancel").stdout, `"code":"cancelled"`)
	require.NoError(t, follower.Wait())
	assert.Regexp(t, "end: ERROR cancelled.*\n$", seen.String())
}

func TestAFollowUpThatWasNeverSentChangesNothing(t *testing.T) {
	m := newMachine(t)
	w := m.workspace(agytest.Script{Launches: [][]agytest.Cue{agytest.Init(), agytest.Fails(1, "Error: invalid model selection"), agytest.Init()}})
	c := m.serve()
	c.call(in(w, args{"conversationId": "c", "model": "small", "readOnly": true})).ok()
	c.call(in(w, args{"conversationId": "c", "model": "smal", "readOnly": false})).fails(fault.InvalidArgument)
	c.call(in(w, args{"conversationId": "c"})).ok()
	last := w.Journal(agytest.Launched)[2]
	assert.Equal(t, []string{"small", ""}, []string{last.Flag("model"), last.Flag("mode")})
}

func TestAFollowUpIsReadOnlyIfTheStateFolderIsUnusable(t *testing.T) {
	m := newMachine(t)
	w := m.playing()
	m.serve("--state-dir", m.write(filepath.Join(m.home, "file"), "")).call(in(w, args{"conversationId": "c"})).ok()
	assert.Contains(t, rulesOf(t, w.Journal(agytest.Launched)[0]).Deny, "write_file(*)")
}

func TestUnderContinueCallsRunOneAtATime(t *testing.T) {
	m := newMachine(t)
	w := m.playing(held("1"), agytest.Says("2"))
	m.serve("--", "--continue").call(in(w, args{"readOnly": true, "wait": 0}))
	awaitHold(t, w)
	m.serve("--", "--continue").call(in(w, args{"readOnly": true, "timeout": 0.2})).fails(fault.Busy)
}

func TestAFollowUpWhoseOptionsAreUnreadableIsReadOnly(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve("--idle=0"), m.playing()
	c.call(in(w, args{"conversationId": "c", "readOnly": true})).ok()
	stored, err := filepath.Glob(filepath.Join(m.stateDir(), "conversations", "*.json"))
	require.NoError(t, err)
	m.write(stored[0], "{")
	assert.Contains(t, c.call(in(w, args{"conversationId": "c"})).ok().Warnings[0], "read-only")
	assert.Contains(t, rulesOf(t, w.Journal(agytest.Launched)[1]).Deny, "write_file(*)")
}

func TestAModelThatIsRefusedLateDoesNotStick(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve("--idle=0"), m.playing(agytest.Says("ok"), agytest.Fails(3, "Error: The requested model was not found"), agytest.Says("ok"))
	c.call(in(w, args{"conversationId": "c", "model": "small"})).ok()
	c.call(in(w, args{"conversationId": "c", "model": "smal"})).fails(fault.InvalidArgument)
	c.call(in(w, args{"conversationId": "c"})).ok()
	assert.Equal(t, "small", w.Journal(agytest.Launched)[2].Flag("model"))
}
