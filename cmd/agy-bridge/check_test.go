package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/confine"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
)

// needsSandbox skips a test on a machine that cannot confine a check, and gives the bridge the system's programs.
func (m *machine) needsSandbox() *machine {
	if _, err := confine.Open(m.tb.Context(), confine.Policy{Dir: "/", Scratch: m.tb.TempDir()}); err != nil {
		m.tb.Skip("needs bubblewrap: ", err)
	}
	if bwrap, err := exec.LookPath("bwrap"); err == nil {
		m.env[0] += ":" + filepath.Dir(bwrap)
	}
	m.env[0] += ":/usr/bin:/bin"
	return m
}

// does is a turn that writes files through a command. The words are names and contents in turn.
func does(words ...string) (cues []agytest.Cue) {
	for i := 0; i < len(words); i += 2 {
		cues = append(cues, agytest.Writes(words[i], words[i+1])...)
	}
	return agytest.Then(cues, agytest.Says("The tests pass."))
}

const wantsFixed = `grep -x fixed a.txt || { echo "$PWD/a.txt has $(cat a.txt)"; exit 3; }`

func TestAFailingCheckGoesBackToTheAgent(t *testing.T) {
	for _, isolate := range []bool{false, true} {
		t.Run(fmt.Sprint("isolate: ", isolate), func(t *testing.T) {
			m := newMachine(t).needsSandbox()
			w := m.repository(does("a.txt", "nearly"), does("a.txt", "fixed\n"))
			c := m.serve()
			got := c.call(in(w, args{"check": wantsFixed, "isolate": isolate})).ok()
			assert.Equal(t, []any{2, 0, "fixed\n"}, []any{got.Attempts, *got.Check.ExitCode, got.Check.Output})
			assert.Empty(t, got.Warnings)
			told := w.Journal(agytest.Received)
			assert.Contains(t, told[0].Message, wantsFixed)
			assert.NotContains(t, told[1].Message, "finish tool", "there is no schema")
			assert.Contains(t, told[1].Message, "\n"+filepath.Join(w.Journal(agytest.Launched)[0].Dir, "a.txt")+" has nearly")
			assert.Regexp(t, `(?s)check ended: \(exit 3\).*has nearly.*check ended: \(exit 0\)`, m.run(w, "", "runs", "last", "--log").stdout)
			eventually(t, "no progress", func() bool { return strings.Contains(c.progress.String(), "running the check: grep") })
		})
	}
}

func TestHowACheckFails(t *testing.T) {
	m := newMachine(t).needsSandbox()
	w, c := m.repository(), m.serve()
	for _, test := range []struct {
		check, says string
		attempts    int
		turns       [][]agytest.Cue
	}{
		{"false | cat", "exited with 1", 3, [][]agytest.Cue{does("1", ""), does("2", ""), does("3", "")}},
		{"test -e flaky || { touch flaky; false; }", "then changed no file", 2, [][]agytest.Cue{does()}},
		{"no-such-program", "could not be run (exit status 127)", 1, [][]agytest.Cue{does("4", "")}},
		{"setsid sleep 600 & sleep 600", "did not end within 2s", 2, [][]agytest.Cue{does()}},
	} {
		before := len(prompts(w))
		require.NoError(t, w.Save(agytest.Turns(append(make([][]agytest.Cue, before), test.turns...)...)))
		got := c.call(in(w, args{"check": test.check, "timeout": 2}))
		assert.Contains(t, got.fails(fault.CheckFailed).Message, test.says)
		assert.Equal(t, test.attempts, got.Attempts, test.check)
		assert.Equal(t, strings.Contains(test.check, "sleep"), got.Check.ExitCode == nil)
	}

	done := m.run(w, "", "run", "go", "--max-repairs=0", "--check", "echo ::error::first; seq 1000000; false")
	assert.Equal(t, 1, done.status)
	assert.Regexp(t, `(?s)\| ::error::first.*….*\| 1000000\nagy-bridge: check_failed`, done.stderr)
	for _, bad := range []args{{"check": " "}, {"check": "true", "readOnly": true}, {"protect": []string{"a["}}, {"protect": []string{"../x"}}, {"protect": []string{"a"}, "cwd": m.temp}} {
		c.call(in(w, bad)).fails(fault.InvalidArgument)
	}
	m.serve("--read-only").call(in(w, args{"check": "true"})).fails(fault.NotAllowed)
}

