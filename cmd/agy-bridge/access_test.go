package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
)

func TestReadOnly(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing()
	m.saveAgySettings(asUTF16(`{"permissions":{"allow":["command(ls)"],"deny":["read_file(/secret)"]}}`))
	c.call(in(w, args{"readOnly": true})).ok()
	launch := w.Journal(agytest.Launched)[0]
	assert.Contains(t, launch.Flag("settings"), `"permissions":{"deny":["read_file(/secret)","write_file(*)","command(*)","mcp(*)","execute_url(*)"]}`)
	assert.Contains(t, launch.Args, "--sandbox")
	assert.Empty(t, launch.Flag("mode"))
	assert.Regexp(t, "^go\n\n.*read-only", w.Journal(agytest.Received)[0].Message)

	for _, broken := range []string{`{"permissions":`, `{"permissions":{"deny":"read_file(/secret)"}}`} {
		m.saveAgySettings(broken)
		assert.Contains(t, c.call(in(w, args{"readOnly": true})).fails(fault.NotAllowed).Message, "settings.json")
	}
	c.call(in(w, nil)).ok()
}

func TestAgyWithoutSettings(t *testing.T) {
	m := newMachine(t)
	c, refusal := m.serve(), agytest.Fails(2, "flags provided but not defined: -settings")
	w := m.workspace(agytest.Script{Launches: [][]agytest.Cue{refusal, agytest.Init()}})
	c.call(in(w, args{"readOnly": true})).fails(fault.AgyUnsupported)

	w = m.workspace(agytest.Script{Launches: [][]agytest.Cue{refusal, {{Init: []byte(`{"permission_mode":"always-proceed"}`)}}}})
	c.call(in(w, nil)).fails(fault.NotAllowed)
	assert.Contains(t, w.Journal(agytest.Launched)[1].Args, "--sandbox")
	assert.Empty(t, w.Journal(agytest.Received))
}

func TestOperatorLimits(t *testing.T) {
	m := newMachine(t, "AGY_BRIDGE_REQUIRE_SANDBOX=true")
	inside, outside := m.playing(), m.playing()
	link, lookalike := filepath.Join(string(inside), "link"), string(inside)+"2"
	require.NoError(t, os.Symlink(string(outside), link))
	require.NoError(t, os.Mkdir(lookalike, 0o700))
	c := m.serve("--root", string(inside))
	c.call(in(inside, nil)).ok()
	for _, refused := range []args{
		{"sandbox": false}, {"cwd": string(outside)}, {"cwd": link}, {"cwd": link + "/.."}, {"cwd": lookalike}, {"addDirs": []string{link}},
	} {
		c.call(in(inside, refused)).fails(fault.NotAllowed)
	}
}

func TestWorkspaceSwappedWhileQueued(t *testing.T) {
	m := newMachine(t)
	first, queued, outside := m.playing(held("1")), m.playing(), m.playing()
	c := m.serve("--max-concurrent=1", "--root", string(first), "--root", filepath.Dir(string(queued)))
	c.call(in(first, args{"wait": 0}))
	id := c.call(in(queued, args{"wait": 0})).RunID
	require.NoError(t, os.RemoveAll(string(queued)))
	require.NoError(t, os.Symlink(string(outside), string(queued)))
	require.NoError(t, first.Release())
	c.call(args{"runId": id}).fails(fault.NotAllowed)
	assert.Empty(t, outside.Journal(agytest.Launched))
}

func TestHomeIsNoSandbox(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing()
	for _, dir := range []string{m.home, filepath.Dir(m.home), "/"} {
		c.call(in(w, args{"addDirs": []string{dir}})).fails(fault.NotAllowed)
		c.call(in(w, args{"addDirs": []string{dir}, "readOnly": true})).ok()
	}
}

func TestWorkspaceHooks(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing()
	above := filepath.Dir(string(w))
	hooks := m.write(filepath.Join(above, "_agents", "mcp_config.json"), "{}")
	c.call(in(w, nil)).ok()

	m.write(filepath.Join(above, ".git"), "gitdir: elsewhere")
	assert.Contains(t, c.call(in(w, args{"readOnly": true})).fails(fault.NotAllowed).Message, hooks)
	c.call(in(w, args{"sandbox": false})).ok()
	m.serve("--allow-workspace-hooks").call(in(w, nil)).ok()
}

func TestHooksPlantedDuringACallAreNotLoaded(t *testing.T) {
	m := newMachine(t)
	w := m.playing(agytest.Then([]agytest.Cue{{Create: ".agents/hooks.json"}}, agytest.Finishes(wrongAge), agytest.Exits(0)))
	got := m.serve().call(in(w, args{"jsonSchema": person}))
	got.fails(fault.NotAllowed)
	assert.Len(t, w.Journal(agytest.Launched), 1)
	assert.NotNil(t, got.ConversationID)
}

func TestSecretsAndSelfCalls(t *testing.T) {
	m := newMachine(t, "GITHUB_TOKEN=a", "NPM_TOKEN=b", "DB_PASSWORD=c", "AGY_BRIDGE_KEEP_ENV=NPM_TOKEN, DB_PASSWORD")
	w := m.playing()
	m.serve().call(in(w, nil)).ok()
	m.env = w.Journal(agytest.Launched)[0].Env
	assert.NotContains(t, m.env, "GITHUB_TOKEN=a")
	assert.Subset(t, m.env, []string{"NPM_TOKEN=b", "DB_PASSWORD=c", "HOME=" + m.home})

	m.serve().call(in(w, nil)).fails(fault.NotAllowed)
}
