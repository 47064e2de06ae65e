package server

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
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
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: b.ReadOnly(), DestructiveHint: new(!b.ReadOnly()),
			OpenWorldHint: new(true)},
	}
}

func callTool(b *bridge.Bridge, g *gate) mcp.ToolHandler {
	return func(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		request, err := parseRequest(call.Params.Arguments)
		if err != nil {
			return toolResult(runs.Failure(err, "")), nil
		}
		return toolResult(b.Call(ctx, request, bridge.Listener{Arrived: g.open, Event: notifier(ctx, call)})), nil
	}
}

// toolResult gives a result in both forms, since some clients show the model only one of them, and not the same one.
func toolResult(result runs.Result) *mcp.CallToolResult {
	result = conforming(result)
	encoded := result.JSON()
	return &mcp.CallToolResult{
		Content:           []mcp.Content{&mcp.TextContent{Text: string(encoded)}},
		StructuredContent: json.RawMessage(encoded),
		IsError:           result.Status == runs.Error,
	}
}

var checkResult = sync.OnceValue(func() func(jsontext.Value) []fault.Violation {
	return answer.Trusted(schemas.Result)
})

// conforming holds r to the advertised schema, since clients drop a result that breaks it.
func conforming(r runs.Result) runs.Result {
	envelope := r // The large fields may hold anything of their type, so they are left out.
	envelope.StructuredOutput, envelope.Items, envelope.Response = nil, nil, ""
	violations := checkResult()(envelope.JSON())
	if violations == nil {
		return r
	}
	failure := runs.Failure(fault.Bug("the result breaks its schema at %s", violations[0]), "")
	failure.ConversationID, failure.RunID, failure.Patch, failure.Response = r.ConversationID,
		r.RunID, r.Patch, r.Response
	return failure
}

// notifier sends progress notifications, if the client asked for them.
func notifier(ctx context.Context, request *mcp.CallToolRequest) agent.Observer {
	token, count := request.Params.GetProgressToken(), 0.0
	if token == nil {
		return nil
	}
	return func(e agent.Event) {
		message, isActivity := runs.Activity(e)
		if !isActivity {
			return
		}
		count++
		// A failed write ends the session, and with it this call.
		_ = request.Session.NotifyProgress(ctx,
			&mcp.ProgressNotificationParams{ProgressToken: token, Progress: count, Message: message})
	}
}
