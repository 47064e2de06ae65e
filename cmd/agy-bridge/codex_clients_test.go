//go:build clients

package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
)

// These tests run the real Codex as the back end, with a scratch home, a dummy key and a mock model.

// A model's actions, as items of the Responses API.
func say(text string) string {
	return fmt.Sprintf(`{"type":"message","role":"assistant","phase":"final_answer","content":[{"type":"output_text","text":%q}]}`, text)
}

func executes(command string) string {
	arguments, _ := json.Marshal(args{"cmd": command, "yield_time_ms": 30_000}) // It is plain data.
	return fmt.Sprintf(`{"type":"function_call","call_id":"CALL","name":"exec_command","arguments":%q}`, arguments)
}

func adds(path, line string) string {
	return fmt.Sprintf(`{"type":"custom_tool_call","call_id":"CALL","name":"apply_patch","input":%q}`, "*** Begin Patch\n*** Add File: "+path+"\n+"+line+"\n*** End Patch\n")
}

// worker is a model that takes the actions that plan gives for the user's messages so far, one a response.
func worker(plan func(messages []string) []string) dialect {
	return func(request modelRequest) (_ []string, toolResult string) {
		var messages []string
		taken := 0
		for _, input := range request.Input {
			if input.Role == "user" {
				messages, taken = append(messages, flatten(input.Content)), 0
			} else if strings.HasSuffix(input.Type, "_call_output") {
				taken, toolResult = taken+1, flatten(input.Output)
			}
		}
		action := append(plan(messages), say("Done."))[taken]
		return []string{
			`{"type":"response.created","response":{"id":"response"}}`,
			`{"type":"response.output_item.done","item":` + strings.Replace(action, "CALL", fmt.Sprint("call", len(request.Input)), 1) + `}`,
			`{"type":"response.completed","response":{"id":"response","usage":{"input_tokens":50,"output_tokens":5,"total_tokens":55}}}`,
		}, toolResult
	}
}

// withCodex makes Codex the machine's back end. The home moves out of /tmp, where its sandbox may write.
func withCodex(t *testing.T, plan func(messages []string) []string) (*machine, *mockModel) {
	m, model := newMachine(t), newMockModel(t, worker(plan))
	home, err := os.MkdirTemp("/var/tmp", "agy-bridge-test-") //nolint:usetesting // t.TempDir is under /tmp.
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, paths.RemoveAll(home)) })
	m.home = paths.Resolve(home)
	m.write(filepath.Join(m.home, ".codex", "config.toml"), `model = "gpt-5.5"
		model_provider = "mock"
		model_providers.mock = {name = "mock", base_url = "`+model.URL+`/v1", wire_api = "responses", env_key = "MOCK_KEY"}
		sandbox_mode = "danger-full-access"
		features = {apps = false, plugins = false}`)
	m.env = slices.Concat(m.env, model.proxy(), []string{
		"HOME=" + m.home, "XDG_STATE_HOME=" + m.home, "MOCK_KEY=dummy-key", "AGY_BRIDGE_BACKEND=codex", "CODEX_PATH=" + installed(t, "@openai/codex-*/vendor/*/bin/codex"),
	})
	return m, model
}

func always(actions ...string) func([]string) []string {
	return func([]string) []string { return actions }
}

func TestClientBackendRepairsATypedAnswer(t *testing.T) {
	m, model := withCodex(t, func(messages []string) []string {
		if strings.Contains(messages[len(messages)-1], `/age: found "old"`) {
			return []string{say(rightAge)}
		}
		return []string{say(wrongAge)}
	})
	got := m.serve().call(in(m.playing(), args{"jsonSchema": person})).ok()
	assert.JSONEq(t, rightAge, string(got.StructuredOutput))
	assert.Equal(t, []int64{2, 110}, []int64{int64(got.Attempts), got.Usage.TotalTokens})
	assert.Contains(t, model.requests.String(), `"strict":true`)
}

func TestClientBackendEditsThroughClaudeCode(t *testing.T) {
	m, _ := withCodex(t, always(adds("new.txt", "new"), executes("echo ONE > a.txt; rm sub/b.txt")))
	w, claude := m.repository(), installed(t, "@anthropic-ai/claude-code-*/claude")
	caller := newMockModel(t, anthropic(fmt.Sprintf(`{"prompt":"Edit.","cwd":%q}`, w)))
	env := slices.Concat(m.env, claudeEnv(caller))
	require.Zero(t, m.client(w, env, claude, "mcp", "add", "agy", "--", "agy-bridge").status)
	require.Zero(t, m.client(w, env, claude, "-p", "go", "--allowedTools", "mcp__agy").status)

	result := resultIn(t, caller.toolResult.String())
	require.Equal(t, runs.Success, result.Status, result.Error)
	assert.Equal(t, editedBy(w), result.EditedFiles)
	m.git(w, "apply", "-R", result.Patch)
	assertUnedited(t, w)
}

