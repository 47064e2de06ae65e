package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
)

// files maps each file of a workspace to its content, and each folder to its mode.
func files(t *testing.T, w agytest.Workspace) map[string]string {
	all := map[string]string{}
	require.NoError(t, filepath.WalkDir(string(w), func(path string, entry os.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if name := strings.TrimPrefix(path, string(w)); err == nil && entry.IsDir() {
			all[name] = info.Mode().String()
		} else if err == nil {
			all[name] = readFile(t, path)
		}
		return err
	}))
	return all
}

func TestUndoAndApplyFromAShell(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(edits(), agytest.Says("ok")), agytest.Says("ok"))
	assert.Equal(t, 2, m.run(w, "", "undo").status, "there is no run yet")
	before := files(t, w)
	_, command, _ := strings.Cut(strings.TrimSpace(m.run(w, "", "run", "edit").stderr), "to undo it: agy-bridge ")
	after := files(t, w)
	m.run(w, "", "run", "change nothing")

	sub := agytest.Workspace(inside(w, "sub"))
	assert.Equal(t, outcome{0, strings.Join(editedBy(w), "\n") + "\n", ""}, m.run(sub, "", "undo"))
	assert.Equal(t, before, files(t, w))
	again := m.run(agytest.Workspace(m.home), "", strings.Fields(command)...)
	assert.Equal(t, 0, again.status)
	assert.Empty(t, again.stdout)
	assert.Contains(t, m.run(w, "", "apply", "last", "--json").stdout, `"status":"SUCCESS"`)
	assert.Equal(t, after, files(t, w))

	m.write(inside(w, "new.txt"), "mine")
	refused := m.run(w, "", "undo")
	assert.Equal(t, 1, refused.status)
	assert.Regexp(t, `conflict: .*new\.txt`, refused.stderr)
	assert.Equal(t, 2, m.run(agytest.Workspace(m.temp), "", "undo").status, "no run has changed this directory")
	assert.Contains(t, m.run(w, "", "runs").stdout, "2 run(s)")
}

func TestAFollowUpBringsOnlyWhatIsNew(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(edits(), agytest.Says("ok")), agytest.Then(agytest.Writes("a.txt", "second\n"), agytest.Says("ok")))
	c := m.serve()
	first := c.call(in(w, args{"isolate": true})).ok()
	c.call(args{"runId": first.RunID, "apply": true}).ok()
	require.NoError(t, os.Remove(inside(w, "new.txt")))
	between := files(t, w)
	second := c.call(in(w, args{"conversationId": *first.ConversationID})).ok()
	assert.Equal(t, []string{inside(w, "a.txt")}, c.call(args{"runId": second.RunID, "apply": true}).ok().EditedFiles)
	c.call(args{"runId": first.RunID, "undo": true}).fails(fault.Conflict)
	c.call(args{"runId": second.RunID, "undo": true}).ok()
	assert.Equal(t, between, files(t, w))
}

func TestTheDefaultRunIsOneThatChangedThisTree(t *testing.T) {
	m := newMachine(t)
	w, other := m.repository(), m.repository(agytest.Then(edits(), agytest.Says("ok")))
	m.run(w, "", "run", "edit")
	m.run(other, "", "run", "edit", "--add-dir", string(w))
	assert.Equal(t, strings.Join(editedBy(w), "\n")+"\n", m.run(w, "", "undo").stdout)
}

func TestAFullDiskCostsOnlyWhatDoesNotFit(t *testing.T) {
	prlimit, err := exec.LookPath("prlimit")
	if err != nil {
		t.Skip("needs prlimit")
	}
	m := newMachine(t)
	w := m.repository(agytest.Then(agytest.Writes("a.txt", "agent"), agytest.Writes("1", strings.Repeat("1", 40_000)), agytest.Writes("2", strings.Repeat("2", 40_001)), agytest.Says("ok")))
	cmd, stderr := m.command("run", "edit")
	cmd.Path, cmd.Args, cmd.Dir = prlimit, append([]string{prlimit, "--fsize=65536"}, cmd.Args...), string(w)
	require.NoError(t, cmd.Run(), stderr)
	assert.Regexp(t, `could not be kept.*: 2\n`, stderr.String())
	assert.Equal(t, inside(w, "1")+"\n"+inside(w, "a.txt")+"\n", m.run(w, "", "undo").stdout)
}

