// Package server offers a bridge over MCP. It is the only importer of the SDK.
package server

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"agy-bridge/internal/bridge"
	"agy-bridge/schemas"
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
func Serve(ctx context.Context, b *bridge.Bridge, version string, log *slog.Logger, in io.Reader, out io.Writer) error {
	server := newServer(b, version)
	server.AddReceivingMiddleware(containPanics(log), anyHandshake(server), bothForms)
	// The session starts out initialised, so a request with no handshake is answered.
	state := &mcp.ServerSessionState{InitializeParams: &mcp.InitializeParams{}}
	connected, hangUp := context.WithCancel(ctx)
	defer hangUp()
	transport := newStdio(in, out, hangUp, log)
	defer transport.Close()
	if _, err := server.Connect(context.WithoutCancel(ctx), transport, &mcp.ServerSessionOptions{State: state}); err != nil {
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

func newServer(b *bridge.Bridge, version string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "agy-bridge", Version: version}, &mcp.ServerOptions{
		Instructions: instructions,
		// The lists never change. Saying so also makes subscriptions/listen return at once.
		Capabilities: &mcp.ServerCapabilities{
			Tools: &mcp.ToolCapabilities{}, Prompts: &mcp.PromptCapabilities{}, Resources: &mcp.ResourceCapabilities{},
		},
	})
	// Not the generic mcp.AddTool, which rounds numbers and sorts keys.
	server.AddTool(&mcp.Tool{
		Name: "cli", Title: "Antigravity CLI", Description: toolDescription,
		InputSchema: json.RawMessage(schemas.Input), OutputSchema: json.RawMessage(schemas.Result),
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(true)},
	}, callTool(b))
	server.AddResource(&mcp.Resource{
		URI: "agy://guide", Name: "guide", MIMEType: "text/markdown",
		Description: "How to use the cli tool well, by example, and what to do about each error.",
	}, resource(func(context.Context) string { return guide }))
	server.AddResource(&mcp.Resource{
		URI: "agy://status", Name: "status", MIMEType: "text/plain",
		Description: "Whether agy works here: version, sign-in, models, quota and sandbox. Takes a few seconds and spends no quota.",
	}, resource(func(ctx context.Context) string { return b.Doctor(ctx).String() }))
	server.AddPrompt(&mcp.Prompt{
		Name: "review", Description: "Have agy review a change without touching it, and get typed findings.",
		Arguments: []*mcp.PromptArgument{{Name: "target", Description: "What to review. Default: the uncommitted changes."}},
	}, review)
	return server
}

func resource(read func(context.Context) string) mcp.ResourceHandler {
	return func(ctx context.Context, request *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: request.Params.URI, Text: read(ctx)}}}, nil
	}
}

func review(_ context.Context, request *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
	target := cmp.Or(request.Params.Arguments["target"], "the uncommitted changes")
	content := &mcp.TextContent{Text: strings.Replace(reviewPrompt, "{{target}}", target, 1)}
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
			return next(ctx, method, &mcp.ServerRequest[*mcp.InitializeParams]{Session: spare, Params: handshake.Params})
		}
	}
}

// containPanics fails one request where the SDK would let the process die.
func containPanics(log *slog.Logger) mcp.Middleware {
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
