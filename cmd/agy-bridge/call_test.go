package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
)

func TestArgumentsReachAgyAsText(t *testing.T) {
	m := newMachine(t)
	c, w, extra := m.serve("--", "--project", "demo"), m.playing(), tempDir(t)
	prompt := "/clear --sandbox=false \"q\"\r\n$(id) \x00 🎉" + strings.Repeat("é", 90_000)
	c.call(in(w, args{
		"prompt": prompt, "model": "--sandbox=false", "effort": "max", "agent": "a b", "conversationId": "c", "timeout": 1.5, "addDirs": []string{extra},
	})).ok()

	assert.Equal(t, prompt, prompts(w)[0])
	assert.Contains(t, w.Journal(agytest.Received)[0].Message, "leave the sandbox")
	launch := w.Journal(agytest.Launched)[0]
	assert.Regexp(t, `^{"agentMode":"accept-edits","toolPermission":"proceed-in-sandbox","allowNonWorkspaceAccess":false,`, launch.Flag("settings"))
	assert.Equal(t, []string{
		"--input-format=stream-json", "--output-format=stream-json", "--sandbox", "--settings=" + launch.Flag("settings"),
		"--mode=accept-edits", "--disable-slash-commands", "--add-dir=" + string(w), "--add-dir=" + extra,
		"--model=--sandbox=false", "--effort=max", "--agent=a b", "--conversation=c", "--print-timeout=1.5s", "--project", "demo",
	}, launch.Args)
	eventually(t, "the argv is not logged", func() bool { return strings.Contains(c.log.String(), "--effort=max") })
	assert.NotContains(t, c.log.String(), "/clear")
}

func TestBadArgumentsAreNamed(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing()
	for _, bad := range []args{
		{"prompt": " \n"}, {"prompt": 7}, {"prompt": strings.Repeat("x", 190_001)}, {"prompt": " /clear", "mode": "plan"},
		{"cwd": nil}, {"cwd": "."}, {"cwd": string(w) + "/absent"}, {"cwd": string(w) + "/../agy-script.json"}, {"cwd": "/\x00"},
		{"addDirs": []string{"relative"}}, {"addDirs": "/"}, {"model": "a\nb"}, {"agent": strings.Repeat("a", 300)}, {"effort": "more"},
		{"timeout": -1}, {"timeout": 3601}, {"timeout": json.RawMessage("1e999")}, {"timeout": "soon"}, {"wait": -1},
		{"sandbox": "yes"}, {"readOnly": true, "sandbox": false}, {"readOnly": true, "mode": "plan"},
		{"json_schema": nil}, {"jsonSchema": true}, {"jsonSchema": args{}, "jsonSchemaFile": "review"}, {"jsonSchemaFile": "."},
		{"cancel": true}, {"runId": "run-1"}, {"backend": "other"}, {"isolate": true}, {"diff": "HEAD"}, {"diff": "a\nb"},
		{"isolate": true, "readOnly": true}, {"isolate": true, "addDirs": []string{m.home}},
		{"items": []string{}}, {"items": []string{"a"}}, {"items": []int{1}}, {"items": make([]string, 1001)},
	} {
		message := c.call(in(w, bad)).fails(fault.InvalidArgument).Message
		for name := range bad {
			assert.Contains(t, message, name)
		}
	}
	c.call(in(w, args{"jsonSchema": "{oops"})).fails(fault.InvalidSchema)
	assert.Empty(t, w.Journal(agytest.Launched))
}

func TestLooseArguments(t *testing.T) {
	m := newMachine(t)
	w := m.playing(agytest.Finishes(rightAge))
	got := m.serve().call(in(w, args{
		"jsonSchema": person, "timeout": "30", "sandbox": "false", "addDirs": "[]", "model": nil, "effort": "", "wait": "null", "runId": "", "cancel": false,
		"wait_for_previous": true,
	})).ok()
	assert.JSONEq(t, rightAge, string(got.StructuredOutput))
	launch := w.Journal(agytest.Launched)[0]
	assert.Equal(t, "30s", launch.Flag("print-timeout"))
	assert.Contains(t, launch.Args, "--dangerously-skip-permissions")
	assert.NotContains(t, launch.Args, "--sandbox")
	assert.JSONEq(t, `{"agentMode":"accept-edits"}`, launch.Flag("settings"))

	m.serve().call(in(w, args{"timeout": 0, "jsonSchema": person})).ok()
	assert.Equal(t, "120s", w.Journal(agytest.Launched)[1].Flag("print-timeout"))
}

