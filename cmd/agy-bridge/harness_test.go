package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
	"agy-bridge/schemas"
)

// These tests drive the built binary, which runs the scripted agy as a real process.

var (
	// releaseDir holds agy-bridge and agy as released. testDir is the same, but
	// with the race detector in the bridge when the tests have it.
	releaseDir, testDir string
)

// prebuiltVariable names a folder with both programs in it, for a system that has no go command, such as Wine.
const prebuiltVariable = "AGYTEST_PREBUILT"

func TestMain(m *testing.M) {
	releaseDir, testDir = os.Getenv(prebuiltVariable), os.Getenv(prebuiltVariable)
	if releaseDir != "" {
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "agy-bridge-test-")
	releaseDir, testDir = filepath.Join(dir, "release"), filepath.Join(dir, "release")
	if err == nil {
		err = agytest.Build(releaseDir, false)
	}
	if info, _ := debug.ReadBuildInfo(); err == nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		testDir = filepath.Join(dir, "race")
		err = agytest.Build(testDir, true)
	}
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

const (
	person   = `{"type":"object","properties":{"name":{"type":"string"},"age":{"type":"integer"}},"required":["name","age"]}`
	rightAge = `{"name":"A","age":36}`
	wrongAge = `{"name":"A","age":"old"}`

	// patience is only ever spent by a failing test.
	patience = 20 * time.Second
)

// machine is a scratch home and environment for the bridge.
type machine struct {
	tb         testing.TB
	binaries   string
	home, temp string
	env        []string
}

func newMachine(tb testing.TB, env ...string) *machine {
	if t, ok := tb.(*testing.T); ok {
		t.Parallel()
	}
	m := &machine{tb: tb, binaries: testDir, home: tempDir(tb), temp: tempDir(tb)}
	path := releaseDir
	if git, err := exec.LookPath("git"); err == nil {
		path += string(filepath.ListSeparator) + filepath.Dir(git)
	}
	m.env = append([]string{
		"PATH=" + path, "HOME=" + m.home, "USERPROFILE=" + m.home, "TMPDIR=" + m.temp, "TMP=" + m.temp, "XDG_STATE_HOME=" + m.home, "GORACE=atexit_sleep_ms=0",
		"GIT_CEILING_DIRECTORIES=" + paths.Resolve(os.TempDir()), // A repository above the temporary folder must not take in the workspaces.
		"GIT_CONFIG_NOSYSTEM=1", "AGY_BRIDGE_REQUIRE_SANDBOX=false",
	}, env...)
	return m
}

func (m *machine) stateDir() string { return filepath.Join(m.home, "agy-bridge") }

// needsUnix skips a test that sends signals, makes links or names paths from /.
func needsUnix(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix")
	}
}

func tempDir(tb testing.TB) string {
	dir, err := paths.ResolveDir(tb.TempDir())
	require.NoError(tb, err)
	return dir
}

func (m *machine) workspace(script agytest.Script) agytest.Workspace {
	w := agytest.Workspace(filepath.Join(tempDir(m.tb), "my project"))
	require.NoError(m.tb, os.Mkdir(string(w), 0o700))
	require.NoError(m.tb, w.Save(script))
	return w
}

// playing is a workspace whose agy plays these turns.
func (m *machine) playing(turns ...[]agytest.Cue) agytest.Workspace {
	return m.workspace(agytest.Turns(turns...))
}

// repository is a workspace with a commit, uncommitted work, and an agy that plays these turns wherever it is started.
func (m *machine) repository(turns ...[]agytest.Cue) agytest.Workspace {
	if _, err := exec.LookPath("git"); err != nil {
		m.tb.Skip("needs git")
	}
	w := m.playing(turns...)
	m.env = append(m.env, w.Variable())
	m.write(inside(w, "a.txt"), "one\n")
	m.write(inside(w, "sub/b.txt"), "b\n")
	m.write(inside(w, ".gitignore"), "*.env\n")
	m.git(w, "init", "-q", "-b", "main")
	m.git(w, "add", "-A")
	m.git(w, "commit", "-qm", "First")
	m.write(inside(w, "a.txt"), "one\nmine\n")
	return w
}

func inside(w agytest.Workspace, name string) string { return filepath.Join(string(w), name) }

func (m *machine) git(w agytest.Workspace, words ...string) {
	m.tb.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, words...)...)
	cmd.Dir, cmd.Env = string(w), m.env
	out, err := cmd.CombinedOutput()
	require.NoError(m.tb, err, string(out))
}

