//go:build clients

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
)

// These tests run real MCP clients, which `make test-clients` installs, against a
// mock model and the scripted agy. They assert on what the model is sent.

// installed finds a file in the clients' packages.
func installed(t *testing.T, pattern string) string {
	matches, err := filepath.Glob("../../.tools/clients/node_modules/" + pattern)
	require.NoError(t, err)
	require.NotEmpty(t, matches, "run `make test-clients`")
	path, err := filepath.Abs(matches[0])
	require.NoError(t, err)
	return path
}

// client runs a real client with nothing of the user's environment.
func (m *machine) client(dir agytest.Workspace, env []string, program string, words ...string) outcome {
	ctx, cancel := context.WithTimeout(m.tb.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, words...)
	path := strings.Join([]string{releaseDir, filepath.Dir(os.Getenv("NODE")), "/usr/bin", "/bin"}, ":")
	cmd.Dir, cmd.Env = string(dir), append([]string{"PATH=" + path, "HOME=" + m.home, "TMPDIR=" + m.temp}, env...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, _ := cmd.Output() // The status is the error.
	return outcome{cmd.ProcessState.ExitCode(), string(stdout), stderr.String()}
}

// resultIn finds the tool's result in what a model saw.
func resultIn(t *testing.T, seen string) (result runs.Result) {
	start := regexp.MustCompile(`\{\s*"status"`).FindStringIndex(seen)
	require.NotNil(t, start, seen)
	require.NoError(t, json.NewDecoder(strings.NewReader(seen[start[0]:])).Decode(&result), seen)
	return result
}

func claudeEnv(model *mockModel) []string {
	return append(model.proxy(), "ANTHROPIC_BASE_URL="+model.URL, "ANTHROPIC_API_KEY=sk-dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
}

// eachOutcome has a client make one call for each kind of result. call returns what the model then saw.
func eachOutcome(t *testing.T, call func(t *testing.T, m *machine, w agytest.Workspace, arguments string) string) {
	for name, c := range map[string]struct {
		turns [][]agytest.Cue
		check func(*testing.T, runs.Result)
	}{
		"typed": {[][]agytest.Cue{agytest.Finishes(rightAge)}, func(t *testing.T, r runs.Result) {
			assert.Equal(t, runs.Success, r.Status)
			assert.JSONEq(t, rightAge, string(r.StructuredOutput))
		}},
		"repaired": {[][]agytest.Cue{agytest.Finishes(wrongAge), agytest.Finishes(rightAge)}, func(t *testing.T, r runs.Result) {
			assert.JSONEq(t, rightAge, string(r.StructuredOutput))
			assert.Equal(t, 2, r.Attempts)
		}},
		"error": {[][]agytest.Cue{agytest.Finishes(wrongAge)}, func(t *testing.T, r runs.Result) {
			require.NotNil(t, r.Error)
			assert.Equal(t, fault.SchemaViolation, r.Error.Code)
			assert.Equal(t, "/age", r.Error.Violations[0].Path)
			assert.NotEmpty(t, r.Error.Hint)
			assert.NotNil(t, r.ConversationID)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			w := m.playing(c.turns...)
			seen := call(t, m, w, fmt.Sprintf(`{"prompt":"Who?","cwd":%q,"jsonSchema":%s}`, w, person))
			c.check(t, resultIn(t, seen))
			eventually(t, "agy outlives the client", func() bool { return survivors(w) == 0 })
		})
	}
}

func TestClientClaudeCode(t *testing.T) {
	claude := installed(t, "@anthropic-ai/claude-code-*/claude")
	eachOutcome(t, func(t *testing.T, m *machine, w agytest.Workspace, arguments string) string {
		model := newMockModel(t, anthropic(arguments))
		env := claudeEnv(model)
		require.Zero(t, m.client(w, env, claude, "mcp", "add", "agy", "-s", "project", "--", "agy-bridge").status)
		assert.JSONEq(t, readFile(t, "../../.mcp.json"), readFile(t, filepath.Join(string(w), ".mcp.json")))

		done := m.client(w, env, claude, "-p", "go", "--allowedTools", "mcp__agy")
		require.Zero(t, done.status, done)
		assert.Contains(t, model.requests.String(), "Antigravity agent", "the instructions reach the model")
		assert.NotContains(t, w.Journal(agytest.Launched)[0].Env, "ANTHROPIC_API_KEY=sk-dummy")
		return model.toolResult.String()
	})
}

func TestClientClaudeCodeInstallsThePlugin(t *testing.T) {
	m, claude := newMachine(t), installed(t, "@anthropic-ai/claude-code-*/claude")
	w := m.playing(agytest.Finishes(rightAge))
	const tool = "mcp__plugin_agy_agy__cli"
	model := newMockModel(t, anthropicCalling(tool, fmt.Sprintf(`{"prompt":"Who?","cwd":%q,"jsonSchema":%s}`, w, person)))
	for _, command := range []string{"validate --strict .", "validate --strict plugin", "marketplace add ./", "install agy@agy-bridge"} {
		done := m.client("../..", claudeEnv(model), claude, strings.Fields("plugin "+command)...)
		require.Zero(t, done.status, done)
	}
	assert.Regexp(t, `Skills \(3\)(?s:.*)Hooks \(0\)`, m.client(w, claudeEnv(model), claude, "plugin", "details", "agy").stdout)

	done := m.client(w, claudeEnv(model), claude, "-p", "/agy:ask Who wrote it?", "--allowedTools", tool)
	require.Zero(t, done.status, done)
	assert.Contains(t, model.requests.String(), "The question: Who wrote it?")
	assert.JSONEq(t, rightAge, string(resultIn(t, model.toolResult.String()).StructuredOutput))
}

func TestClientClaudeCodeGetsALargeAnswerWhole(t *testing.T) {
	m, claude := newMachine(t), installed(t, "@anthropic-ai/claude-code-*/claude")
	large := `{"rows":[` + joined(5000, `"the row number %d"`) + `]}`
	require.Greater(t, len(large), 100_000)
	w := m.playing(agytest.Then(agytest.Says(large)[:1], agytest.Finishes(large)))
	model := newMockModel(t, anthropic(fmt.Sprintf(`{"prompt":"List them.","cwd":%q,"jsonSchema":{"type":"object"}}`, w)))
	require.Zero(t, m.client(w, claudeEnv(model), claude, "mcp", "add", "agy", "--", "agy-bridge").status)
	require.Zero(t, m.client(w, claudeEnv(model), claude, "-p", "go", "--allowedTools", "mcp__agy").status)
	assert.JSONEq(t, large, string(resultIn(t, model.toolResult.String()).StructuredOutput))
	assert.Less(t, len(model.toolResult.String()), len(large)+2000, "the answer is sent twice")
}

func TestClientCodex(t *testing.T) {
	codex := installed(t, "@openai/codex-*/vendor/*/bin/codex")
	for mode, setting := range map[string]string{"direct": `model = "gpt-5.5"`, "code": ""} {
		t.Run(mode, func(t *testing.T) {
			eachOutcome(t, func(t *testing.T, m *machine, w agytest.Workspace, arguments string) string {
				model := newMockModel(t, openAI(arguments, mode == "code"))
				m.write(filepath.Join(m.home, ".codex", "config.toml"), setting+`
					model_provider = "mock"
					model_providers.mock = {name = "mock", base_url = "`+model.URL+`/v1", wire_api = "responses", env_key = "MOCK_KEY"}
					mcp_servers.agy = {command = "agy-bridge", default_tools_approval_mode = "approve", required = true}`)
				done := m.client(w, append(model.proxy(), "MOCK_KEY=dummy"), codex, "exec", "--skip-git-repo-check", "go")
				require.Zero(t, done.status, done)
				return model.toolResult.String()
			})
		})
	}
}

func TestClientInspector(t *testing.T) {
	inspect := func(t *testing.T, m *machine, w agytest.Workspace, words ...string) outcome {
		script := installed(t, ".bin/mcp-inspector")
		return m.client(w, nil, os.Getenv("NODE"), append([]string{script, "--cli", "agy-bridge", "--method"}, words...)...)
	}
	t.Run("strict", func(t *testing.T) {
		m := newMachine(t)
		done := inspect(t, m, m.playing(), "tools/list", "--strict")
		assert.Zero(t, done.status, done.stderr)
		assert.Contains(t, done.stdout, `"outputSchema"`)
		assert.NotRegexp(t, "(?i)warning|error", done.stderr)
	})
	eachOutcome(t, func(t *testing.T, m *machine, w agytest.Workspace, _ string) string {
		return inspect(t, m, w, "tools/call", "--tool-name", "cli", "--tool-arg", "prompt=Who?", "cwd="+string(w), "jsonSchema="+person).stdout
	})
}