func TestTheWorkingDirectoryIsNamedWhenAgyWouldPickAnother(t *testing.T) {
	m := newMachine(t)
	earlier, w := m.playing(), m.playing()
	m.serve().call(in(w, args{"addDirs": []string{string(earlier)}})).ok()
	assert.Contains(t, w.Journal(agytest.Received)[0].Message, "Work in "+string(w))
}

func TestPlanModeKeepsSlashCommands(t *testing.T) {
	m := newMachine(t)
	w := m.playing()
	m.serve().call(in(w, args{"mode": "plan"})).ok()
	launch := w.Journal(agytest.Launched)[0]
	assert.Equal(t, "plan", launch.Flag("mode"))
	assert.Contains(t, launch.Flag("settings"), `"agentMode":"plan"`)
	assert.NotContains(t, launch.Args, "--disable-slash-commands")
}

func TestFindingAgy(t *testing.T) {
	needsUnix(t)
	m := newMachine(t, "PATH=")
	c, w := m.serve(), m.playing()
	c.call(in(w, nil)).fails(fault.AgyNotFound)
	require.NoError(t, os.Mkdir(filepath.Join(m.home, ".local"), 0o700))
	require.NoError(t, os.Symlink(releaseDir, filepath.Join(m.home, ".local", "bin")))
	c.call(in(w, nil)).ok()

	editor := m.write(filepath.Join(m.home, "editor", "agy"), "#!/bin/sh\nprintf '1.107.0\\n0a1b2c3d4e\\nx64\\n'\n")
	require.NoError(t, os.Chmod(editor, 0o700))
	m.env = append(m.env, "PATH="+filepath.Dir(editor))
	m.serve().call(in(w, nil)).ok()
	assert.Regexp(t, "FAIL .* editor", m.run(w, "", "doctor", "--agy", editor).stdout)

	assert.Contains(t, m.serve("--agy=${AGY}").call(in(w, nil)).fails(fault.AgyNotFound).Message, "${AGY}")
	launcher := filepath.Join(m.home, "agy.cmd")
	require.NoError(t, os.Symlink(filepath.Join(releaseDir, "agy"), launcher))
	assert.Contains(t, m.serve("--agy", launcher).call(in(w, nil)).fails(fault.AgyNotFound).Message, "batch file")
}

func TestDigitsAndKeyOrderSurvive(t *testing.T) {
	const answer = `{"z":9007199254740993,"a":1.10,"<":"&"}`
	m := newMachine(t)
	got := m.serve().call(in(m.playing(agytest.Finishes(`{"value":`+answer+`}`)), args{"jsonSchema": args{}})).ok()
	assert.Contains(t, got.text, answer)
}

func TestRepairs(t *testing.T) {
	m := newMachine(t)
	c, typed := m.serve("--max-repairs=1"), args{"jsonSchema": person}

	w := m.playing(agytest.Finishes(wrongAge), agytest.Finishes(rightAge))
	c.call(in(w, typed)).ok()
	assert.Contains(t, w.Journal(agytest.Received)[1].Message, `/age: found "old", want integer`)
	require.Len(t, w.Journal(agytest.Launched), 1)
	assert.JSONEq(t, person, w.Journal(agytest.Launched)[0].Schema)

	w = m.playing(agytest.Then(agytest.Finishes(wrongAge), agytest.Exits(0)), agytest.Finishes(rightAge))
	got := c.call(in(w, typed)).ok()
	assert.Equal(t, *got.ConversationID, w.Journal(agytest.Launched)[1].Flag("conversation"), "an ended process is resumed")

	w = m.playing(agytest.Finishes(wrongAge))
	c.call(in(w, typed)).fails(fault.SchemaViolation)
	assert.Len(t, w.Journal(agytest.Received), 2)
	assert.Zero(t, survivors(w))
}