func (m *machine) write(path, content string) string {
	require.NoError(m.tb, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(m.tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (m *machine) saveAgySettings(content string) {
	m.write(filepath.Join(m.home, ".gemini", "antigravity-cli", "settings.json"), content)
}

// command prepares the bridge. Its stderr is kept, and searched for data races.
func (m *machine) command(args ...string) (*exec.Cmd, *lockedBuffer) {
	cmd, stderr := exec.Command(filepath.Join(m.binaries, "agy-bridge"+exe), args...), &lockedBuffer{}
	cmd.Env, cmd.Dir, cmd.Stderr = m.env, m.home, stderr
	m.tb.Cleanup(func() { assert.NotContains(m.tb, stderr.String(), "DATA RACE") })
	return cmd, stderr
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

// client is go-sdk's client, connected to a running bridge.
type client struct {
	*mcp.ClientSession
	tb       testing.TB
	process  *os.Process
	log      *lockedBuffer
	progress lockedBuffer // one message a line
}

func (m *machine) serve(flags ...string) *client {
	cmd, log := m.command(flags...)
	c := connect(m.tb, &mcp.CommandTransport{Command: cmd})
	c.process, c.log = cmd.Process, log
	return c
}

func connect(tb testing.TB, transport mcp.Transport) *client {
	c := &client{tb: tb}
	sdk := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, note *mcp.ProgressNotificationClientRequest) {
			fmt.Fprintf(&c.progress, "%g %s\n", note.Params.Progress, note.Params.Message)
		},
	})
	var err error
	c.ClientSession, err = sdk.Connect(context.Background(), transport, nil)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = c.Close() }) // Some tests have killed it.
	return c
}

type args = map[string]any

func in(w agytest.Workspace, more args) args {
	all := args{"prompt": "go", "cwd": string(w)}
	maps.Copy(all, more)
	return all
}

// reply is a tool result that has been checked against the advertised schema.
type reply struct {
	runs.Result
	tb   testing.TB
	text string
}

var checkResult = answer.Trusted(schemas.Result)

func (c *client) call(arguments args) reply { return <-c.start(c.tb.Context(), arguments) }

// start makes a call in the background. A cancelled one gives an empty reply.
func (c *client) start(ctx context.Context, arguments args) <-chan reply {
	replies := make(chan reply, 1)
	go func() {
		r := reply{tb: c.tb}
		defer func() { replies <- r }()
		params := &mcp.CallToolParams{Name: "cli", Arguments: arguments}
		params.SetProgressToken("token")
		result, err := c.CallTool(ctx, params)
		if err != nil {
			r.text = err.Error()
			return
		}
		r.text = result.Content[0].(*mcp.TextContent).Text
		structured, _ := json.Marshal(result.StructuredContent)
		assert.NoError(c.tb, json.Unmarshal([]byte(r.text), &r.Result))
		assert.JSONEq(c.tb, r.text, string(structured))
		assert.Empty(c.tb, checkResult(jsontext.Value(r.text)))
		assert.Equal(c.tb, r.Status == runs.Error, result.IsError)
	}()
	return replies
}

func (r reply) ok() reply {
	r.tb.Helper()
	require.Equal(r.tb, runs.Success, r.Status, r.text)
	return r
}

func (r reply) fails(code fault.Code) fault.Error {
	r.tb.Helper()
	require.NotNil(r.tb, r.Error, r.text)
	require.Equal(r.tb, code, r.Error.Code, r.text)
	assert.Equal(r.tb, "null", string(r.StructuredOutput))
	assert.NotEmpty(r.tb, r.Error.Hint)
	return *r.Error
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	require.Eventually(tb, holds, patience, 5*time.Millisecond, what)
}

func awaitHold(tb testing.TB, w agytest.Workspace) {
	tb.Helper()
	eventually(tb, "agy never got to its hold", func() bool { return len(w.Journal(agytest.Held)) > 0 })
}

// survivors counts the workspace's processes that are still running.
func survivors(w agytest.Workspace) (count int) {
	for _, entry := range append(w.Journal(agytest.Launched), w.Journal(agytest.Orphaned)...) {
		if isAlive(entry.PID) {
			count++
		}
	}
	return count
}

// prompts lists the first paragraph of each message, which is the prompt without the bridge's notes.
func prompts(w agytest.Workspace) (all []string) {
	for _, entry := range w.Journal(agytest.Received) {
		prompt, _, _ := strings.Cut(entry.Message, "\n\n")
		all = append(all, prompt)
	}
	return all
}

func (m *machine) awaitNothingLeft(w agytest.Workspace) {
	m.tb.Helper()
	eventually(m.tb, "a process, a lock or a temporary file is left", func() bool { return survivors(w) == 0 && m.leftovers() == nil })
}

// leftovers lists the files that should be there only while a run is alive.
func (m *machine) leftovers() (paths []string) {
	for _, pattern := range []string{filepath.Join(m.temp, "*"), filepath.Join(m.stateDir(), "active", "*"), filepath.Join(m.stateDir(), "locks", "*"), filepath.Join(m.stateDir(), "copies", "*", "files")} {
		matches, _ := filepath.Glob(pattern) // The patterns are well formed.
		paths = append(paths, matches...)
	}
	return paths
}

// outcome is what a finished command did.
type outcome struct {
	status         int
	stdout, stderr string
}

func (m *machine) run(dir agytest.Workspace, stdin string, words ...string) outcome {
	cmd, stderr := m.command(words...)
	cmd.Dir, cmd.Stdin = string(dir), strings.NewReader(stdin)
	stdout, _ := cmd.Output() // The status is the error.
	return outcome{cmd.ProcessState.ExitCode(), string(stdout), stderr.String()}
}

func readFile(tb testing.TB, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(tb, err)
	return string(content)
}
