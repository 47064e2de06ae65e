package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
)

// edits changes one file, deletes another and adds a third, all through commands.
func edits() []agytest.Cue {
	return agytest.Then(agytest.Writes("a.txt", "ONE\nmine\n"), []agytest.Cue{{Remove: "sub/b.txt"}}, agytest.Writes("new.txt", "new\n"))
}

func editedBy(w agytest.Workspace) []string {
	return []string{inside(w, "a.txt"), inside(w, "new.txt"), inside(w, "sub/b.txt")}
}

func assertUnedited(t *testing.T, w agytest.Workspace) {
	t.Helper()
	assert.Equal(t, "one\nmine\n", readFile(t, inside(w, "a.txt")))
	assert.FileExists(t, inside(w, "sub/b.txt"))
	assert.NoFileExists(t, inside(w, "new.txt"))
}

func TestAFailedCallsEditsCanBeUndone(t *testing.T) {
	for name, ending := range map[string][]agytest.Cue{"crash": agytest.Exits(9), "cancel": agytest.Holds()} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			w := m.repository(agytest.Then(edits(), ending))
			c := m.serve()
			id := c.call(in(w, args{"wait": 0})).RunID
			if name == "cancel" {
				awaitHold(t, w)
			}
			got := c.call(args{"runId": id, "cancel": name == "cancel"})
			require.NotNil(t, got.Error)
			assert.Equal(t, editedBy(w), got.EditedFiles)
			c.call(args{"runId": id, "undo": true}).ok()
			assertUnedited(t, w)
			m.awaitNothingLeft(w)
		})
	}
}

func TestFileToolsShowWhatGitDoesNot(t *testing.T) {
	m := newMachine(t)
	elsewhere := filepath.Join(m.home, "elsewhere")
	w := m.repository(agytest.Then(
		agytest.Writes("secret.env", "x"), agytest.Uses("write_file", "Path", "$CWD/secret.env"),
		agytest.Uses("edit_file", "Path", "a.txt"), agytest.Uses("write_file", "Path", elsewhere), agytest.Says("ok"),
	))
	got := m.serve().call(in(w, nil)).ok()
	assert.Equal(t, []string{inside(w, "secret.env"), elsewhere}, got.EditedFiles, "a file that ends as it began has not changed")
	assert.Empty(t, got.Patch)
	assert.Len(t, got.Warnings, 2)
}

func TestWithoutGitCallsStillWork(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(edits(), agytest.Says("ok")))
	m.env = append(m.env, "PATH="+releaseDir)
	c := m.serve()
	assert.Contains(t, c.call(in(w, nil)).ok().Warnings[0], "does not list what commands wrote")
	assert.Contains(t, c.call(in(w, args{"isolate": true})).fails(fault.InvalidArgument).Message, "git")
}

func TestOneCallAtATimeEditsATree(t *testing.T) {
	m := newMachine(t)
	w := m.repository(held("first"), agytest.Says("ok"))
	one, other := m.serve(), m.serve()
	one.call(in(w, args{"wait": 0}))
	awaitHold(t, w)
	for _, c := range []*client{one, other} {
		assert.Contains(t, c.call(in(w, args{"cwd": inside(w, "sub"), "timeout": 0.1})).fails(fault.Busy).Message, "`readOnly` and `isolate`")
		c.call(in(w, args{"readOnly": true})).ok()
		c.call(in(w, args{"isolate": true})).ok()
	}
	queued := other.call(in(w, args{"wait": 0})).RunID
	require.NoError(t, w.Release())
	other.call(args{"runId": queued}).ok()
}

