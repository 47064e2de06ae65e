// Package server offers a bridge over MCP. It is the only importer of the SDK.
package server

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
)

// What the calling model reads.
var (
	//go:embed text/instructions.md
	instructions string
	//go:embed text/tool.md
	toolDescription string
	//go:embed text/guide.md
	guide string
	//go:embed text/review.md
	reviewPrompt string
)

const (
	// finishGrace is how long requests have to finish when the input ends.
	finishGrace = 2 * time.Second
	// replyGrace is how long the calls cancelled after that have to send their replies.
	replyGrace = time.Second
)

// Serve speaks MCP on in and out until in ends, out fails or ctx ends. It closes b.
func Serve(ctx context.Context, b *bridge.Bridge, log *slog.Logger, in io.Reader, out io.Writer) error {
	connected, hangUp := context.WithCancel(ctx)
	defer hangUp()
	transport := newStdio(in, out, hangUp, log)
	defer transport.Close()
	server := newServer(b, &transport.gate)
	server.AddReceivingMiddleware(recoverPanics(log), anyHandshake(server))
	// The session starts out initialised, so a request with no handshake is answered.
	state := &mcp.ServerSessionState{InitializeParams: &mcp.InitializeParams{}}
	if _, err := server.Connect(context.WithoutCancel(ctx), transport,
		&mcp.ServerSessionOptions{State: state}); err != nil {
		return err
	}

	select {
	case <-transport.inputEnded:
		transport.pending.wait(connected, finishGrace)
	case <-connected.Done():
	}
	b.Close()
	transport.pending.wait(context.WithoutCancel(ctx), replyGrace)
	transport.pending.flush(connected)
	return nil
}

func newServer(b *bridge.Bridge, g *gate) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "agy-bridge", Version: agent.Version()}, &mcp.ServerOptions{
		Instructions: instructions,
		// The lists never change. Saying so also makes subscriptions/listen return at once.
		Capabilities: &mcp.ServerCapabilities{
			Tools: &mcp.ToolCapabilities{}, Prompts: &mcp.PromptCapabilities{}, Resources: &mcp.ResourceCapabilities{},
		},
	})
	server.AddTool(tool(b), callTool(b, g)) // The generic mcp.AddTool would round numbers and sort keys.
	server.AddResource(&mcp.Resource{
		URI: "agy://guide", Name: "guide", MIMEType: "text/markdown",
		Description: "How to use the cli tool well, by example, and what to do about each error.",
	}, resource("public", func(context.Context) string { return guide }))
	server.AddResource(&mcp.Resource{
		URI: "agy://status", Name: "status", MIMEType: "text/plain",
		Description: "Whether each allowed agent works here: version, sign-in, models, quota and sandbox. " +
			"Takes a few seconds and spends no quota.",
	}, resource("private", func(ctx context.Context) string { return b.Doctor(ctx).String() }))
	server.AddResource(&mcp.Resource{
		URI: "agy://runs", Name: "runs", MIMEType: "application/json",
		Description: "The last 20 runs, newest first. Pass a runId to the cli tool to get its result.",
	}, resource("private", func(context.Context) string { return recentRuns(b) }))
	server.AddPrompt(&mcp.Prompt{
		Name: "review", Description: "Have the agent review a change without touching it, and get typed findings.",
		Arguments: []*mcp.PromptArgument{{Name: "target",
			Description: "A git revision: a base branch, or A..B. Default: HEAD, the uncommitted work."}},
	}, promptForReview)
	return server
}

// resource serves a text. Its cacheScope is private if it holds the user's data, which no shared cache may keep.
func resource(cacheScope string, read func(context.Context) string) mcp.ResourceHandler {
	return func(ctx context.Context, request *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{
			Cacheable: mcp.Cacheable{CacheScope: cacheScope},
			Contents:  []*mcp.ResourceContents{{URI: request.Params.URI, Text: read(ctx)}},
		}, nil
	}
}

func recentRuns(b *bridge.Bridge) string {
	const shown = 20
	recent := []runs.Summary{}
	for run, err := range b.Runs() {
		run.Prompt = "" // Another project's prompt is not this caller's to read.
		if err == nil {
			recent = append(recent, run)
		}
		if len(recent) == shown {
			break
		}
	}
	encoded, _ := json.Marshal(recent, rawjson.Lenient) // It was read from JSON.
	return string(encoded)
}

func promptForReview(_ context.Context, request *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
	target := rawjson.Quote(cmp.Or(request.Params.Arguments["target"], "HEAD"))
	content := &mcp.TextContent{Text: strings.NewReplacer("{{target}}", string(target),
		"{{prompt}}", string(rawjson.Quote(review.Prompt("", false)))).Replace(reviewPrompt)}
	return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: content}}}, nil
}

// anyHandshake lets `initialize` work on our already initialised session. The SDK
// negotiates it on a spare one: we keep no state about the client in any case.
func anyHandshake(server *mcp.Server) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			handshake, ok := request.(*mcp.ServerRequest[*mcp.InitializeParams])
			if !ok {
				return next(ctx, method, request)
			}
			transport, _ := mcp.NewInMemoryTransports()
			spare, err := server.Connect(ctx, transport, nil)
			if err != nil {
				return nil, err
			}
			defer spare.Close()
			return next(ctx, method,
				&mcp.ServerRequest[*mcp.InitializeParams]{Session: spare, Params: handshake.Params})
		}
	}
}

// recoverPanics fails one request where the SDK would let the process die.
func recoverPanics(log *slog.Logger) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (result mcp.Result, err error) {
			defer func() {
				if reason := recover(); reason != nil {
					log.Error("a request panicked", "method", method, "reason", reason, "stack", string(debug.Stack()))
					result, err = nil, fmt.Errorf("internal error: %v", reason)
				}
			}()
			return next(ctx, method, request)
		}
	}
}
