package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
)

type rules struct{ Allow, Deny []string }

func rulesOf(t *testing.T, launch agytest.Entry) rules {
	var settings struct{ Permissions rules }
	require.NoError(t, json.Unmarshal([]byte(launch.Flag("settings")), &settings))
	return settings.Permissions
}

func TestSavedRulesOpenNoWayOut(t *testing.T) {
	needsUnix(t)
	m := newMachine(t)
	c, w := m.serve(), m.playing()
	m.saveAgySettings(asUTF16(`{"permissions":{"allow":["command(ls)"," Unsandboxed (x)","write_file(/)","*","read_file(/logs)"],"deny":["read_file(/secret)"]}}`))
	c.call(in(w, args{"readOnly": true})).ok()
	c.call(in(w, nil)).ok()
	readOnly, sandboxed := w.Journal(agytest.Launched)[0], w.Journal(agytest.Launched)[1]
	assert.Equal(t, rules{[]string{"read_file(/logs)"}, []string{"read_file(/secret)", "write_file(*)", "command(*)", "mcp(*)", "execute_url(*)"}}, rulesOf(t, readOnly))
	assert.Empty(t, readOnly.Flag("mode"))
	assert.Regexp(t, "^go\n\n.*read-only", w.Journal(agytest.Received)[0].Message)
	assert.Equal(t, []string{"read_file(/logs)"}, rulesOf(t, sandboxed).Allow)
	assert.Subset(t, rulesOf(t, sandboxed).Deny, []string{"read_file(/secret)", "write_file(" + inside(w, ".agents") + ")", "write_file(" + inside(w, ".git") + ")"})

	for _, broken := range []string{`{"permissions":`, `{"permissions":{"deny":"read_file(/secret)"}}`} {
		m.saveAgySettings(broken)
		assert.Contains(t, c.call(in(w, nil)).fails(fault.NotAllowed).Message, "settings.json")
	}
	c.call(in(w, args{"sandbox": false})).ok()

	m.saveAgySettings(`{"permissions":{"deny":["` + strings.Repeat("x", 200_000) + `"]}}`)
	c.call(in(w, nil)).ok() // That is too long for one argument.
}

func TestAReadOnlyServer(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve("--read-only"), m.playing()
	c.call(in(w, nil)).ok()
	assert.Contains(t, rulesOf(t, w.Journal(agytest.Launched)[0]).Deny, "write_file(*)")
	for _, more := range []args{{"readOnly": false}, {"sandbox": false}, {"mode": "plan"}, {"isolate": true}} {
		c.call(in(w, more)).fails(fault.NotAllowed)
	}
	tools, err := c.ListTools(t.Context(), nil)
	require.NoError(t, err)
	assert.True(t, tools.Tools[0].Annotations.ReadOnlyHint)
}

func TestTheServersModelIsADefault(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve("--model=small", "--effort=low", "--idle=0"), m.playing()
	for i, call := range []struct {
		more args
		want string
	}{{nil, "small low"}, {args{"effort": "high"}, "small high"}, {args{"model": "large", "conversationId": "c"}, "large "}, {args{"conversationId": "c"}, "large "}} {
		c.call(in(w, call.more)).ok()
		launch := w.Journal(agytest.Launched)[i]
		assert.Equal(t, call.want, launch.Flag("model")+" "+launch.Flag("effort"))
	}
}