func TestAnIsolatedConversation(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(edits(), agytest.Says("ok")), agytest.Says("read"), agytest.Then(agytest.Writes("more.txt", "more\n"), agytest.Says("ok")))
	first := m.serve().call(in(w, args{"isolate": true})).ok()
	assert.Equal(t, editedBy(w), first.EditedFiles)
	m.awaitNothingLeft(w)

	// A look at the workspace in between does not lose the copy.
	m.serve().call(in(w, args{"conversationId": *first.ConversationID, "readOnly": true})).ok()
	m.serve().call(in(w, args{"conversationId": *first.ConversationID, "isolate": true})).ok()
	last := m.serve().call(in(w, args{"conversationId": *first.ConversationID, "cwd": inside(w, "sub")})).ok()
	launches := w.Journal(agytest.Launched)
	assert.Equal(t, []string{string(w), launches[0].Dir, filepath.Join(launches[0].Dir, "sub")}, []string{launches[1].Dir, launches[2].Dir, launches[3].Dir})
	assertUnedited(t, w)
	m.git(w, "apply", last.Patch)
	for _, name := range []string{"new.txt", "more.txt", "sub/more.txt"} {
		assert.FileExists(t, inside(w, name))
	}
}

func TestAKilledServersIsolatedWorkIsKept(t *testing.T) {
	for _, next := range []string{"collect", "follow up"} {
		t.Run(next, func(t *testing.T) {
			m := newMachine(t)
			w := m.repository(agytest.Then(edits(), agytest.Holds()), agytest.Then(agytest.Writes("more.txt", "more\n"), agytest.Says("ok")))
			c := m.serve()
			poll := args{"runId": c.call(in(w, args{"isolate": true, "wait": 0})).RunID, "wait": 0}
			awaitHold(t, w)
			eventually(t, "no conversation id", func() bool { return c.call(poll).ConversationID != nil })
			conversation := *c.call(poll).ConversationID
			require.NoError(t, c.process.Kill())

			c = m.serve()
			if next == "follow up" {
				assert.Len(t, c.call(in(w, args{"conversationId": conversation})).ok().EditedFiles, 4)
			}
			got := c.call(args{"runId": poll["runId"]})
			got.fails(fault.Cancelled)
			assert.Equal(t, editedBy(w), got.EditedFiles)
			assertUnedited(t, w)
			assert.Equal(t, editedBy(w), c.call(args{"runId": poll["runId"], "apply": true}).ok().EditedFiles)
		})
	}
}

func TestAnIgnoredFileWrittenInACopyIsKept(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(agytest.Writes("new.env", "work"), agytest.Uses("write_file", "Path", "$CWD/new.env"), agytest.Says("ok")), agytest.Says("ok"))
	c, arguments := m.serve(), in(w, args{"isolate": true})
	for range 2 {
		got := c.call(arguments).ok()
		arguments["conversationId"] = *got.ConversationID
		assert.Equal(t, []string{inside(w, "new.env")}, got.EditedFiles)
		_, kept, _ := strings.Cut(got.Warnings[1], "expires: ")
		assert.Equal(t, "work", readFile(t, kept))
	}
	m.awaitNothingLeft(w)
	assert.Equal(t, 0, m.run(w, "", "apply").status)
	assert.Equal(t, "work", readFile(t, inside(w, "new.env")))
}

func TestADiffExcusesNoFailedEdit(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(agytest.Tries("edit_file", "Path", "a.txt", "the disk is full"), agytest.Says("Mended.")))
	c := m.serve()
	c.call(in(w, args{"diff": "HEAD"})).fails(fault.ToolsFailed)
	c.call(in(w, args{"diff": "HEAD", "readOnly": true})).ok()
}

func TestAReviewDoesNotSurviveACompaction(t *testing.T) {
	m := newMachine(t)
	w := m.repository()
	require.NoError(t, w.Save(agytest.Script{Methods: map[string][][]agytest.Cue{"turn/start": {{
		{Notify: "item/completed", Params: []byte(`{"item":{"id":"c","type":"contextCompaction"}}`)},
		{Notify: "item/completed", Params: []byte(`{"item":{"id":"m","type":"agentMessage","text":"{\"findings\":[],\"verdict\":\"approve\"}","phase":"final_answer"}}`)},
		{Notify: "turn/completed", Params: []byte(`{"turn":{"status":"completed"}}`)},
	}}}}))
	c := m.serve("--backend=codex", "--codex=agy")
	assert.Contains(t, c.call(in(w, args{"diff": "HEAD", "jsonSchemaFile": "review"})).fails(fault.AgyFailed).Message, "history")
	assert.Contains(t, c.call(in(w, args{"diff": "HEAD"})).ok().Warnings[0], "history")
	assert.Empty(t, c.call(in(w, nil)).ok().Warnings)
}

