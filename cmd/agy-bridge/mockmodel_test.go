//go:build clients

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// mockModel is a model on loopback that calls the tool once, and keeps what comes back.
type mockModel struct {
	*httptest.Server
	requests, toolResult lockedBuffer
}

// modelRequest has the fields of both vendors' requests that we read.
type modelRequest struct {
	Model    string
	Tools    []json.RawMessage
	Messages []struct{ Content json.RawMessage }
	Input    []modelItem
}

type modelItem struct {
	Type, Role, Text string
	Content, Output  json.RawMessage
}

// dialect answers a request with a list of events, and returns any tool result in it.
type dialect func(modelRequest) (events []string, toolResult string)

func newMockModel(t *testing.T, respond dialect) *mockModel {
	m := &mockModel{}
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request modelRequest
		if r.URL.Path != "/v1/messages" && r.URL.Path != "/v1/responses" || json.NewDecoder(io.TeeReader(r.Body, &m.requests)).Decode(&request) != nil {
			http.NotFound(w, r)
			return
		}
		events, toolResult := respond(request)
		fmt.Fprint(&m.toolResult, toolResult)
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			fmt.Fprintf(w, "event: %s\ndata: %s\n\n", strings.Split(event, `"`)[3], event)
		}
	}))
	t.Cleanup(m.Close)
	return m
}

// proxy sends whatever else a client would fetch to the mock, which refuses it.
func (m *mockModel) proxy() []string {
	return []string{"HTTPS_PROXY=" + m.URL, "HTTP_PROXY=" + m.URL, "NO_PROXY=127.0.0.1"}
}

// flatten reads content that is a string or a list of text blocks.
func flatten(content json.RawMessage) (text string) {
	var blocks []modelItem
	if json.Unmarshal(content, &text) != nil && json.Unmarshal(content, &blocks) == nil {
		for _, block := range blocks {
			text += block.Text
		}
	}
	return text
}

func anthropic(arguments string) dialect { return anthropicCalling("mcp__agy__cli", arguments) }

func anthropicCalling(tool, arguments string) dialect {
	return func(request modelRequest) (_ []string, toolResult string) {
		for _, message := range request.Messages {
			var blocks []modelItem
			_ = json.Unmarshal(message.Content, &blocks) // A plain string holds no tool result.
			for _, block := range blocks {
				if block.Type == "tool_result" {
					toolResult = flatten(block.Content)
				}
			}
		}
		block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"Done."}`, "end_turn"
		if toolResult == "" && len(request.Tools) > 0 {
			block, stop = `{"type":"tool_use","id":"use","name":"`+tool+`","input":{}}`, "tool_use"
			delta = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, arguments)
		}
		return []string{
			fmt.Sprintf(`{"type":"message_start","message":{"id":%q,"type":"message","role":"assistant","model":%q,"content":[],"usage":{"input_tokens":0,"output_tokens":0}}}`, stop, request.Model),
			`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
			`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
			`{"type":"content_block_stop","index":0}`,
			`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":0}}`,
			`{"type":"message_stop"}`,
		}, toolResult
	}
}

// openAI calls the tool directly or, in code mode, from a script.
func openAI(arguments string, codeMode bool) dialect {
	return func(request modelRequest) (_ []string, toolResult string) {
		item := fmt.Sprintf(`{"type":"function_call","call_id":"use","namespace":"mcp__agy","name":"cli","arguments":%q}`, arguments)
		if codeMode {
			item = fmt.Sprintf(`{"type":"custom_tool_call","call_id":"use","name":"exec","input":%q}`, "text(await tools.mcp__agy__cli("+arguments+"))")
		}
		for _, input := range request.Input {
			if strings.HasSuffix(input.Type, "_call_output") {
				toolResult = flatten(input.Output)
				item = `{"type":"message","role":"assistant","id":"end","content":[{"type":"output_text","text":"Done."}]}`
			}
		}
		return []string{
			`{"type":"response.created","response":{"id":"response"}}`,
			`{"type":"response.output_item.done","item":` + item + `}`,
			`{"type":"response.completed","response":{"id":"response"}}`,
		}, toolResult
	}
}
