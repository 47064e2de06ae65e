//go:build toolchains

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/paths"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests give our output to the real programs that users have read it.

func TestToolchainsReviewdogReadsOurSARIF(t *testing.T) {
	m := newMachine(t)
	w := m.repository(reviews("request_changes", "a b,é.txt:0:minor:", "a.txt:2:major:mine"))
	m.write(inside(w, "a b,é.txt"), "new\n")
	done := m.run(w, "", "review", "--format=sarif")
	require.Equal(t, 3, done.status, done)

	reviewdog := exec.Command(toolScript(t), "reviewdog", "-f=sarif", "-reporter=rdjsonl", "-filter-mode=nofilter")
	reviewdog.Dir, reviewdog.Stdin = string(w), strings.NewReader(done.stdout)
	out, err := reviewdog.Output()
	require.NoError(t, err)
	assert.Regexp(t, `"It is\\nwrong.",.*"path":"a.txt",.*"line":2.*"ERROR".*\n.*"path":"a b,é.txt".*"WARNING"`, strings.ReplaceAll(string(out), `", "`, `","`))
}

// toolScript returns the script that installs and runs a development tool.
func toolScript(t *testing.T) string {
	path, err := filepath.Abs("../../.ci/tool")
	require.NoError(t, err)
	return path
}

// withRealEnvironment gives a machine the user's own programs and caches, after the bridge and the scripted agy.
func (m *machine) withRealEnvironment(w agytest.Workspace) {
	m.env = append(os.Environ(), w.Variable(), "AGY_BRIDGE_STATE_DIR="+m.stateDir(), "PATH="+releaseDir+":"+os.Getenv("PATH"))
}

func TestToolchainsPreCommitStopsACommit(t *testing.T) {
	m := newMachine(t)
	finds := reviews("request_changes", "a.txt:2:major:mine")
	w, source := m.repository(finds, finds, reviews("approve")), agytest.Workspace(m.temp)
	m.withRealEnvironment(w)
	m.env = append(m.env, "PRE_COMMIT_HOME="+filepath.Join(m.home, "pre-commit"), "GOMODCACHE="+paths.GoSetting("GOMODCACHE"))
	copied := m.shell("../..", "git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "+string(source))
	require.Zero(t, copied.status, copied)
	m.git(source, "init", "-q")
	m.git(source, "add", "-A")
	m.git(source, "commit", "-qm", "First")
	config := strings.NewReplacer("/path/to/agy-bridge", "file://"+string(source), "COMMIT", strings.TrimSpace(m.shell(source, "git rev-parse HEAD").stdout)).
		Replace(recipe(t, "A commit hook", "yaml"))
	require.Zero(t, m.shell(w, toolScript(t)+" pre-commit install").status)

	for i, id := range []string{"agy-review", "agy-review-system", "agy-review"} {
		m.write(inside(w, ".pre-commit-config.yaml"), strings.Replace(config, "id: agy-review", "id: "+id, 1))
		done := m.shell(w, "git add .pre-commit-config.yaml; git -c user.name=test -c user.email=test@example.com commit -am Change")
		assert.Equal(t, i == 2, done.status == 0, done)
		assert.Equal(t, i < 2, strings.Contains(done.stderr, "a.txt:2: major"), done)
	}
}

func TestToolchainsRecipesForPrograms(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Finishes(`{"reason":"It overruns.","level":"high"}`))
	m.withRealEnvironment(w)
	m.write(inside(w, "page.go"), "package page\n")
	m.write(inside(w, "risk.py"), recipe(t, "From Python, with Pydantic", "python"))
	m.write(inside(w, "risk.mts"), recipe(t, "From TypeScript, with Zod", "ts"))
	m.write(inside(w, "package.json"), "{}")
	for _, script := range []string{"TOOL pydantic risk.py", "TOOL npm install --silent --ignore-scripts zod@4.7.0 >&2; TOOL node risk.mts"} {
		done := m.shell(w, strings.ReplaceAll(script, "TOOL", toolScript(t)))
		assert.Equal(t, "high\n", done.stdout, done)
	}
}