func TestTreesAreLockedInOneOrder(t *testing.T) {
	m := newMachine(t)
	first, second := m.playing(held("1")), m.playing()
	require.Less(t, first, second)
	m.serve().call(in(first, args{"wait": 0}))
	awaitHold(t, first)
	c := m.serve()
	waiting := args{"runId": c.call(in(second, args{"addDirs": []string{string(first)}, "wait": 0})).RunID, "wait": 0}
	eventually(t, "it does not wait", func() bool { return strings.HasPrefix(c.call(waiting).Activity, "waiting") })
	// If that call held the second tree while it waited for the first, two such calls could wait for each other.
	m.serve().call(in(second, args{"timeout": 5})).ok()
}

func TestADeadServersAgentIsGoneBeforeTheNextEdits(t *testing.T) {
	m := newMachine(t)
	script := stuck()
	script.Turns = append(script.Turns, agytest.Says("ok"))
	killed, next, w := m.serve(), m.serve("--idle=0"), m.workspace(script)
	killed.call(in(w, args{"wait": 0}))
	awaitHold(t, w)
	require.NoError(t, killed.process.Kill())
	next.call(in(w, nil)).ok()
	assert.False(t, isAlive(w.Journal(agytest.Launched)[0].PID))
}

func TestACopyStaysIfItsPatchCannotBeWritten(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(agytest.Writes("new.txt", "work"), held("ok")))
	c := m.serve()
	id := c.call(in(w, args{"isolate": true, "wait": 0})).RunID
	awaitHold(t, w)
	m.write(filepath.Join(m.stateDir(), "runs", id+".patch", "in the way"), "")
	require.NoError(t, w.Release())
	got, copyDir := c.call(args{"runId": id}), w.Journal(agytest.Launched)[0].Dir
	assert.Empty(t, got.Patch)
	assert.Contains(t, strings.Join(got.Warnings, "\n"), copyDir)
	require.NoError(t, c.Close())
	assert.Equal(t, "work", readFile(t, filepath.Join(copyDir, "new.txt")))
}

func TestEditorsGoInOrderOfArrival(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Says("{}"))
	cmd, _ := m.command("--idle=0")
	stdin, err := cmd.StdinPipe()
	require.NoError(t, errors.Join(err, cmd.Start()))
	var want []string
	for i := range 9 {
		slowToPlan := []string{`"jsonSchema":{},`, "", ""}[i%3]
		fmt.Fprint(stdin, request(i, "tools/call", fmt.Sprintf(`{"name":"cli","arguments":{%s"prompt":"%d","cwd":%q}}`, slowToPlan, i, w)))
		want = append(want, fmt.Sprint(i))
	}
	eventually(t, "not all ran", func() bool { return len(prompts(w)) == len(want) })
	assert.Equal(t, want, prompts(w))
	require.NoError(t, errors.Join(stdin.Close(), cmd.Wait()))
}

func TestAnIsolatedWriteToTheWorkspaceIsReported(t *testing.T) {
	m := newMachine(t)
	w := m.repository()
	require.NoError(t, w.Save(agytest.Turns(agytest.Then(agytest.Uses("write_file", "Path", inside(w, "a.txt")), agytest.Says("ok")))))
	got := m.serve().call(in(w, args{"isolate": true})).ok()
	assert.Equal(t, []string{inside(w, "a.txt")}, got.EditedFiles)
	assert.Contains(t, got.Warnings[0], "outside")
}