func TestWhatRulesOutAMove(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(edits(), agytest.Says("ok")), held("ok"))
	c := m.serve("--timeout=0.2", "--idle=0")
	done := c.call(in(w, args{"timeout": 60})).ok().RunID
	for _, bad := range []args{
		{"undo": true}, in(w, args{"apply": true}), {"runId": done, "apply": true, "undo": true}, {"runId": done, "undo": true, "cancel": true}, {"runId": "run-none", "undo": true},
	} {
		c.call(bad).fails(fault.InvalidArgument)
	}
	m.serve("--read-only").call(args{"runId": done, "undo": true}).fails(fault.NotAllowed)
	m.env = append(m.env, agent.NestingMarker+"=1")
	m.serve().call(args{"runId": done, "undo": true}).fails(fault.NotAllowed)
	m.env = m.env[:len(m.env)-1]
	m.serve("--root", m.temp).call(args{"runId": done, "undo": true}).fails(fault.InvalidArgument)

	running := c.call(in(w, args{"timeout": 60, "wait": 0})).RunID
	awaitHold(t, w)
	for _, c := range []*client{c, m.serve("--timeout=0.2")} {
		assert.Contains(t, c.call(args{"runId": running, "undo": true}).fails(fault.Busy).Message, "has not ended")
		assert.Contains(t, c.call(args{"runId": done, "undo": true}).fails(fault.Busy).Message, "editing this working tree")
	}
	assert.Contains(t, m.run(w, "", "undo").stderr, "busy", "it does not pass over the run that is still going")
	require.NoError(t, w.Release())
	c.call(args{"runId": running}).ok()
	assert.Equal(t, editedBy(w), c.call(args{"runId": done, "undo": true}).ok().EditedFiles)
	assertUnedited(t, w)
	m.awaitNothingLeft(w)
}

func TestAMoveStaysInsideTheRoot(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(agytest.Writes("../a.txt", "agent"), agytest.Says("ok")))
	id := m.serve().call(in(w, args{"cwd": inside(w, "sub")})).ok().RunID
	m.serve("--root", inside(w, "sub")).call(args{"runId": id, "undo": true}).fails(fault.NotAllowed)
	empty := m.serve().call(in(w, args{"cwd": inside(w, "sub"), "isolate": true})).ok().RunID
	m.serve("--root", inside(w, "sub")).call(args{"runId": empty, "apply": true}).fails(fault.NotAllowed)
}

func TestACopyIsNoWayToEditTheAgentsSettings(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(edits(), agytest.Says("ok")))
	m.env = append(m.env, "CODEX_HOME="+inside(w, "sub"))
	c := m.serve("--backend=agy,codex")
	id := c.call(in(w, args{"isolate": true})).ok().RunID
	c.call(args{"runId": id, "apply": true}).fails(fault.NotAllowed)
	assert.Equal(t, 0, m.run(w, "", "apply", "--backend=agy,codex").status)
}

func TestARunWithNoKeptChangesSaysSo(t *testing.T) {
	m := newMachine(t)
	w, c := m.repository(agytest.Then(edits(), agytest.Says("ok"))), m.serve()
	old := c.call(in(w, nil)).ok()
	require.NoError(t, os.RemoveAll(filepath.Join(m.stateDir(), "runs", old.RunID+".changes")))
	done := m.run(w, "", "undo")
	assert.Equal(t, 2, done.status)
	assert.Regexp(t, `(?s)only its patch.*git apply -R`, done.stderr)

	plain := c.call(in(m.playing(agytest.Says("ok")), nil))
	assert.Contains(t, c.call(args{"runId": plain.RunID, "undo": true}).fails(fault.InvalidArgument).Hint, "git repository")
}

