package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
)

func TestRunInAPipeline(t *testing.T) {
	const review = `{"findings":[{"file":"a.go","line":3,"quote":"i <= n","severity":"major","reason":"Off by one.","fix":"Use <."}],"verdict":"request_changes"}`
	m := newMachine(t)
	w := m.playing(agytest.Then(agytest.Uses("read_file", "Path", "a.go"), agytest.Finishes(review)))
	done := m.run(w, asUTF16("+ i <= n"), "run", "--read-only", "Review this", "--schema", "review", "--timeout", "300", "--", "--project=p")
	assert.Equal(t, outcome{stdout: review + "\n"}, done)
	assert.Regexp(t, "^Review this\n\n.*read-only.*\n\n\\+ i <= n$", w.Journal(agytest.Received)[0].Message)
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

func TestTheResumeCommandKeepsEveryOption(t *testing.T) {
	needsUnix(t)
	m := newMachine(t)
	w := m.playing(agytest.Finishes(wrongAge), agytest.Finishes(rightAge))
	done := m.run(w, "", "run", "Who?", "--read-only", "--model", "it's small", "--max-repairs=0", "--timeout=2m", "--add-dir=..", "--schema", " "+person+"\n", "--", "--project=p")
	_, command, _ := strings.Cut(done.stderr, "to resume: ")
	shell := exec.Command("/bin/sh", "-c", command)
	shell.Env, shell.Dir = m.env, m.home
	out, err := shell.Output()
	require.NoError(t, err, command)
	assert.JSONEq(t, rightAge, string(out))
	lasting := func(launch agytest.Entry) []string {
		return slices.DeleteFunc(launch.Args, func(arg string) bool {
			return strings.HasPrefix(arg, "--conversation=") || strings.HasPrefix(arg, "--json-schema=")
		})
	}
	assert.Equal(t, lasting(w.Journal(agytest.Launched)[0]), lasting(w.Journal(agytest.Launched)[1]))
}

// hintsInSource returns the text of each hint that the command line could show, as far as it is written out.
func hintsInSource(t *testing.T) (hints []string) {
	all, err := filepath.Glob("../../internal/*/*.go")
	deeper, _ := filepath.Glob("../../internal/agent/*/*.go")
	require.NoError(t, err)
	const literal = `"(?:\\.|[^"\\])*"`
	hint := regexp.MustCompile(`Hint(?:\(|:| \+?=)\s*((?:` + literal + `\s*\+?\s*)+)`)
	for _, path := range append(all, deeper...) {
		if strings.HasSuffix(path, "_test.go") || filepath.Base(filepath.Dir(path)) == "server" {
			continue
		}
		for _, match := range hint.FindAllStringSubmatch(readFile(t, path), -1) {
			hints = append(hints, regexp.MustCompile(`^"|"\s*\+\s*"|"[\s+]*$`).ReplaceAllString(match[1], ""))
		}
	}
	return hints
}

func TestHintsSpeakToAPerson(t *testing.T) {
	hints := hintsInSource(t)
	require.Greater(t, len(hints), 80)
	for _, code := range fault.Codes() {
		hints = append(hints, fault.New(code, "").Hint)
	}
	for _, hint := range hints {
		if !strings.Contains(hint, "`runId`") { // Only a call with itemsFile gets that one.
			assert.NotRegexp(t, "`[a-z]+[A-Z]|the user|the operator|yourself|agy://|: (true|false)`|, or to ", withFlags(fault.ForUser(strings.ReplaceAll(hint, "%s", "isolate"))))
		}
	}
	assert.Equal(t, "It failed. Mend it.", fault.ForUser("It failed. Ask the user to mend it."))
	assert.Equal(t, "--cwd \"/a/`mode`\" needs --read-only", withFlags("`cwd` \"/a/`mode`\" needs `readOnly: true`"))
}

func TestHelpShowsOnlyTheFlagsThatMatter(t *testing.T) {
	m := newMachine(t)
	w := m.playing()
	for name, flags := range flagsThatMatter {
		for flag := range strings.FieldsSeq(flags) {
			assert.Contains(t, m.run(w, "", name, "--help").stdout, " --"+flag+" ")
		}
	}
	assert.Equal(t, 7, strings.Count(m.run(w, "", "help", "runs").stdout, "  --")+1)
	assert.NotContains(t, m.run(w, "", "version", "--help").stdout, "--state-dir")
	assert.Contains(t, m.run(w, "", "--help").stdout, "--idle")
	assert.Zero(t, m.run(w, "", "runs", "--idle=0", "--since=7d").status)
}

func TestDurations(t *testing.T) {
	for word, want := range map[string]time.Duration{"90": 90 * time.Second, "7d": 7 * day, "1.5d": 36 * time.Hour, "1d2h30m": 26*time.Hour + 30*time.Minute} {
		var d duration
		require.NoError(t, d.Set(word))
		assert.Equal(t, want, time.Duration(d))
	}
	for _, word := range []string{"d", "-1d", "7days", "1.2.3d", "999999999d"} {
		assert.Error(t, new(duration).Set(word), word)
	}
}

func TestPipedInput(t *testing.T) {
	m := newMachine(t)
	w := m.playing(agytest.Says("ok"))
	done := m.run(w, "caf\xe9 au lait", "run", "--progress")
	assert.Contains(t, done.stderr, "· agy is working")
	assert.Equal(t, "caf\ufffd au lait", prompts(w)[0])
	m.awaitNothingLeft(w)
}

func TestRunSaysThatItWaitsForStdin(t *testing.T) {
	m := newMachine(t)
	cmd, stderr := m.command("run", "--cwd", string(m.playing()), "go")
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	eventually(t, "it waits in silence", func() bool { return strings.Contains(stderr.String(), "stdin") })
	require.NoError(t, errors.Join(stdin.Close(), cmd.Wait()))
}

func TestCtrlCStopsAgy(t *testing.T) {
	needsUnix(t)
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
		"empty.json":              {"run", "--schema", empty, "go"},
		"--backend":               {"--backend=agy,other"},
		"--effort":                {"--effort=more"},
		"--items-per-turn":        {"--items-per-turn=0"},
		"--keep-runs":             {"--keep-runs=0"},
		"--state-dir":             {"--state-dir=~/state"},
		"--read-only conflicts with --sandbox=false": {"run", "--read-only", "--sandbox=false", "go"},
		"--fail-on":           {"review", "--fail-on=any"},
		"revision is empty":   {"review", ""},
		"git repository":      {"review"},
		"prompt and --schema": {"each", "go"},
		"is unknown":          {"runs", "run-absent"},
		"needs --live":        {"doctor", "--save=x"},
		"line 2":              {"run", "--schema={\n'a'}", "go"},
	} {
		done := m.run(w, "", words...)
		assert.Equal(t, 2, done.status, words)
		assert.Contains(t, done.stderr, want)
	}
	m.env = append(m.env, "AGY_BRIDGE_MAX_REPAIRS=many")
	assert.Contains(t, m.run(w, "").stderr, "AGY_BRIDGE_MAX_REPAIRS")
	assert.Zero(t, m.run(w, "", "--max-repairs=1").status, "a flag wins over its twin")
	assert.Empty(t, w.Journal(agytest.Launched))
}
