package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
)

const png = "\x89PNG\r\n\x1a\n\x00\x00\xff"

func messages(w agytest.Workspace) (all []string) {
	for _, entry := range w.Journal(agytest.Received) {
		all = append(all, entry.Message)
	}
	return all
}

func lastMessage(w agytest.Workspace) string { return messages(w)[len(messages(w))-1] }

func TestFilesGoInTheMessage(t *testing.T) {
	needsUnix(t)
	m := newMachine(t)
	w := m.repository(agytest.Says("ok"))
	m.saveAgySettings(`{"permissions":{"deny":["read_file(sub/denied.txt)"]}}`)
	for name, content := range map[string]string{"sub/denied.txt": "hush", "sub/my.env": "ignored", "wide.txt": "\xff\xfew\x00\r\x00\n\x00", "inner/c.txt": "nested"} {
		m.write(inside(w, name), content)
	}
	m.git(w, "init", "-q", "inner")
	require.NoError(t, os.Symlink(m.write(filepath.Join(m.home, "private"), "hush"), inside(w, "link.txt")))
	require.NoError(t, os.Symlink("sub/denied.txt", inside(w, "alias")))
	m.write(inside(w, "keys.env/key"), "hush")
	require.NoError(t, os.Symlink("../keys.env/key", inside(w, "sub/settings")))
	c := m.serve()
	c.call(in(w, args{"files": []string{"alias"}})).fails(fault.NotAllowed)
	for _, refused := range []string{"keys.env/*", "keys.env", "*.rs", "missing", "link.txt", "../*", m.home, "sub/denied.*", "a["} {
		c.call(in(w, args{"files": []string{"a.txt", refused}})).fails(fault.InvalidArgument)
	}
	c.call(in(w, args{"files": []string{"sub/denied.txt"}})).fails(fault.NotAllowed)
	c.call(in(w, args{"files": []string{"a.txt", "!*.txt"}})).fails(fault.InvalidArgument)
	assert.Empty(t, w.Journal(agytest.Launched))

	got := c.call(in(w, args{"files": []string{"*.txt", "sub", "!a.txt"}})).ok()
	assert.Regexp(t, `"link.txt" leads out.*"sub/denied.txt" is denied`, got.Warnings[0])
	assert.Regexp(t, `instructions.\n\n==> "inner/c.txt" <==\nnested\n\n==> "sub/b.txt" <==\nb\n\n==> "wide.txt" <==\nw\n$`, lastMessage(w))

	require.NoError(t, w.Save(agytest.Turns(agytest.Finishes(`{"value":"sub/my.env:1: ignored"}`))))
	c.call(in(w, args{"files": []string{"sub/my.env"}, "isolate": true, "jsonSchema": args{"format": "citation"}})).ok()
	m.write(inside(w, "shot.env"), png)
	c.call(in(w, args{"files": []string{"shot.env"}, "isolate": true})).fails(fault.InvalidArgument)

	m.write(inside(w, ".git/config"), "[broken")
	assert.Contains(t, c.call(in(w, args{"files": []string{"sub"}, "readOnly": true})).fails(fault.InvalidArgument).Message, "git")
}

func TestFilesAreShownAsTheAgentWillFindThem(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(agytest.Holds(), does("a.txt", "by the first")), does(), does("new.txt", "in the copy"), does())
	c := m.serve()
	c.call(in(w, args{"wait": 0}))
	awaitHold(t, w)
	id := c.call(in(w, args{"files": []string{"a.txt"}, "wait": 0})).RunID
	require.NoError(t, w.Release())
	c.call(args{"runId": id}).ok()
	assert.Contains(t, lastMessage(w), "by the first")

	conversation := *c.call(in(w, args{"isolate": true})).ok().ConversationID
	c.call(in(w, args{"conversationId": conversation, "files": []string{inside(w, "new.txt")}})).ok()
	assert.Contains(t, lastMessage(w), "in the copy")
}

