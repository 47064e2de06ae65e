package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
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

var update = flag.Bool("update", false, "rewrite the snapshot of the tool's definition")

func TestWhatIsAdvertised(t *testing.T) {
	c := newMachine(t).serve()
	tools, err := c.ListTools(t.Context(), nil)
	require.NoError(t, err)
	require.Len(t, tools.Tools, 1)
	definition, err := json.MarshalIndent(tools.Tools[0], "", "  ")
	require.NoError(t, err)
	if *update {
		require.NoError(t, os.WriteFile("../../golden/tool.json", append(definition, '\n'), 0o644))
	}
	assert.JSONEq(t, readFile(t, "../../golden/tool.json"), string(definition), "run `make generate`, and read the change")

	input, err := json.Marshal(tools.Tools[0].InputSchema)
	require.NoError(t, err)
	assert.Less(t, len(input)+len(tools.Tools[0].Description)+len(c.InitializeResult().Instructions), 6300, "that is about 1,800 tokens, at 3.5 bytes each")
	assert.Contains(t, c.InitializeResult().Instructions[:250], "jsonSchema", "Codex shows no more at first")

	prompt, err := c.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "review", Arguments: map[string]string{"target": "main...topic"}})
	require.NoError(t, err)
	assert.Contains(t, prompt.Messages[0].Content.(*mcp.TextContent).Text, `"diff": "main...topic"`)
	status, err := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "agy://status"})
	require.NoError(t, err)
	assert.Contains(t, status.Contents[0].Text, filepath.Join(releaseDir, "agy"))
	history, err := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "agy://runs"})
	require.NoError(t, err)
	assert.Equal(t, []string{"private", "private"}, []string{status.CacheScope, history.CacheScope})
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
	for id, want := range map[string]string{"1": "over 16 MiB", "2": "depth", "3": "-32700", "4": "`prompt` is given twice", "5": `"result"`, "6": `"result"`} {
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

func TestACancelGetsPastAFullStdout(t *testing.T) {
	m := newMachine(t)
	flood := slices.Repeat(agytest.Uses("run_command", "CommandLine", strings.Repeat("x", 200)), 1000)
	w := m.playing(agytest.Then(flood, agytest.Holds()))
	cmd, _ := m.command()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	_, err = cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	fmt.Fprint(stdin, request(1, "tools/call", fmt.Sprintf(`{"name":"cli","_meta":{"progressToken":1},"arguments":{"prompt":"go","cwd":%q}}`, w)))
	awaitHold(t, w)
	fmt.Fprint(stdin, "a bad line\n", `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`, "\n")
	eventually(t, "agy runs on", func() bool { return survivors(w) == 0 })
}

func TestCallsOnOneConversationKeepTheirOrder(t *testing.T) {
	m := newMachine(t)
	w := m.playing(agytest.Says("{}"))
	cmd, _ := m.command()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	const calls = 12
	for i := range calls {
		slowToCheck := []string{`"jsonSchema":{},`, "", ""}[i%3]
		fmt.Fprint(stdin, request(i, "tools/call", fmt.Sprintf(`{"name":"cli","arguments":{%s"prompt":"%d","conversationId":"c","cwd":%q}}`, slowToCheck, i, w)))
	}
	eventually(t, "not all ran", func() bool { return len(w.Journal(agytest.Received)) == calls })
	for i, prompt := range prompts(w) {
		assert.Equal(t, fmt.Sprint(i), prompt)
	}
	require.NoError(t, errors.Join(stdin.Close(), cmd.Wait()))
}

func TestUnreadStderrStopsNothing(t *testing.T) {
	m := newMachine(t)
	cmd, _ := m.command("--", "--log-file="+strings.Repeat("x", 20_000)) // Each start logs it.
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