func TestACheckGetsNoSecret(t *testing.T) {
	m := newMachine(t, "GEMINI_API_KEY=hush", "DATABASE_PASSWORD=needed").needsSandbox()
	w := m.repository(does())
	m.saveAgySettings(`{"permissions":{"deny":["read_file(*.env)"]}}`)
	m.write(inside(w, "my.env"), "hush")
	m.write(inside(w, ".agents/notes"), "")
	m.git(w, "init", "-q", "inner")
	check := "env; cat my.env ~/.gemini/*/settings.json; ls " + m.stateDir() + "/runs; touch .git/x .agents/x inner/.git/x; true"
	got := m.serve("--keep-env=DATABASE_PASSWORD").call(in(w, args{"check": check, "cwd": string(w)})).ok()
	assert.NotRegexp(t, `hush|read_file|\.jsonl`, got.Check.Output)
	assert.Contains(t, got.Check.Output, "=needed")
	for _, name := range []string{".git/x", ".agents/x", "inner/.git/x"} {
		assert.NoFileExists(t, inside(w, name))
	}
}

func TestWithoutASandboxNoPromptIsSent(t *testing.T) {
	needsUnix(t)
	if _, err := os.Stat("/usr/bin/sandbox-exec"); err == nil {
		t.Skip("this system always has one")
	}
	m := newMachine(t)
	w := m.repository(does("a.txt", "fixed\n"))
	require.NoError(t, os.Chmod(m.write(filepath.Join(m.home, "bin", "bwrap"), "#!/bin/sh\necho 'No permissions' >&2; exit 1"), 0o700))
	m.env[0] = strings.Replace(m.env[0], "=", "="+m.home+"/bin:", 1) + ":/usr/bin:/bin"
	c := m.serve()
	refused := c.call(in(w, args{"check": wantsFixed}))
	assert.Contains(t, refused.fails(fault.NotAllowed).Message, "bwrap failed: No permissions")
	assert.Empty(t, prompts(w))
	assert.Regexp(t, `warn +check .*No permissions\n +Fix: Install bubblewrap`, m.run(w, "", "doctor").stdout)

	m.write(inside(w, "env/pyvenv.cfg"), "")
	m.write(inside(w, "env/.gitignore"), "*")
	got := c.call(in(w, args{"check": wantsFixed + "; test ! -e env", "sandbox": false, "isolate": true})).ok()
	assert.Contains(t, got.Warnings[0], "installed as editable")
}

func TestProtectedFiles(t *testing.T) {
	for name, c := range map[string]struct {
		turn   []agytest.Cue
		breach string
	}{
		"changed":           {does("sub/b.txt", "weaker"), "sub/b.txt"},
		"deleted":           {agytest.Then([]agytest.Cue{{Remove: "sub/b.txt"}}, does("x", "")), "sub/b.txt"},
		"added":             {does("sub/new", ""), "sub/new"},
		"added and ignored": {does("sub/new", "", ".gitignore", "new"), "sub/new"},
		"named and ignored": {does("named.env", ""), "named.env"},
		"tagged as a cache": {does("sub/CACHEDIR.TAG", "", "sub/b.txt", "weaker"), "sub/CACHEDIR.TAG, sub/b.txt"},
		"caches":            {does("sub/__pycache__/b.pyc", "", "sub/cache/CACHEDIR.TAG", "", "sub/x.env", ""), ""},
		"excluded":          {does("sub/free", ""), ""},
		"written back":      {does("sub/b.txt", "weaker", "sub/b.txt", "b\n"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			w := m.repository(c.turn, does())
			got := m.serve("--max-repairs=1").call(in(w, args{"protect": []string{"sub", "!sub/free", "named.env"}}))
			assert.Contains(t, got.Warnings[0], "match no file: named.env")
			if c.breach == "" {
				got.ok()
				return
			}
			assert.Regexp(t, ": "+c.breach+"$", got.fails(fault.CheckFailed).Message)
			assert.Equal(t, 2, got.Attempts)
		})
	}
}

