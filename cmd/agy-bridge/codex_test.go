package main

import (
	"encoding/json"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
)

// What becomes of Codex's turns is in golden/. These tests are about what it is sent.

func codexWorkspace(m *machine, config string) agytest.Workspace {
	return m.workspace(agytest.Script{Methods: map[string][][]agytest.Cue{
		"config/read": {{{Reply: []byte(`{"config":` + config + `}`)}}},
		"turn/start": {{
			{Notify: "item/completed", Params: []byte(`{"item":{"id":"m","type":"agentMessage","text":"ok","phase":"final_answer"}}`)},
			{Notify: "turn/completed", Params: []byte(`{"turn":{"status":"completed"}}`)},
		}},
	}})
}

// sent returns the parameters of the latest request with this method.
func sent(t *testing.T, w agytest.Workspace, method string) (params args) {
	for _, entry := range w.Journal(agytest.Received) {
		var request struct {
			Method string
			Params args
		}
		require.NoError(t, json.Unmarshal([]byte(entry.Message), &request))
		if request.Method == method {
			params = request.Params
		}
	}
	require.NotNil(t, params, method)
	return params
}

func TestCodexIsOffUnlessAllowed(t *testing.T) {
	m := newMachine(t)
	w := codexWorkspace(m, "{}")
	m.serve("--codex=agy").call(in(w, args{"backend": "codex"})).fails(fault.NotAllowed)
	c := m.serve("--codex=agy", "--backend=codex")
	c.call(in(w, args{"backend": "agy"})).fails(fault.NotAllowed)
	c.call(in(w, args{"agent": "critic"})).fails(fault.InvalidArgument)
	c.call(in(w, args{"mode": "plan"})).fails(fault.InvalidArgument)
	assert.Empty(t, w.Journal(agytest.Launched))
}

func TestCodexsPolicyIsPinned(t *testing.T) {
	m := newMachine(t, "CODEX_API_KEY=codex-key", "GEMINI_API_KEY=gemini-key", "GATEWAY_TOKEN=gateway-key", "OPENAI_ADMIN_KEY=admin-key")
	w := codexWorkspace(m, `{"mcp_servers":{"tools":{"command":"x"}},"model_provider":"g","model_providers":{"g":{"env_key":"GATEWAY_TOKEN"}}}`)
	m.write(inside(w, ".codex/config.toml"), "")
	m.write(inside(w, "AGENTS.md"), "")
	auth := m.write(filepath.Join(m.home, ".codex", "auth.json"), "{}")
	c := m.serve("--codex=agy", "--backend=agy,codex", "--model=for-agy", "--", "--project=p")
	got := c.call(in(w, args{"backend": "codex"})).ok()
	assert.Contains(t, got.Warnings[0], "AGENTS.md")

	launch, thread := w.Journal(agytest.Launched)[1], sent(t, w, "thread/start")
	assert.Equal(t, []string{"app-server", "-c", `cli_auth_credentials_store="ephemeral"`}, launch.Args)
	assert.Contains(t, launch.Env, "GATEWAY_TOKEN=gateway-key", "it is started again with the key that its provider needs")
	assert.NotContains(t, strings.Join(launch.Env, " "), "gemini-key")
	assert.Equal(t, "codex-key", sent(t, w, "account/login/start")["apiKey"])
	profile, _ := thread["config"].(args)["default_permissions"].(string)
	assert.Empty(t, differences("", args{"cwd": nil, "model": nil, "approvalPolicy": "never", "config": args{
		"shell_environment_policy.set": args{"CODEX_API_KEY": "", "GATEWAY_TOKEN": "", "OPENAI_ADMIN_KEY": ""},
		"mcp_servers":                  args{"tools": args{"enabled": false}}, "features.hooks": false, "notify": []any{},
		"projects":    args{string(w): args{"trust_level": "untrusted"}},
		"permissions": args{profile: args{"extends": ":workspace", "filesystem": args{auth: "deny", filepath.Dir(auth): "read", m.stateDir(): "read"}}},
	}}, thread))

	c.call(in(w, args{"conversationId": *got.ConversationID, "sandbox": false})).ok()
	assert.Empty(t, differences("", args{"sandbox": "danger-full-access", "cwd": string(w), "config": args{
		"permissions": nil, "mcp_servers": args{"tools": args{"env": args{"AGY_BRIDGE_NESTED": "1"}}},
	}}, sent(t, w, "thread/resume")), "the follow-up inherits the back end")
	assert.NotContains(t, c.log.String(), "codex-key")
	m.awaitNothingLeft(w)
}

func TestCodexEndsWithItsCommandsAndARepairResumes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux finds an orphan")
	}
	m := newMachine(t)
	says := func(text string) []agytest.Cue {
		return []agytest.Cue{
			{Notify: "item/completed", Params: []byte(`{"item":{"id":"c","type":"commandExecution","command":"serve &","exitCode":0}}`)},
			{Notify: "item/completed", Params: []byte(`{"item":{"id":"m","type":"agentMessage","text":"` + text + `","phase":"final_answer"}}`)},
			{Notify: "turn/completed", Params: []byte(`{"turn":{"status":"completed"}}`)},
		}
	}
	w := m.workspace(agytest.Script{Methods: map[string][][]agytest.Cue{"turn/start": {agytest.Then(agytest.Orphans(), says("no"))}}})
	got := m.serve("--backend=codex", "--codex=agy", "--max-repairs=1").call(in(w, args{"jsonSchema": person}))
	got.fails(fault.SchemaViolation)
	assert.Len(t, w.Journal(agytest.Launched), 2)
	assert.Equal(t, *got.ConversationID, sent(t, w, "thread/resume")["threadId"])
}
