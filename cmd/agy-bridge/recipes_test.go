package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
)

// These tests run the scripts of docs/recipes.md as they are written. consumers_test.go has those that need more programs.

// recipe returns the first block of code in a language under a heading.
func recipe(t *testing.T, heading, language string) string {
	_, after, found := strings.Cut(readFile(t, "../../docs/recipes.md"), "## "+heading+"\n")
	require.True(t, found, heading)
	block := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(after)
	require.NotNil(t, block, heading)
	return block[1]
}

// shell runs a script, which stops at its first failure.
func (m *machine) shell(dir agytest.Workspace, script string) outcome {
	if _, err := exec.LookPath("/bin/sh"); err != nil {
		m.tb.Skip("needs a POSIX shell")
	}
	var stderr strings.Builder
	cmd := exec.Command("/bin/sh", "-ec", "PATH=$PATH:/usr/bin:/bin\n"+script)
	cmd.Dir, cmd.Env, cmd.Stderr = string(dir), m.env, &stderr
	stdout, _ := cmd.Output() // The status is the error.
	return outcome{cmd.ProcessState.ExitCode(), string(stdout), stderr.String()}
}

func TestRecipeForAGate(t *testing.T) {
	m := newMachine(t, "GITHUB_BASE_REF=main", "DESCRIPTION=Adds my line.")
	w := m.repository(reviews("request_changes", "a.txt:2:major:mine"))
	m.git(w, "update-ref", "refs/remotes/origin/main", "HEAD")
	m.git(w, "commit", "-qam", "Change")
	_, script, _ := strings.Cut(recipe(t, "A gate on pull requests", "yaml"), "run: |\n")
	done := m.shell(w, script)
	assert.Equal(t, 3, done.status, done)
	assert.Regexp(t, "^::error file=a.txt,line=2", done.stdout)
	assert.Contains(t, lastMessage(w), "Adds my line.")
}

func TestRecipeForACommitHook(t *testing.T) {
	m := newMachine(t)
	finds := reviews("request_changes", "a.txt:1:major:bug")
	w := m.repository(finds, finds, reviews("approve"))
	require.Zero(t, m.shell(w, recipe(t, "A commit hook", "sh")).status)
	commits := func(words string) bool {
		return m.shell(w, "cd sub; git -c user.name=test -c user.email=test@example.com commit -m Change "+words).status == 0
	}
	m.write(inside(w, "a.txt"), "bug\n")
	assert.False(t, commits("-a"))
	m.git(w, "add", "a.txt")
	m.write(inside(w, "a.txt"), "mended\n")
	assert.False(t, commits(""))
	assert.True(t, commits("../a.txt"))
	assert.True(t, commits("--amend"))
	require.Len(t, messages(w), 3)
	for i, want := range []string{"+bug\n", "+bug\n", "+mended\n"} {
		assert.True(t, strings.HasSuffix(messages(w)[i], want), i)
	}
}

func TestRecipeForAFix(t *testing.T) {
	m := newMachine(t).needsSandbox()
	w := m.repository(does("a.txt", "1"), does("a.txt", "2"), does("a.txt", "3"), does("a.txt", "fixed\n"))
	require.NoError(t, os.Chmod(m.write(filepath.Join(m.home, "bin", "go"), "#!/bin/sh\n"+wantsFixed), 0o700))
	m.env[0] = strings.Replace(m.env[0], "=", "="+m.home+"/bin:", 1)
	script := recipe(t, "A fix until the tests pass", "sh")
	assert.Equal(t, 1, m.shell(w, script).status)
	done := m.shell(w, script)
	require.Zero(t, done.status, done)
	assert.Equal(t, "one\nmine\n", readFile(t, inside(w, "a.txt")))
	m.shell(w, regexp.MustCompile(`agy-bridge apply .*`).FindString(done.stderr))
	assert.Equal(t, "fixed\n", readFile(t, inside(w, "a.txt")))
}

func TestRecipeForATable(t *testing.T) {
	m := newMachine(t)
	const entry = `{"id":"$ID%d","answer":{"evidence":%q,"kind":%q}}`
	w := m.playing(agytest.Finishes(`{"answers":[`+fmt.Sprintf(entry, 1, "is down", "bug")+`,{"id":"$ID2","error":"Not now."}]}`),
		agytest.Finishes(`{"answers":[`+fmt.Sprintf(entry, 1, "How do", "question")+`]}`))
	m.write(inside(w, "tickets.csv"), "id,text\n1,The site is down\n2,How do I pay?\n")
	done := m.shell(w, recipe(t, "A table of tickets", "sh"))
	require.Zero(t, done.status, done)
	assert.Equal(t, "id,text,evidence,kind,error\n1,The site is down,is down,bug,\n2,How do I pay?,How do,question,\n", readFile(t, inside(w, "triaged.csv")))
}

func TestRecipeForASecondOpinion(t *testing.T) {
	m := newMachine(t, "CODEX_PATH=agy")
	w := m.repository()
	script := agytest.Turns(does("page.go", "mended\n"))
	script.Methods = map[string][][]agytest.Cue{"turn/start": {{
		{Notify: "item/completed", Params: []byte(`{"item":{"id":"m","type":"agentMessage","text":"{\"findings\":[],\"verdict\":\"approve\"}","phase":"final_answer"}}`)},
		{Notify: "turn/completed", Params: []byte(`{"turn":{"status":"completed"}}`)},
	}}}
	require.NoError(t, w.Save(script))
	done := m.shell(w, recipe(t, "A second opinion from Codex", "sh"))
	assert.Zero(t, done.status, done)
	assert.Regexp(t, `"turn/start".*\+mended`, lastMessage(w))
}