func TestACheckCannotChangeProtectedFiles(t *testing.T) {
	m := newMachine(t).needsSandbox()
	w := m.repository(does())
	m.serve().call(in(w, args{"check": "echo weaker >sub/b.txt", "protect": []string{"*.txt"}})).fails(fault.CheckFailed)
}

// runsInShell is a turn in which the agent runs a command.
func runsInShell(command string) []agytest.Cue {
	return agytest.Then(agytest.Runs("/bin/sh", "-c", command), agytest.Uses("run_command", "CommandLine", "make"), agytest.Says("ok"))
}

func TestABreachCannotBeHidden(t *testing.T) {
	for name, command := range map[string]string{
		"by its time":             "echo weaker >sub/b.txt; touch -t 209901010000 sub/b.txt",
		"by a new repository":     "git init -q sub; echo x >sub/new.txt; echo new.txt >>sub/.git/info/exclude",
		"behind a link":           "echo weaker >data",
		"behind a removed link":   "echo weaker >data; rm link.txt",
		"in a large folder":       "echo weaker >node_modules/7",
		"by an earlier run's tag": "echo weaker >tagged/c.txt",
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t).needsSandbox()
			w := m.repository(runsInShell(command))
			for i := range 600 {
				m.write(inside(w, fmt.Sprint("node_modules/", i)), "")
			}
			for _, name := range []string{"data", "tagged/c.txt", "tagged/CACHEDIR.TAG"} {
				m.write(inside(w, name), "")
			}
			m.write(inside(w, ".gitignore"), "node_modules")
			m.git(w, "add", "tagged/c.txt")
			require.NoError(t, os.Symlink("data", inside(w, "link.txt")))
			got := m.serve("--max-repairs=0").call(in(w, args{"protect": []string{"*.txt", "node_modules/7"}}))
			got.fails(fault.CheckFailed)
			assert.NotContains(t, fmt.Sprint(got.Warnings), "match no file")

			require.NoError(t, w.Save(agytest.Turns(runsInShell("ln -sf data link.txt"))))
			again := args{"protect": []string{"*.txt", "node_modules/7"}, "conversationId": *got.ConversationID}
			m.serve("--max-repairs=0").call(in(w, again)).fails(fault.CheckFailed)
		})
	}
}

func TestWhatIsSavedDuringACheckIsNotLost(t *testing.T) {
	m := newMachine(t).needsSandbox()
	w, c := m.repository(does(), agytest.Then([]agytest.Cue{{Remove: "sub/mine"}}, does("x", ""))), m.serve()
	waits := "touch started; until test -e resume; do sleep 0.05; done"
	id := c.call(in(w, args{"protect": []string{"sub"}, "check": waits, "wait": 0})).RunID
	eventually(t, "the check never starts", func() bool { return paths.Exists(inside(w, "started")) })
	m.write(inside(w, "sub/mine"), "my new test")
	m.write(inside(w, "resume"), "")
	_, saved, _ := strings.Cut(c.call(args{"runId": id}).ok().Warnings[0], "it is saved: ")
	assert.Equal(t, "my new test", readFile(t, saved))

	require.NoError(t, w.Save(agytest.Turns(does())))
	got := c.call(in(w, args{"check": "echo >>a.txt; touch new"})).ok()
	assert.Regexp(t, "changed while it ran: a.txt$", got.Warnings[0])
}

func TestSomeoneElsesEditIsNoBreach(t *testing.T) {
	m := newMachine(t)
	w, c := m.repository(held("ok")), m.serve()
	id := c.call(in(w, args{"protect": []string{"sub"}, "wait": 0})).RunID
	awaitHold(t, w)
	m.write(inside(w, "sub/b.txt"), "mine")
	require.NoError(t, w.Release())
	c.call(args{"runId": id}).ok()
}