func TestABinaryMustBeOpened(t *testing.T) {
	m := newMachine(t)
	const searches = `{"state":"DONE","step_type":"tool","tool_name":"grep_search","tool_info":{"parameters":{"Query":"cat","Path":"sub/shot.png"},"output":"none"}}`
	opens := func(name string) []agytest.Cue {
		return agytest.Then(agytest.Uses("view_file", "Path", name), agytest.Says("A cat."))
	}
	w := m.repository(opens("shot.png"), agytest.Then([]agytest.Cue{{Step: []byte(searches)}}, agytest.Says("A cat.")), opens("sub/../sub/shot.png"))
	m.write(inside(w, "shot.png"), png)
	m.write(inside(w, "sub/shot.png"), png)
	m.write(inside(w, "data.bin"), "\x00\xff")
	shot := in(w, args{"files": []string{"sub/shot.png"}, "isolate": true})
	m.serve("--max-repairs=0").call(shot).fails(fault.ToolsFailed)
	assert.Equal(t, 2, m.serve().call(shot).ok().Attempts)
	assert.Contains(t, lastMessage(w), fmt.Sprintf("%q", filepath.Join(w.Journal(agytest.Launched)[1].Dir, "sub", "shot.png")))
	m.serve("--backend=codex", "--codex=agy").call(in(w, args{"files": []string{"data.bin"}})).fails(fault.InvalidArgument)
}

func TestALargeInputGoesInSeveralMessages(t *testing.T) {
	m := newMachine(t)
	w := m.playing(agytest.Finishes(wrongAge), agytest.Says("ok"), agytest.Finishes(rightAge), agytest.Exits(9))
	var input strings.Builder
	for n := range 40_000 {
		fmt.Fprintf(&input, "é %08d\n", n)
	}
	done := m.run(w, input.String(), "run", "Who?", "--json", "--schema", person)
	assert.Regexp(t, `"structuredOutput":`+rightAge+`.*"totalTokens":300.*"attempts":1`, done.stdout)
	var sent strings.Builder
	for i, message := range messages(w) {
		assert.Equal(t, i == 2, strings.HasPrefix(message, "Who?"))
		_, data, _ := strings.Cut(message, "é")
		sent.WriteString("é" + data)
	}
	assert.Equal(t, input.String(), sent.String())

	assert.Equal(t, 1, m.run(w, input.String(), "run", "Who?").status)
	assert.Len(t, messages(w), 4, "the task was sent after part of its input was lost")
	assert.Equal(t, 2, m.run(w, strings.Repeat(input.String(), 3), "run", "Who?").status)
	m.write(inside(w, "large"), strings.Repeat(input.String(), 2))
	for _, words := range [][]string{{"--backend=codex", "--codex=agy"}, {}} {
		done = m.run(w, input.String()[:100_000], append([]string{"run", "Who?", "--files=large"}, words...)...)
		assert.Equal(t, 2, done.status, done)
	}
	assert.Len(t, messages(w), 4)
}

func TestEvidenceIsLookedUpWhereTheAgentWorks(t *testing.T) {
	m := newMachine(t)
	schema := jsontext.Value(`{"type":"object","properties":{"at":{"format":"citation"},"says":{"format":"quote"}}}`)
	w := m.repository(agytest.Finishes(`{"at":"a.txt:1: mine","says":"yours"}`),
		agytest.Then(agytest.Writes("new", "made"), agytest.Finishes(`{"at":"new:1: made","says":"one mine"}`)))
	m.serve().call(in(w, args{"files": []string{"a.txt"}, "jsonSchema": schema, "isolate": true})).ok()
	assert.Regexp(t, `(?s)- citation: PATH:LINE: TEXT.*\n2\tmine\n`, messages(w)[0])
	assert.Regexp(t, `/at: .* which is 2\n- /says: found "yours"`, messages(w)[1])
}
