package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
)

func TestRunInAPipeline(t *testing.T) {
	const review = `{"findings":[{"file":"a.go","line":3,"severity":"major","reason":"Off by one.","fix":"Use <."}],"verdict":"request_changes"}`
	m := newMachine(t)
	w := m.playing(agytest.Then(agytest.Uses("read_file", "Path", "a.go"), agytest.Finishes(review)))
	done := m.run(w, asUTF16("+ i <= n"), "run", "--read-only", "Review this", "--schema", "review", "--timeout", "300", "--", "--project=p")
	assert.Equal(t, outcome{stdout: review + "\n"}, done)
	assert.Regexp(t, "^Review this\n\n\\+ i <= n\n\n.*read-only", w.Journal(agytest.Received)[0].Message)
	assert.Subset(t, w.Journal(agytest.Launched)[0].Args, []string{"--print-timeout=300s", "--project=p"})
	assert.Zero(t, survivors(w))
}

func TestRunFailure(t *testing.T) {
	m := newMachine(t)
	w := m.playing(agytest.Says("\x1bc\n" + wrongAge))
	done := m.run(w, "", "run", "--schema", person, "Who?")
	assert.Equal(t, 1, done.status)
	assert.Empty(t, done.stdout)
	assert.Contains(t, done.stderr, `/age: found "old"`)
	assert.Contains(t, done.stderr, "--conversation-id=")
	assert.NotContains(t, done.stderr, "\x1b")

	done = m.run(w, "", "run", "--json", "--schema", m.write(filepath.Join(m.home, "person.json"), person), "Who?")
	assert.Equal(t, 1, done.status)
	assert.Contains(t, done.stdout, `"code":"schema_violation"`)
}

func TestCtrlCStopsAgy(t *testing.T) {
	m := newMachine(t)
	w := m.workspace(stuck())
	cmd, stderr := m.command("run", "--cwd", string(w), "go")
	require.NoError(t, cmd.Start())
	awaitHold(t, w)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.Error(t, cmd.Wait())
	assert.Equal(t, 1, cmd.ProcessState.ExitCode())
	assert.Contains(t, stderr.String(), "half")
	assert.Zero(t, survivors(w))
}

func TestMisuseIsNamed(t *testing.T) {
	m := newMachine(t)
	w, empty := m.playing(), m.write(filepath.Join(m.home, "empty.json"), "\n")
	for want, words := range map[string][]string{
		`unknown command "serve"`: {"serve"},
		"--nope":                  {"--nope"},
		"--idle":                  {"--idle=soon"},
		"--timeout":               {"--timeout=2h"},
		"--max-timeout":           {"--max-timeout=0"},
		"--max-repairs":           {"--max-repairs=-1"},
		"--max-concurrent":        {"doctor", "--max-concurrent=0"},
		"--log-level":             {"--log-level=loud"},
		"--root":                  {"--root="},
		"--keep-env":              {"--keep-env=TOKEN=x"},
		"--settings":              {"--", "-settings={}"},
		"needs a prompt":          {"run"},
		"in quotes":               {"run", "two", "words"},
		"effort":                  {"run", "--effort=more", "go"},
		"absent.json":             {"run", "--schema=absent.json", "go"},
		"--schema":                {"run", "--schema=", "go"},
		"holds no schema":         {"run", "--schema", empty, "go"},
		"line 2":                  {"run", "--schema={\n'a'}", "go"},
	} {
		done := m.run(w, "", words...)
		assert.Equal(t, 2, done.status, words)
		assert.Contains(t, done.stderr, want)
	}
	assert.Contains(t, m.run(w, strings.Repeat("x", 200_000), "run", "go").stderr, "save it to a file")
	m.env = append(m.env, "AGY_BRIDGE_MAX_REPAIRS=many")
	assert.Contains(t, m.run(w, "").stderr, "AGY_BRIDGE_MAX_REPAIRS")
	assert.Zero(t, m.run(w, "", "--max-repairs=1").status, "a flag wins over its twin")
	assert.Empty(t, w.Journal(agytest.Launched))
}

func TestDoctor(t *testing.T) {
	m := newMachine(t)
	examine := func(probe string, cues []agytest.Cue) (outcome, agytest.Workspace) {
		probes := map[string][]agytest.Cue{
			"--version": agytest.Prints("1.5.2"),
			"models":    agytest.Prints("small\tSmall\nlarge\tLarge"),
			"/config":   agytest.Prints("{}"),
			"/usage":    agytest.Prints(`{"command":{"data":{"groups":[{"buckets":[{"name":"All","window":"5h","remaining_fraction":0.25}]}]}}}`),
		}
		probes[probe] = cues
		w := m.workspace(agytest.Script{Probes: probes})
		return m.run(w, "", "doctor"), w
	}
	for _, c := range []struct {
		probe  string
		cues   []agytest.Cue
		status int
		says   string
	}{
		{"", nil, 0, `(?s)1\.5\.2.*small, large.*25% left.*terms of use`},
		{"--version", agytest.Prints("1.1.9"), 1, "older than 1.1.15\n *Fix: "},
		{"models", agytest.Fails(1, "Please sign in"), 1, "Please sign in.*\n *Fix: "},
		{"/config", agytest.Fails(2, "flags provided but not defined: -settings"), 0, "readOnly calls fail\n *Fix: "},
		{"/config", agytest.Fails(1, `Error: unknown setting "agentMode"`), 1, "agentMode.*\n *Fix: "},
	} {
		done, w := examine(c.probe, c.cues)
		assert.Equal(t, c.status, done.status, done.stdout)
		assert.Regexp(t, c.says, done.stdout)
		assert.Empty(t, w.Journal(agytest.Received))
	}

	m.env = append(m.env, "GEMINI_API_KEY=dummy")
	m.saveAgySettings(`{"modelProvider":"gemini","permissions":{"allow":["command(git)"]}}`)
	done, _ := examine("", nil)
	assert.Contains(t, done.stdout, "command(git) lets that command leave the sandbox")
	assert.NotRegexp(t, "terms of use|quota|dummy", done.stdout)
}