func TestSomeoneElsesChangeIsNotUndone(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then([]agytest.Cue{{Create: "new.txt"}}, agytest.Uses("write_file", "Path", "$CWD/new.txt"), held("ok")))
	before, c := files(t, w), m.serve()
	id := c.call(in(w, args{"wait": 0})).RunID
	awaitHold(t, w)
	m.write(inside(w, "sub/b.txt"), "mine\n")
	require.NoError(t, w.Release())
	got := c.call(args{"runId": id}).ok()
	assert.Equal(t, []string{inside(w, "new.txt")}, got.EditedFiles)
	assert.Regexp(t, `someone else's.*sub/b\.txt`, got.Warnings[0])
	assert.NotContains(t, readFile(t, got.Patch), "mine")

	assert.Contains(t, c.call(args{"runId": id, "undo": true}).ok().Warnings[0], "--all")
	assert.Equal(t, "mine\n", readFile(t, inside(w, "sub/b.txt")))
	m.run(w, "", "undo", "--all")
	assert.Equal(t, before, files(t, w))
	m.run(w, "", "apply")
	assert.Equal(t, "mine\n", readFile(t, inside(w, "sub/b.txt")))
}

func TestAKilledServersEditsCanBeTakenBack(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(edits(), agytest.Holds()))
	before, c := files(t, w), m.serve()
	c.call(in(w, args{"wait": 0}))
	awaitHold(t, w)
	require.NoError(t, c.process.Kill())
	eventually(t, "the run is still alive", func() bool { return strings.Contains(m.run(w, "", "undo").stderr, "--all") })
	assert.FileExists(t, inside(w, "new.txt"))
	assert.Equal(t, 0, m.run(w, "", "undo", "--all").status)
	assert.Equal(t, before, files(t, w))
}

func TestNoSnapshotNoEdit(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Says("ok"))
	m.write(inside(w, ".git/index"), "damaged")
	c := m.serve()
	assert.Contains(t, c.call(in(w, nil)).fails(fault.AgyFailed).Message, "snapshot")
	assert.Empty(t, prompts(w))
	c.call(in(w, args{"readOnly": true})).ok()
}

func TestAMoveThatIsKilledCanBeFinishedOrReversed(t *testing.T) {
	for _, next := range []string{"undo", "apply"} {
		t.Run(next, func(t *testing.T) {
			m := newMachine(t)
			w := m.repository()
			var cues []agytest.Cue
			for i := range 200 { // Files become folders, which an undo removes before it writes anything.
				name := fmt.Sprintf("f%03d", i)
				m.write(inside(w, name), name)
				cues = append(cues, agytest.Cue{Remove: name}, agytest.Cue{Create: name + "/inner", Content: "agent"})
			}
			m.write(inside(w, "a.txt"), "1\n2\n3\n4\n")
			require.NoError(t, w.Save(agytest.Turns(agytest.Then(cues, agytest.Writes("a.txt", "one\n2\n3\n4\n"), agytest.Says("ok")))))
			wanted := map[string]map[string]string{"undo": files(t, w)}
			require.Equal(t, 0, m.run(w, "", "run", "edit").status)
			m.write(inside(w, "a.txt"), "one\n2\n3\nmine\n")
			wanted["apply"], wanted["undo"][string(filepath.Separator)+"a.txt"] = files(t, w), "1\n2\n3\nmine\n"

			cmd, _ := m.command("undo")
			cmd.Dir = string(w)
			require.NoError(t, cmd.Start())
			for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
				if _, err := os.Stat(inside(w, "f190/inner")); err != nil {
					break
				}
			}
			_ = errors.Join(cmd.Process.Kill(), cmd.Wait()) // On a busy machine it may have finished.
			done := m.run(w, "", next)
			require.Equal(t, 0, done.status, done.stderr)
			assert.Equal(t, wanted[next], files(t, w))
		})
	}
}

func TestACopysVariablesNameTheCopy(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(edits(), agytest.Says("ok")))
	m.env = append(m.env, "PYTHONPATH="+inside(w, "sub"))
	assert.Contains(t, m.run(w, "", "run", "--isolate", "go").stderr, "nothing is applied yet; to apply it: agy-bridge apply run-")
	launch := w.Journal(agytest.Launched)[0]
	assert.Contains(t, launch.Env, "PYTHONPATH="+filepath.Join(launch.Dir, "sub"))
}

func TestChangesExpireWithTheirRecord(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(edits(), agytest.Says("ok")))
	c := m.serve("--keep-runs=0.05")
	id := c.call(in(w, nil)).ok().RunID
	eventually(t, "they are still there", func() bool {
		c.call(args{"runId": id})
		left, _ := filepath.Glob(filepath.Join(m.stateDir(), "runs", id+"*")) // The pattern is well formed.
		return left == nil
	})
}