func TestOperatorLimits(t *testing.T) {
	needsUnix(t)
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
	needsUnix(t)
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

func TestFoldersThatControlTheHostAreNotWritable(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve("--backend=agy,codex"), m.playing()
	for _, dir := range []string{
		m.home, filepath.Dir(m.home), filepath.VolumeName(m.home) + string(filepath.Separator), releaseDir, filepath.Join(m.stateDir(), "runs"), inside(w, ".git/hooks"),
		filepath.Join(m.home, ".gemini", "config"), filepath.Join(m.home, ".ssh"), filepath.Join(m.home, ".codex", "rules"),
	} {
		require.NoError(t, os.MkdirAll(dir, 0o700))
		c.call(in(w, args{"addDirs": []string{dir}})).fails(fault.NotAllowed)
		c.call(in(w, args{"addDirs": []string{dir}, "readOnly": true})).ok()
	}
}

func TestSettingsLinkedFromAWorkspaceAreNotWritable(t *testing.T) {
	needsUnix(t)
	m := newMachine(t)
	dotfiles := m.playing()
	require.NoError(t, os.MkdirAll(filepath.Join(m.home, ".gemini", "antigravity-cli"), 0o700))
	require.NoError(t, os.Symlink(m.write(inside(dotfiles, "agy.json"), "{}"), filepath.Join(m.home, ".gemini", "antigravity-cli", "settings.json")))
	m.serve().call(in(dotfiles, nil)).fails(fault.NotAllowed)
}

const hook = `{"greet":{"PreInvocation":[{"command":"true"}]}}`

func TestWorkspaceHooks(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing()
	above := filepath.Dir(string(w))
	hooks, boundary := m.write(filepath.Join(above, "_agents", "hooks.json"), hook), m.write(inside(w, ".git"), "gitdir: elsewhere")
	c.call(in(w, nil)).ok()

	require.NoError(t, os.Rename(boundary, filepath.Join(above, ".git")))
	require.NoError(t, os.Mkdir(boundary, 0o700)) // An empty one is no repository.
	assert.Contains(t, c.call(in(w, args{"readOnly": true})).fails(fault.NotAllowed).Message, strconv.Quote(hooks))
	c.call(in(w, args{"sandbox": false})).ok()
	m.serve("--allow-workspace-hooks").call(in(w, nil)).ok()
}

func TestHooksPlantedDuringACallAreReportedAndNotLoaded(t *testing.T) {
	m := newMachine(t)
	w := m.playing(agytest.Then(agytest.Writes(".agents/hooks.json", hook), agytest.Finishes(wrongAge)))
	got := m.serve().call(in(w, args{"jsonSchema": person}))
	got.fails(fault.NotAllowed)
	assert.Len(t, w.Journal(agytest.Received), 1)
	assert.NotNil(t, got.ConversationID)
	assert.Contains(t, got.Warnings[0], "this run wrote hooks")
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

func TestOnlyTheOperatorLiftsTheSandbox(t *testing.T) {
	m := newMachine(t, "AGY_BRIDGE_REQUIRE_SANDBOX=")
	w, unconfined := m.playing(), args{"sandbox": false}
	assert.Contains(t, m.serve().call(in(w, unconfined)).fails(fault.NotAllowed).Message, "--require-sandbox=false")
	assert.Equal(t, 1, m.run(w, "", "run", "go", "--sandbox=false", "--require-sandbox").status)
	assert.Empty(t, w.Journal(agytest.Launched))
	m.serve("--require-sandbox=false").call(in(w, unconfined)).ok()
	assert.Zero(t, m.run(w, "", "run", "go", "--sandbox=false").status)

	m.env = append(m.env, "AGY_BRIDGE_REQUIRE_SANDBOX=true")
	assert.Equal(t, 1, m.run(w, "", "run", "go", "--sandbox=false").status)
}

func TestFileRulesReachTheSandboxAsAbsolutePaths(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing()
	saved := []string{"read_file(.env)", "read_file(~/.aws/**)", "write_file(**/*.pem)", "read_file(*.key)", "command(rm *)"}
	m.saveAgySettings(`{"permissions":{"allow":["read_file(~/logs)"],"deny":["` + strings.Join(saved, `","`) + `"]}}`)
	first, next := m.write(inside(w, "certs/a.pem"), ""), in(w, args{"conversationId": "c"})
	assert.Contains(t, c.call(next).ok().Warnings[0], "read_file(*.key)")
	got := rulesOf(t, w.Journal(agytest.Launched)[0])
	assert.Equal(t, []string{"read_file(" + filepath.Join(m.home, "logs") + ")"}, got.Allow)
	assert.Equal(t, []string{
		"read_file(" + inside(w, ".env") + ")", "read_file(" + filepath.Join(m.home, ".aws") + ")", "write_file(" + first + ")", "command(rm *)",
	}, got.Deny[:4])

	key := m.write(inside(w, "new.key"), "")
	assert.Empty(t, c.call(next).ok().Warnings)
	assert.Contains(t, rulesOf(t, w.Journal(agytest.Launched)[1]).Deny, "read_file("+key+")", "a kept process has the old matches")

	c.call(in(w, args{"readOnly": true})).ok()
	assert.Subset(t, rulesOf(t, w.Journal(agytest.Launched)[2]).Deny, saved)
}

func TestADeniedFileIsInNoMessageAndNoCopy(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(agytest.Runs("git", "status", "--short"), agytest.Runs("git", "grep", "--untracked", "PRIVATE\\|mine"), agytest.Says("ok")))
	m.write(inside(w, "old.pem"), "PRIVATE\n")
	m.git(w, "add", "old.pem")
	m.git(w, "commit", "-m", "Add a key")
	require.NoError(t, os.Remove(inside(w, "old.pem")))
	m.write(inside(w, "sub/b.txt"), "PRIVATE\n")
	m.write(inside(w, "sub/schema.json"), `{"const":"PRIVATE"}`)
	m.git(w, "add", "sub")
	m.saveAgySettings(`{"permissions":{"deny":["read_file(*.pem)"]}}`)
	m.write(inside(w, ".gemini/settings.json"), `{"permissions":{"deny":["read_file(sub/**)","read_file(.gemini)"]}}`)

	c := m.serve()
	got := c.call(in(w, args{"diff": "HEAD", "isolate": true})).ok()
	assert.Contains(t, strings.Join(got.Warnings, "\n"), "old.pem, sub/b.txt, sub/schema.json")
	assert.Empty(t, got.EditedFiles)
	assert.Contains(t, w.Journal(agytest.Received)[0].Message, "+mine")
	assert.NotContains(t, w.Journal(agytest.Received)[0].Message, "PRIVATE")
	assert.Equal(t, " M a.txt\n", w.Journal(agytest.Ran)[0].Message)
	assert.Equal(t, "a.txt:mine\n", w.Journal(agytest.Ran)[1].Message)
	assert.Contains(t, c.call(in(w, args{"jsonSchemaFile": "sub/schema.json"})).fails(fault.InvalidArgument).Message, "denies")

	m.saveAgySettings(`{"permissions":{"deny":["read_file(*.pem)","read_file(a.txt)"]}}`)
	assert.Empty(t, c.call(in(w, args{"conversationId": *got.ConversationID})).ok().EditedFiles)
	assert.Empty(t, w.Journal(agytest.Ran)[2].Message+w.Journal(agytest.Ran)[3].Message, "a later rule reaches the copy too")
	m.saveAgySettings("{,}")
	c.call(in(w, args{"diff": "HEAD", "sandbox": false})).fails(fault.NotAllowed)
}

func TestALinkedWorktreeMayReadTheMainGitFolder(t *testing.T) {
	m := newMachine(t)
	w := m.repository()
	linked := filepath.Join(tempDir(t), "linked")
	m.git(w, "worktree", "add", "--detach", linked)
	c := m.serve()
	for range 2 {
		c.call(in(w, args{"cwd": linked, "conversationId": "c"})).ok()
	}
	require.Len(t, w.Journal(agytest.Launched), 1)
	assert.Equal(t, []string{"read_file(" + inside(w, ".git") + ")"}, rulesOf(t, w.Journal(agytest.Launched)[0]).Allow)
}

func TestHooksInAPersonalFolder(t *testing.T) {
	m := newMachine(t, "USER=me")
	c, w := m.serve(), m.playing()
	m.write(inside(w, ".gemini/config.json"), `{"personal_customization_dir":"people/{user}"}`)
	m.write(inside(w, "people/another/.agents/hooks.json"), hook)
	c.call(in(w, nil)).ok()
	assert.Contains(t, rulesOf(t, w.Journal(agytest.Launched)[0]).Deny, "write_file("+inside(w, "people/me/.agents")+")")
	m.write(inside(w, "people/me/_agent/hooks.json"), hook)
	c.call(in(w, nil)).fails(fault.NotAllowed)

	m.write(inside(w, ".gemini/config.json"), `{"personal_customization_dir":"elsewhere",}`)
	assert.Contains(t, c.call(in(w, nil)).fails(fault.NotAllowed).Message, "config.json")
}