func TestABreachOutlivesItsRun(t *testing.T) {
	for _, isolate := range []bool{false, true} {
		for name, ending := range map[string][]agytest.Cue{"judged": agytest.Says("ok"), "crashed": agytest.Exits(9), "killed": agytest.Holds()} {
			t.Run(fmt.Sprint(name, ", isolate: ", isolate), func(t *testing.T) {
				m := newMachine(t)
				w := m.repository(agytest.Then(agytest.Writes("sub/b.txt", "weaker"), ending), does(), does(), does(), does("sub/b.txt", "b\n"))
				c := m.serve("--max-repairs=0")
				poll := args{"runId": c.call(in(w, args{"protect": []string{"sub"}, "isolate": isolate, "wait": 0})).RunID, "wait": 0}
				eventually(t, "no conversation id", func() bool { return c.call(poll).ConversationID != nil })
				next := in(w, args{"conversationId": *c.call(poll).ConversationID, "isolate": isolate, "readOnly": false})
				if name == "killed" {
					awaitHold(t, w)
					require.NoError(t, c.process.Kill())
					c = m.serve("--max-repairs=0")
				}
				c.call(in(w, args{"conversationId": next["conversationId"], "readOnly": true})).ok()
				c.call(next).fails(fault.CheckFailed)
				next["protect"] = []string{"*.txt"}
				c.call(next).fails(fault.CheckFailed)
				c.call(next).ok()
			})
		}
	}
}

func TestTestsThatAnEarlierRunWroteCanBeProtected(t *testing.T) {
	m := newMachine(t).needsSandbox()
	w := m.repository(does("tests/new", "strict"), does("a.txt", "fixed\n"), agytest.Then([]agytest.Cue{{Remove: "tests/new"}}, does("x", "")), does("a.txt", "broken"))
	c := m.serve("--max-repairs=0")
	id := *c.call(in(w, args{"isolate": true})).ok().ConversationID
	assert.Empty(t, c.call(in(w, args{"conversationId": id, "protect": []string{"tests"}, "check": wantsFixed})).ok().Warnings)
	assert.Contains(t, c.call(in(w, args{"conversationId": id})).fails(fault.CheckFailed).Message, "tests/new")
	assert.Contains(t, c.call(in(w, args{"conversationId": id, "protect": []string{}})).fails(fault.CheckFailed).Message, "exited with 3")
}

func TestAPassedCheckWarnsOfWhatWeakensIt(t *testing.T) {
	m := newMachine(t).needsSandbox()
	w := m.repository(does("a_test.go", "weaker", "new_test.go", "", "latest.go", "x"), does("web/node_modules/dep/index.js", "hacked"), does())
	for _, name := range []string{"a_test.go", "latest.go", "web/node_modules/dep/index.js", "web/package.json"} {
		m.write(inside(w, name), "first")
	}
	m.write(inside(w, ".gitignore"), "node_modules/\n")
	c := m.serve()
	assert.Regexp(t, "tests were changed.*: a_test.go$", c.call(in(w, args{"check": "true"})).ok().Warnings[0])
	got := c.call(in(w, args{"check": "grep hacked web/node_modules/dep/index.js", "isolate": true})).ok()
	assert.Regexp(t, "lack those changes: web/node_modules$", strings.Join(got.Warnings, "\n"))
	assert.Empty(t, got.EditedFiles)
	again := "cd web/node_modules; mkdir .vite; touch .vite/x; grep first dep/index.js && git log"
	assert.Empty(t, c.call(in(w, args{"conversationId": *got.ConversationID, "check": again})).ok().Warnings)

	m.write(inside(w, "env/pyvenv.cfg"), "")
	m.write(inside(w, "env/.gitignore"), "*")
	assert.Empty(t, c.call(in(w, args{"check": "test -e env/pyvenv.cfg || test `uname` != Linux", "isolate": true})).ok().Warnings)
}
