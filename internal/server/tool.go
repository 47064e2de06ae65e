package server

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"agy-bridge/internal/bridge"
	"agy-bridge/schemas"
)

// maxResultChars is the most that Claude Code lets a tool ask for. Without it, its model
// sees only a preview of any result over 50,000 characters.
const maxResultChars = 500_000

func tool(b *bridge.Bridge) *mcp.Tool {
	return &mcp.Tool{
		Meta: mcp.Meta{"anthropic/maxResultSizeChars": maxResultChars},
		Name: "cli", Title: "Antigravity CLI", Description: toolDescription,
		InputSchema: json.RawMessage(schemas.Input), OutputSchema: json.RawMessage(schemas.Result),
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: b.ReadOnly(), DestructiveHint: new(!b.ReadOnly()), OpenWorldHint: new(true)},
	}
}

func callTool(b *bridge.Bridge, g *gate) mcp.ToolHandler {
	return func(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var result bridge.Result
		if request, err := bridge.ParseRequest(call.Params.Arguments); err != nil {
			result = bridge.Failure(err)
		} else {
			result = b.Call(ctx, request, bridge.Listener{Arrived: g.open, Progress: notifier(ctx, call)})
		}
		// It goes in both forms, since some clients show the model only one of them, and not always the same one.
		encoded := result.JSON()
		return &mcp.CallToolResult{
			Content: []mcp.Content{&mcp.TextContent{Text: string(encoded)}}, StructuredContent: json.RawMessage(encoded), IsError: result.Status == bridge.Error,
		}, nil
	}
}

// notifier sends progress notifications, if the client asked for them.
func notifier(ctx context.Context, request *mcp.CallToolRequest) func(string) {
	token, count := request.Params.GetProgressToken(), 0.0
	if token == nil {
		return nil
	}
	return func(message string) {
		count++
		// A failed write ends the session, and with it this call.
		_ = request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: count, Message: message})
	}
}