func TestRefusedSchemaGoesInThePrompt(t *testing.T) {
	m := newMachine(t)
	c, script := m.serve(), agytest.Turns(agytest.Says(wrongAge), agytest.Says(rightAge))
	script.Launches = [][]agytest.Cue{agytest.Fails(1, "Error: invalid --json-schema: no"), agytest.Init()}
	w := m.workspace(script)
	assert.Equal(t, 2, c.call(in(w, args{"jsonSchema": person})).ok().Attempts)
	assert.Empty(t, w.Journal(agytest.Launched)[1].Schema)
	assert.Contains(t, w.Journal(agytest.Received)[0].Message, person)
	assert.NotContains(t, w.Journal(agytest.Received)[1].Message, "finish tool")

	c.call(in(m.workspace(script), args{"jsonSchema": `{"title":"` + strings.Repeat("x", 2000) + `"}`, "prompt": strings.Repeat("x", 189_999)})).fails(fault.InvalidSchema)
}

func TestNoConversationIsNewUnderContinue(t *testing.T) {
	m := newMachine(t)
	withoutFinishStep := agytest.Finishes(rightAge)[2:]
	m.serve().call(in(m.playing(withoutFinishStep), args{"jsonSchema": person})).ok()
	m.serve("--", "--continue").call(in(m.playing(withoutFinishStep), args{"jsonSchema": person})).fails(fault.SchemaViolation)
}

func TestUnknownConversationGetsNoPrompt(t *testing.T) {
	m := newMachine(t)
	w := m.workspace(agytest.Script{Launches: [][]agytest.Cue{agytest.Prints(`{"event":"init","conversation_id":"new"}`)}})
	m.serve().call(in(w, args{"conversationId": "gone"})).fails(fault.ConversationNotFound)
	assert.Empty(t, w.Journal(agytest.Received))
}

func TestSchemaFile(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(agytest.Finishes(`{"value":"é"}`))
	use := func(content string) reply {
		m.write(filepath.Join(string(w), "types", "a.json"), content)
		return c.call(in(w, args{"jsonSchemaFile": "types/a.json"}))
	}
	const schema = "{\r\n\t\"const\": \"é\"\r\n}\r\n"
	for _, saved := range []string{schema, "\ufeff" + schema, asUTF16(schema)} {
		use(saved).ok()
	}
	assert.Contains(t, use(asUTF16("{\r\n\"a\": 1\r\n\"b\": 2}")).fails(fault.InvalidSchema).Message, "line 3")
	assert.Contains(t, use("{\"const\": \"\xe9\"}").fails(fault.InvalidSchema).Message, "not UTF-8")
	use("").fails(fault.InvalidSchema)

	outside := m.write(filepath.Join(filepath.Dir(string(w)), "outside.json"), schema)
	for _, path := range []string{outside, "../outside.json"} {
		assert.Contains(t, c.call(in(w, args{"jsonSchemaFile": path})).fails(fault.InvalidArgument).Message, "not inside")
	}
	assert.Zero(t, m.run(w, "", "run", "--schema", outside, "go").status, "a person's own file may be anywhere")
}

func TestSchemaFileElsewhereInTheRepository(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Finishes(rightAge))
	m.write(inside(w, "api.yaml"), "openapi: 3.0.3\ncomponents:\n  schemas:\n    Person: {type: object, requried: [age]}\n")
	got := m.serve().call(in(w, args{"cwd": inside(w, "sub"), "jsonSchemaFile": "../api.yaml#/components/schemas/Person"})).ok()
	assert.Contains(t, got.Warnings[0], `did you mean "required"`)
}

func asUTF16(s string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

func TestProgressAndWhatAgyDid(t *testing.T) {
	m := newMachine(t)
	c := m.serve()
	w := m.playing(agytest.Then(
		agytest.Uses("run_command", "CommandLine", "go test\n\x1b[2J"), agytest.Holds(),
		agytest.Uses("edit_file", "Path", "/b"), agytest.Uses("write_to_file", "TargetFile", "/a"), agytest.Uses("edit_file", "Path", "/b"),
		agytest.Says("done"),
	))
	replies := c.start(t.Context(), in(w, nil))
	eventually(t, "no progress while agy works", func() bool { return strings.Contains(c.progress.String(), `run_command: go test \u001b[2J`) })
	require.NoError(t, w.Release())
	got := (<-replies).ok()
	assert.Equal(t, []string{"/b", "/a"}, got.EditedFiles)
	assert.Contains(t, got.Warnings[0], "does not list what commands wrote")
	assert.Equal(t, map[string]int{"run_command": 1, "edit_file": 2, "write_to_file": 1}, got.ToolCalls)
	eventually(t, "a step was not reported", func() bool { return strings.Count(c.progress.String(), "edit_file: /b") == 2 })
}
