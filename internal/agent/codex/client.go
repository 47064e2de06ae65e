package codex

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/proc"
	"agy-bridge/internal/rawjson"
)

// object is a JSON object that we send.
type object = map[string]any

// message is one line from Codex: a reply, a request or a notification.
type message struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params jsontext.Value `json:"params"`
	Result jsontext.Value `json:"result"`
	Error  *rpcError      `json:"error"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func parseMessage(line []byte) (m message) {
	if json.Unmarshal(line, &m, rawjson.Lenient) != nil { // Anything else on stdout is noise.
		return message{}
	}
	return m
}

// client is one running app-server.
type client struct {
	*agent.Process[message]
	env []string
	// keys names the secrets in env that are for Codex itself, and not for its commands.
	keys   []string
	lastID int
	// early holds the notifications that came while a reply was awaited.
	early []message

	mu      sync.Mutex
	excerpt agent.Excerpt
	// toolErrors are the failures of tools that never started, which only stderr shows.
	toolErrors []string
}

// apiKeyVariable holds a key for a login that saves nothing. app-server does not read it itself.
const apiKeyVariable = "CODEX_API_KEY"

// ownVariables reach Codex as they are, secrets too.
var ownVariables = []string{"CODEX_*", "OPENAI_*"}

// placeholders are the folders that Codex's sandbox makes in each writable directory, and leaves if it is stopped.
var placeholders = []string{".git", ".codex", ".agents", ".aws"}

func (b *backend) startClient(ctx context.Context, spec agent.Spec) (*client, error) {
	program, err := b.Program(ctx)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	c := &client{keys: slices.Clone(b.providerKeys)}
	b.mu.Unlock()
	c.env = append(agent.Environment(os.Environ(), slices.Concat(b.KeepEnv, c.keys, ownVariables)),
		"LOG_FORMAT=json")
	forCommands := agent.Environment(os.Environ(), b.KeepEnv)
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); slices.Contains(c.env, entry) &&
			!slices.Contains(forCommands, entry) {
			c.keys = append(c.keys, name)
		}
	}
	launch := proc.Spec{Path: program, Args: []string{"app-server"}, Dir: spec.Dirs[0],
		Env: spec.Relocation.Apply(c.env, ownVariables), OnStderr: c.readStderr}
	if os.Getenv(apiKeyVariable) != "" {
		launch.Args = append(launch.Args, "-c", `cli_auth_credentials_store="ephemeral"`)
	}
	for _, dir := range spec.Dirs {
		for _, name := range placeholders {
			if path := filepath.Join(dir, name); spec.Access == agent.Sandboxed && !paths.Exists(path) {
				launch.RemoveIfEmpty = append(launch.RemoveIfEmpty, path)
			}
		}
	}
	if c.Process, err = agent.StartProcess("Codex", b.Options, launch, parseMessage); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *client) readStderr(line string) {
	var entry struct {
		Target string `json:"target"`
		Fields struct {
			Error   string `json:"error"`
			Message string `json:"message"`
		} `json:"fields"`
	}
	if json.Unmarshal([]byte(line), &entry, rawjson.Lenient) == nil && entry.Target != "" {
		line = strings.TrimSpace(entry.Fields.Message + " " + entry.Fields.Error)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry.Target != "codex_core::tools::router" {
		c.excerpt.Add(line)
	} else if len(c.toolErrors) < agent.MaxRefusals {
		c.toolErrors = append(c.toolErrors, line)
	}
}

// takeToolErrors returns those that have been written since it was last called.
func (c *client) takeToolErrors() []string {
	c.Tree.SyncStderr()
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.toolErrors
	c.toolErrors = nil
	return taken
}

func (c *client) request(method string, params object) int {
	c.lastID++
	c.Send(object{"id": c.lastID, "method": method, "params": params})
	return c.lastID
}

// receive returns the next reply or notification. It refuses any request from Codex,
// since each asks for an approval or an input that nobody is there to give.
func (c *client) receive(ctx context.Context, clock *agent.Clock) (message, error) {
	for {
		m, err := c.Next(ctx, clock)
		if errors.Is(err, io.EOF) {
			return m, c.explainExit(ctx)
		}
		if m.ID == nil || m.Method == "" {
			return m, err
		}
		c.Send(object{"id": m.ID, "error": rpcError{-32601, "agy-bridge answers no requests"}})
	}
}

// call makes a request, and decodes its result into reply unless that is nil.
func (c *client) call(ctx context.Context, clock *agent.Clock, method string, params object, reply any) error {
	for id := c.request(method, params); ; {
		m, err := c.receive(ctx, clock)
		var answers int
		switch {
		case err != nil:
			return err
		case m.Method != "":
			c.early = append(c.early, m)
		case json.Unmarshal(m.ID, &answers) != nil || answers != id:
		case m.Error != nil:
			return m.Error.explain(method)
		case reply != nil && json.Unmarshal(m.Result, reply, rawjson.Lenient) != nil:
			return unsupported("Codex's reply to %s has a form that we do not know", method)
		default:
			return nil
		}
	}
}

// explainExit is for a Codex that ended while we were listening.
func (c *client) explainExit(ctx context.Context) error {
	status, _ := c.Close(ctx, func(message) {})
	c.mu.Lock()
	defer c.mu.Unlock()
	switch postmortem := c.excerpt.Postmortem(status); {
	case status == 127:
		return fault.New(fault.AgyNotFound, "Codex cannot be started%s", postmortem).
			WithHint("Ask the user to reinstall Codex. Its npm launcher needs node on PATH.")
	case c.lastID == 1 && (status == 0 || status == 2 || strings.Contains(postmortem, "unrecognized")):
		return unsupported("Codex does not speak the app-server protocol%s", postmortem)
	default:
		return fault.New(fault.AgyFailed, "Codex ended before it had finished%s", postmortem)
	}
}

// greet makes the handshake, and signs in if there is a key for that.
func (c *client) greet(ctx context.Context, clock *agent.Clock) error {
	if err := c.call(ctx, clock, "initialize",
		object{"clientInfo": object{"name": "agy-bridge", "version": agent.Version()}}, nil); err != nil {
		return err
	}
	c.Send(object{"method": "initialized"})
	if key := os.Getenv(apiKeyVariable); key != "" {
		return c.call(ctx, clock, "account/login/start", object{"type": "apiKey", "apiKey": key}, nil)
	}
	return nil
}
