package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/schemas"
)

func request(id int, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
}

func callRequest(id int, w agytest.Workspace) string {
	return request(id, "tools/call", fmt.Sprintf(`{"name":"cli","arguments":{"prompt":"go","cwd":%q}}`, w))
}

// replies sorts a server's output by id.
func replies(t *testing.T, stdout string) map[string][]string {
	byID := map[string][]string{}
	for line := range strings.Lines(stdout) {
		var message struct{ ID json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(line), &message))
		byID[string(message.ID)] = append(byID[string(message.ID)], line)
	}
	return byID
}

func TestWhatIsAdvertised(t *testing.T) {
	c := newMachine(t).serve()
	tools, err := c.ListTools(t.Context(), nil)
	require.NoError(t, err)
	require.Len(t, tools.Tools, 1)
	for want, advertised := range map[string]any{string(schemas.Input): tools.Tools[0].InputSchema, string(schemas.Result): tools.Tools[0].OutputSchema} {
		got, err := json.Marshal(advertised)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(got))
	}
	assert.Less(t, len(tools.Tools[0].Description), 4096, "Claude Code cuts it")
	assert.Contains(t, c.InitializeResult().Instructions[:250], "jsonSchema", "Codex shows no more at first")

	prompt, err := c.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "review", Arguments: map[string]string{"target": "the last commit"}})
	require.NoError(t, err)
	assert.Contains(t, prompt.Messages[0].Content.(*mcp.TextContent).Text, "review the last commit")
	status, err := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "agy://status"})
	require.NoError(t, err)
	assert.Contains(t, status.Contents[0].Text, filepath.Join(releaseDir, "agy"))
}

func TestHandshakesInAnyOrder(t *testing.T) {
	const modern = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	m := newMachine(t)
	w := m.playing()
	done := m.run(w, request(1, "tools/list", "{}")+
		request(2, "server/discover", "{"+modern+"}")+
		request(3, "subscriptions/listen", `{"notifications":{"toolsListChanged":true},`+modern+`}`)+
		request(4, "initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}}`)+
		callRequest(5, w))
	assert.Zero(t, done.status)
	got := replies(t, done.stdout)
	for id, want := range map[string]string{"1": `"cli"`, "2": "supportedVersions", "3": `"result"`, "4": `"protocolVersion":"2025-06-18"`, "5": "SUCCESS"} {
		require.Len(t, got[id], 1, id)
		assert.Contains(t, got[id][0], want)
	}
}

func TestBadLinesAreAnswered(t *testing.T) {
	m := newMachine(t)
	done := m.run(m.playing(), "nonsense\n\n{}\n[]\n\xff\xfe\n"+
		request(1, "ping", `{"a":"`+strings.Repeat("x", 17<<20)+`"}`)+
		request(2, "ping", `{"a":`+strings.Repeat("[", 2000)+strings.Repeat("]", 2000)+`}`)+
		`{"jsonrpc":"2.0","id":3,"method":`+"\n"+
		request(4, "tools/call", `{"name":"cli","arguments":{"prompt":"a","prompt":"b"}}`)+
		"\ufeff "+strings.TrimSpace(request(5, "ping", "{}"))+" \r\n"+
		strings.TrimSpace(request(6, "ping", "{}")))
	assert.Zero(t, done.status)
	got := replies(t, done.stdout)
	assert.Len(t, got["null"], 4)
	for id, want := range map[string]string{"1": "over 16 MiB", "2": "depth", "3": "-32700", "4": "prompt is given twice", "5": `"result"`, "6": `"result"`} {
		require.Len(t, got[id], 1, id)
		assert.Contains(t, got[id][0], want)
	}
}

func TestEndOfInputCancelsAndReplies(t *testing.T) {
	m := newMachine(t)
	w, withdrawn := m.workspace(stuck()), m.workspace(stuck())
	cmd, _ := m.command()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	var stdout strings.Builder
	cmd.Stdout = &stdout
	require.NoError(t, cmd.Start())
	fmt.Fprint(stdin, callRequest(1, w), callRequest(2, withdrawn), `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}`, "\n")
	awaitHold(t, w)
	require.NoError(t, stdin.Close())
	require.NoError(t, cmd.Wait())

	got := replies(t, stdout.String())
	require.Len(t, got, 1, "a request that the client cancelled gets no reply")
	assert.Regexp(t, `"code":"cancelled".*"response":"half"`, got["1"][0])
	assert.Zero(t, survivors(w))
}

func TestASlowReaderGetsTheWholeReply(t *testing.T) {
	m := newMachine(t)
	cmd, _ := m.command()
	cmd.Stdin = strings.NewReader(callRequest(1, m.playing(agytest.Says(strings.Repeat("x", 100_000)))))
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	time.Sleep(4 * time.Second) // past every grace period
	reply, err := io.ReadAll(stdout)
	require.NoError(t, errors.Join(err, cmd.Wait()))
	assert.Len(t, replies(t, string(reply))["1"], 1)
}

func TestUnreadStderrStopsNothing(t *testing.T) {
	m := newMachine(t)
	cmd, _ := m.command("--", "--log-file="+strings.Repeat("x", 30_000)) // each start logs it
	cmd.Stderr = nil
	_, err := cmd.StderrPipe()
	require.NoError(t, err)
	c, w := connect(t, &mcp.CommandTransport{Command: cmd}), m.playing()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for range 5 {
		(<-c.start(ctx, in(w, nil))).ok()
	}
}

func TestClosedStdoutIsACleanExit(t *testing.T) {
	m := newMachine(t)
	w := m.workspace(stuck())
	cmd, _ := m.command()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	fmt.Fprint(stdin, callRequest(1, w))
	awaitHold(t, w)
	require.NoError(t, stdout.Close())
	fmt.Fprint(stdin, request(2, "ping", "{}"))
	require.NoError(t, cmd.Wait())
	assert.Zero(t, survivors(w))
}
