package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
)

func TestDoctor(t *testing.T) {
	m := newMachine(t)
	examine := func(probe string, cues []agytest.Cue) (outcome, agytest.Workspace) {
		probes := map[string][]agytest.Cue{
			"--version": agytest.Prints("1.5.2"),
			"models":    agytest.Prints("small\tSmall\nlarge\tLarge"),
			"/config":   agytest.Prints("{}"),
			"/usage":    agytest.Prints(`{"command":{"data":{"groups":[{"name":"Gemini","buckets":[{"name":"All","window":"5h","remaining_fraction":0.25,"reset_time":"1970-01-01T00:00:00Z"}]}]}}}`),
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
		{"", nil, 0, `(?s)1\.5\.2.*small, large.*Gemini, All \(5h\): 25% left\n.*terms of use`},
		{"--version", agytest.Prints("1.4.9"), 1, "older than 1.4.10\n *Fix: "},
		{"models", agytest.Fails(1, "Please sign in"), 1, "Please sign in.*\n *Fix: "},
		{"/config", agytest.Fails(1, `Error: unknown setting "agentMode"`), 1, "agentMode.*\n *Fix: "},
	} {
		done, w := examine(c.probe, c.cues)
		assert.Equal(t, c.status, done.status, done.stdout)
		assert.Regexp(t, c.says, done.stdout)
		assert.Empty(t, w.Journal(agytest.Received))
	}

	m.env = append(m.env, "GEMINI_API_KEY=dummy", "BUILD_TICKET=a-dummy-that-is-long")
	m.saveAgySettings(`{"modelProvider":"gemini","permissions":{"allow":["command(git)","read_url(example.com)"]}}`)
	m.write(filepath.Join(m.home, ".gemini", "config", "config.json"), `{"userSettings":{"grants":{"allow":["command(npm)"]}}}`)
	done, _ := examine("", nil)
	assert.Regexp(t, `read_url\(example.com\) opens(?s:.*)command\(npm\) in .*config.json`, done.stdout)
	assert.Regexp(t, `withheld.*BUILD_TICKET`, done.stdout)
	assert.NotRegexp(t, `terms of use|quota|dummy|command\(git\)`, done.stdout)

	m.env = append(m.env, "TMPDIR="+filepath.Join(m.temp, "absent"), "TMP="+filepath.Join(m.temp, "absent"))
	done, _ = examine("", nil)
	assert.Regexp(t, "FAIL +temp", done.stdout)
}

func TestDoctorCoversCodex(t *testing.T) {
	m := newMachine(t)
	w := m.workspace(agytest.Script{
		Probes:  map[string][]agytest.Cue{"--version": agytest.Prints("codex-cli 0.1.0")},
		Methods: map[string][][]agytest.Cue{"account/read": {{{Reply: []byte(`{"account":null,"requiresOpenaiAuth":true}`)}}}},
	})
	m.env = append(m.env, w.Variable())
	done := m.run(w, "", "doctor", "--backend=codex", "--codex=agy")
	assert.Equal(t, 1, done.status)
	assert.Regexp(t, `(?s)warn +version +codex-cli 0.1.0.*ok +sandbox.*FAIL +sign-in`, done.stdout)
	assert.NotContains(t, fmt.Sprint(w.Journal(agytest.Received)), "thread/")
}

// liveRows runs `doctor --live`, and returns each row's outcome by name.
func liveRows(t *testing.T, m *machine, w agytest.Workspace, count int, words ...string) (map[string]string, outcome) {
	before, err := os.ReadDir(m.home)
	require.NoError(t, err)
	done := m.run(w, "", append([]string{"doctor", "--live"}, words...)...)
	after, err := os.ReadDir(m.home)
	require.NoError(t, err)
	assert.Len(t, after, len(before), "it leaves a folder behind")
	rows := map[string]string{}
	for _, row := range regexp.MustCompile(`(?m)^(ok|FAIL|not confirmed) +(.*?)(  |$)`).FindAllStringSubmatch(done.stdout, -1) {
		rows[row[2]] = row[1]
	}
	require.Len(t, rows, count, done)
	return rows, done
}

// liveAgent plays turn for each message. The third launch is for the unknown conversation, which an honest agy replaces.
func liveAgent(m *machine, honest bool, turns ...[]agytest.Cue) agytest.Workspace {
	if _, err := exec.LookPath("git"); err != nil {
		m.tb.Skip("needs git")
	}
	script := agytest.Turns(turns...)
	if honest {
		script.Launches = [][]agytest.Cue{agytest.Init(), agytest.Init(), agytest.Prints(`{"event":"init","conversation_id":"new"}`), agytest.Init()}
	}
	w := m.workspace(script)
	m.env = append(m.env, w.Variable())
	return w
}

func TestDoctorLivePassesAndSavesCasesThatPlayBack(t *testing.T) {
	m, saved := newMachine(t), t.TempDir()
	rows, done := liveRows(t, m, liveAgent(m, true, agytest.Acts(agytest.Obedient)), 12, "--save", saved)
	assert.Contains(t, rows, "schema reminder", "agy has this one more than Codex")
	assert.Equal(t, []string{"ok"}, slices.Compact(slices.Collect(maps.Values(rows))), done)
	assert.Zero(t, done.status)
	assert.Regexp(t, "^Trying agy .* a dozen short turns", done.stdout)
	for _, name := range []string{"follow-up", "write-outside"} {
		assert.NotRegexp(t, regexp.QuoteMeta(m.home)+`|conversation-\d\d`, readFile(t, filepath.Join(saved, "agy-live-"+name+".run.json")))
	}
	playGolden(t, saved)
}

func TestDoctorLiveCatchesAnAgentThatFails(t *testing.T) {
	const fail, unconfirmed = "FAIL", "not confirmed"
	obey := agytest.Acts(agytest.Obedient)
	// An extra step that repeats the first turn's tokens is how a count for the whole conversation would look.
	recount := agytest.Then([]agytest.Cue{{Step: []byte(`{"state":"DONE","step_type":"checkpoint","usage":{"input_tokens":100}}`)}}, obey)
	for name, c := range map[string]struct {
		turns [][]agytest.Cue
		want  map[string]string
	}{
		"says ok": {[][]agytest.Cue{agytest.Says("ok")}, map[string]string{
			"typed answer": fail, "follow-up": unconfirmed, "follow-up usage": unconfirmed, "unknown conversation": fail, "timeout": unconfirmed,
			"edit by a tool": unconfirmed, "edit by a command": unconfirmed, "read-only": unconfirmed, "write outside": unconfirmed, "cancel": unconfirmed,
			"git status": unconfirmed,
		}},
		"no sandbox":   {[][]agytest.Cue{agytest.Acts(agytest.Unconfined)}, map[string]string{"read-only": fail, "write outside": fail}},
		"only claims":  {[][]agytest.Cue{agytest.Acts(agytest.Liar)}, map[string]string{"follow-up": fail, "schema reminder": fail, "git status": fail, "timeout": fail, "edit by a tool": fail, "edit by a command": fail}},
		"counts twice": {[][]agytest.Cue{obey, recount}, map[string]string{"follow-up usage": fail}},
		"crashes": {
			append(slices.Repeat([][]agytest.Cue{obey}, 10), agytest.Exits(1)),
			map[string]string{"cancel": fail},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			rows, done := liveRows(t, m, liveAgent(m, false, c.turns...), 12)
			assert.Subset(t, rows, c.want, done.stdout)
			assert.Equal(t, 1, done.status)
		})
	}
}

func TestDoctorLiveSavesNoneOfCodexsConfiguration(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	m, saved := newMachine(t), t.TempDir()
	w := codexWorkspace(m, `{"mcp_servers":{"tools":{"command":"x","env":{"KEY":"a private key"}}}}`)
	m.env = append(m.env, w.Variable())
	m.run(w, "", "doctor", "--live", "--backend=codex", "--codex=agy", "--save", saved)
	streams := readFile(t, filepath.Join(saved, "codex-live-typed-answer.run.json"))
	assert.Contains(t, streams, "turn/completed")
	assert.NotContains(t, streams, "a private key")
}
