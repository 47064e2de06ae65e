package server

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"agy-bridge/internal/bridge"
)

func callTool(b *bridge.Bridge) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result := b.Call(ctx, request.Params.Arguments, notifier(ctx, request))
		return &mcp.CallToolResult{StructuredContent: json.RawMessage(result.JSON()), IsError: result.Status == bridge.Error}, nil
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

// toolResult is mcp.CallToolResult as plain fields. The SDK's type marshals itself in
// nested steps, and encoding/json scans a large answer again at each of them.
type toolResult struct {
	mcp.ResultBase
	ResultType        string          `json:"resultType,omitempty"`
	IsError           bool            `json:"isError,omitempty"`
	StructuredContent json.RawMessage `json:"structuredContent"`
	Content           []textBlock     `json:"content"`
}

type textBlock struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// firstWithResultType is a protocol version. They are dates, so they sort.
const firstWithResultType = "2026-07-28"

// bothForms sends a result as structured content and as text, since some clients
// show the model only one of them, and not always the same one.
func bothForms(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, request)
		called, ok := result.(*mcp.CallToolResult)
		if !ok || err != nil {
			return result, err
		}
		encoded := called.StructuredContent.(json.RawMessage)
		plain := &toolResult{IsError: called.IsError, StructuredContent: encoded, Content: []textBlock{{"text", string(encoded)}}}
		if request.(*mcp.CallToolRequest).ProtocolVersion() >= firstWithResultType {
			plain.ResultType = "complete"
		}
		return plain, nil
	}
}