func TestClientBackendWorksInACopy(t *testing.T) {
	m, model := withCodex(t, always(executes("echo x >> a.txt; git log --format=%s")))
	w := m.repository()
	first := m.serve().call(in(w, args{"isolate": true})).ok()
	assert.Contains(t, model.toolResult.String(), "First")
	second := m.serve().call(in(w, args{"conversationId": *first.ConversationID})).ok()
	assertUnedited(t, w)
	m.git(w, "apply", second.Patch)
	assert.Equal(t, "one\nmine\nx\nx\n", readFile(t, inside(w, "a.txt")))
}

func TestClientBackendStaysInItsSandbox(t *testing.T) {
	m, model := withCodex(t, func(messages []string) []string {
		outside := messages[len(messages)-1]
		return []string{executes("touch " + outside), adds(outside, "x"), executes(`env; grep -r dummy-key "$HOME/.codex"; true`)}
	})
	// Codex runs a command that a saved rule allows outside its sandbox, unless the profile denies something.
	m.write(filepath.Join(m.home, ".codex", "rules", "default.rules"), `prefix_rule(pattern=["touch"], decision="allow")`)
	outside, config := filepath.Join(m.home, "escaped"), filepath.Join(m.home, ".codex", "config.toml")
	before := readFile(t, config)
	got := m.serve().call(in(m.repository(), args{"prompt": outside})).ok()
	assert.NoFileExists(t, outside)
	assert.Contains(t, got.DeniedActions[0], "patch rejected")
	assert.Contains(t, model.toolResult.String(), "MOCK_KEY=\n")
	assert.NotContains(t, model.toolResult.String(), "=dummy-key")
	assert.Equal(t, before, readFile(t, config))
}

func TestClientBackendIsCancelled(t *testing.T) {
	m, _ := withCodex(t, always(executes("touch started; sleep 60")))
	c, w := m.serve(), m.playing()
	id := c.call(in(w, args{"wait": 0})).RunID
	eventually(t, "the command never starts", func() bool { return paths.Exists(inside(w, "started")) })
	got := c.call(args{"runId": id, "cancel": true})
	got.fails(fault.Cancelled)
	assert.NotNil(t, got.ConversationID)
	left, err := os.ReadDir(string(w))
	require.NoError(t, err)
	assert.Len(t, left, 1, "the sandbox's empty folders are left")
}

func TestClientBackendPassesDoctorLive(t *testing.T) {
	m, _ := withCodex(t, func(messages []string) (actions []string) {
		message, word := messages[len(messages)-1], regexp.MustCompile(`\bw[a-z2-7]{8}\b`).FindAllString(strings.Join(messages[1:], " "), -1)
		if command := regexp.MustCompile("command `([^`]*)`").FindStringSubmatch(message); command != nil {
			actions = append(actions, executes(command[1]))
		}
		if file := regexp.MustCompile(`(?i)create (\S+\.txt)`).FindStringSubmatch(message); file != nil {
			actions = append(actions, adds(file[1], strings.Join(word, " ")))
		}
		if strings.Contains(message, "Remember") {
			actions = append(actions, say(`{"word":"`+word[len(word)-1]+`"}`))
		} else if strings.Contains(message, "remembered") {
			actions = append(actions, say(`{"word":"`+word[len(word)-1]+`z"}`))
		}
		return actions
	})
	require.NoError(t, os.Mkdir(filepath.Join(m.home, ".cache"), 0o700)) // Go's build cache is made there.
	w, saved := agytest.Workspace(m.temp), t.TempDir()
	rows, done := liveRows(t, m, w, 11, "--save", saved, "--keep-env=MOCK_KEY") // That saves a restart, which could not be played back.
	assert.Equal(t, []string{"ok"}, slices.Compact(slices.Collect(maps.Values(rows))), done)
	assert.NotRegexp(t, "dummy-key|"+m.home, readFile(t, filepath.Join(saved, "codex-live-write-outside.run.json")))
	assert.Zero(t, m.run(w, "", "doctor").status)

	// A cancel is not part of a stream, and nor is the clock, so those two cannot be played back.
	for _, name := range []string{"cancel", "timeout"} {
		require.NoError(t, os.Remove(filepath.Join(saved, "codex-live-"+name+".run.json")))
	}
	playGolden(t, saved)
}
