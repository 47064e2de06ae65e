package codex

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// notification has the fields that we read of every kind. Unknown kinds and fields are skipped.
type notification struct {
	ThreadID string `json:"threadId"`
	TurnID   string `json:"turnId"`

	Item   item   `json:"item"`
	ItemID string `json:"itemId"`
	Delta  string `json:"delta"`

	Turn    turnEnd `json:"turn"`
	Message string  `json:"message"`

	TokenUsage struct {
		Total tokens `json:"total"`
		Last  tokens `json:"last"`
	} `json:"tokenUsage"`
	RateLimits rateLimits `json:"rateLimits"`
}

type item struct {
	ID     string `json:"id"`
	Type   string `json:"type"`
	Status string `json:"status"`

	Text     string         `json:"text"`
	Phase    string         `json:"phase"`
	Delivery jsontext.Value `json:"delivery"`

	Command  string `json:"command"`
	ExitCode *int   `json:"exitCode"`
	Query    string `json:"query"`
	Path     string `json:"path"`
	Server   string `json:"server"`
	Tool     string `json:"tool"`
	// Actions are what Codex makes of a command's text.
	Actions []struct {
		Type string `json:"type"`
		Path string `json:"path"`
	} `json:"commandActions"`
	Changes []struct {
		Path string `json:"path"`
		Kind struct {
			MovePath string `json:"move_path"`
		} `json:"kind"`
	} `json:"changes"`
	Error jsontext.Value `json:"error"`
	// Output is a command's, and Result an MCP tool's.
	Output jsontext.Value `json:"aggregatedOutput"`
	Result jsontext.Value `json:"result"`
}

type turnEnd struct {
	ID     string    `json:"id"`
	Status string    `json:"status"`
	Error  turnError `json:"error"`
}

type tokens struct {
	Input     int64 `json:"inputTokens"`
	Cached    int64 `json:"cachedInputTokens"`
	Output    int64 `json:"outputTokens"`
	Reasoning int64 `json:"reasoningOutputTokens"`
	Total     int64 `json:"totalTokens"`
}

type rateLimits struct {
	Primary   *window `json:"primary"`
	Secondary *window `json:"secondary"`
}

type window struct {
	UsedPercent float64 `json:"usedPercent"`
	ResetsAt    int64   `json:"resetsAt"`
}

// toolKinds names the items that are tool calls.
var toolKinds = map[string]agent.Kind{
	"commandExecution": agent.Command, "fileChange": agent.Write, "webSearch": agent.WebSearch, "imageView": agent.Read,
	"mcpToolCall": agent.Other, "dynamicToolCall": agent.Other, "collabAgentToolCall": agent.Other,
	"imageGeneration": agent.Other,
}

// harmlessItems are the other items that we know, none of which changes anything.
var harmlessItems = []string{"userMessage", "agentMessage", "reasoning", "plan", "contextCompaction"}

// evidence is all that is known about one turn. It takes in only that turn's own notifications.
type evidence struct {
	emit         agent.Observer
	thread, turn string

	// said holds each message, finished or not. byID finds a message or a tool call by its item's id.
	said  []*strings.Builder
	tools []agent.ToolCall
	byID  map[string]int
	size  int

	// answer is the last final message with no tool call after it.
	answer string
	// partial holds the messages since then that are the start of an answer still to come.
	partial []string
	// saysFinal is false for a provider that does not mark its messages as commentary or final.
	saysFinal bool
	// responses counts the model's, and answeredAfter is that count when the answer came.
	responses, answeredAfter int
	usage                    agent.Usage
	threadTotal              tokens

	compacted bool
	// sawUnknownItem says that an item came which we do not know to be a tool call or to be harmless.
	sawUnknownItem bool

	limits     rateLimits
	warnings   []string
	toolErrors []string
	// unreadable says that one of the turn's notifications had a form that we do not know.
	unreadable string

	end     *turnEnd
	stopped error // This is why we gave up on the turn, or never began it.
}

func (e *evidence) add(m message) {
	var n notification
	err := json.Unmarshal(m.Params, &n, rawjson.Lenient)
	if err != nil { // The ids may come after the part that could not be read.
		params := rawjson.Members(m.Params)
		n.ThreadID, n.TurnID = rawjson.Unquote(params.Get("threadId")), rawjson.Unquote(params.Get("turnId"))
	}
	switch {
	case m.Method == "account/rateLimits/updated":
		e.limits = n.RateLimits
	case n.ThreadID != e.thread:
	case m.Method == "warning" && len(e.warnings) < 5:
		e.warnings = append(e.warnings, "Codex warning: "+text.Line(n.Message, 300))
	case m.Method == "thread/tokenUsage/updated" && n.TurnID != e.turn: // A resume replays the old figure.
		e.threadTotal = n.TokenUsage.Total
	case cmp.Or(n.TurnID, n.Turn.ID) != e.turn:
	case m.Method == "turn/completed":
		e.end = &n.Turn
		if err != nil && n.Turn.Status == "" {
			e.unreadable = m.Method
		}
	case m.Method == "error": // A stream that is tried again leaves its answer behind.
		e.answer, e.partial = "", nil
	case m.Method == "thread/tokenUsage/updated":
		e.addUsage(n.TokenUsage.Total, n.TokenUsage.Last)
	case m.Method == "item/agentMessage/delta":
		e.message(n.ItemID).WriteString(n.Delta)
		e.size += len(n.Delta)
	case m.Method == "item/started" || m.Method == "item/completed":
		if _, isTool := toolKinds[n.Item.Type]; err != nil && (isTool || n.Item.Type == "agentMessage") {
			e.unreadable = n.Item.Type
		}
		e.addItem(n.Item, m.Method == "item/completed")
	}
}

// addUsage counts a model response. Codex counts cached tokens inside input, and we do not.
func (e *evidence) addUsage(total, last tokens) {
	if total == e.threadTotal && total != (tokens{}) { // It repeats the last figure when a request fails.
		return
	}
	e.threadTotal = total
	e.responses++
	e.usage = e.usage.Plus(agent.Usage{
		InputTokens: last.Input - last.Cached, OutputTokens: last.Output, ThinkingTokens: last.Reasoning,
		CacheReadTokens: last.Cached, TotalTokens: last.Total - last.Cached,
	})
}

// index returns an item's place in a list that has length entries, and whether it is new there.
func (e *evidence) index(id string, length int) (_ int, isNew bool) {
	if i, known := e.byID[id]; known {
		return i, false
	}
	if e.byID == nil {
		e.byID = map[string]int{}
	}
	e.byID[id], e.size = length, e.size+len(id)+100
	return length, true
}

func (e *evidence) message(id string) *strings.Builder {
	i, isNew := e.index("message "+id, len(e.said))
	if isNew {
		e.said = append(e.said, &strings.Builder{})
	}
	return e.said[i]
}

func (e *evidence) addItem(it item, completed bool) {
	if it.Type == "agentMessage" && completed {
		said := e.message(it.ID)
		e.size += len(it.Text) - said.Len()
		said.Reset()
		said.WriteString(it.Text)
		switch isAsync := it.Delivery != nil && it.Delivery.Kind() != 'n'; {
		case isAsync:
		case strings.TrimSpace(it.Text) == "" && it.Phase != "commentary": // It completes no partial answer.
			e.answer = ""
		case it.Phase == "partial_answer":
			e.answer, e.partial = "", append(e.partial, it.Text)
		// Commentary is forced into the schema too, so it can be valid and wrong.
		case it.Phase == "final_answer" || it.Phase == "":
			e.answer, e.answeredAfter, e.saysFinal = text.Paragraphs(append(e.partial, it.Text)...),
				e.responses, it.Phase != ""
		}
	}
	if it.Type == "contextCompaction" && completed { // It takes a model response that is no part of the work.
		e.responses, e.compacted = max(0, e.responses-1), true
	}
	kind, isTool := toolKinds[it.Type]
	if !isTool {
		e.sawUnknownItem = e.sawUnknownItem || !slices.Contains(harmlessItems, it.Type)
		return
	}
	call := it.toolCall(kind)
	i, isNew := e.index("tool "+it.ID, len(e.tools))
	if isNew {
		e.tools, e.size = append(e.tools, call), e.size+call.Size()
		e.answer, e.partial = "", nil
		e.emit(agent.Event{Kind: agent.ToolStarted, Tool: call})
	}
	if !completed {
		return
	}
	switch problem := cmp.Or(rawjson.Unquote(rawjson.Members(it.Error).Get("message")), rawjson.Unquote(it.Error)); {
	case it.Status == "declined":
		call.Outcome, call.Problem = agent.Refused, call.String()
	case call.ExitCode != nil && *call.ExitCode >= 0 || (it.Status == "completed" || it.Status == "") && problem == "":
		call.Outcome = agent.Succeeded
	default:
		call.Outcome, call.Problem = agent.Failed, text.Clip(cmp.Or(problem, "Codex gave no reason"),
			agent.MaxDetailBytes)
	}
	e.tools[i] = call
	output := rawjson.Excerpt(it.Output, agent.MaxDetailBytes) + rawjson.Excerpt(it.Result, agent.MaxDetailBytes)
	e.emit(agent.Event{Kind: agent.ToolEnded, Tool: call, Output: output})
}

// inShell matches the shell that Codex wraps a command in, where it quotes the command simply.
var inShell = text.Pattern(`(?s)^\S*/(?:ba|z|da)?sh -l?c (?:'([^']*)'|"([^"\\]*)"|([\w./-]+))$`)

func (it item) toolCall(kind agent.Kind) agent.ToolCall {
	call := agent.ToolCall{Name: it.Type, Kind: kind, ExitCode: it.ExitCode}
	if it.Path != "" {
		call.Paths = []string{it.Path}
	}
	for _, action := range it.Actions {
		if action.Type == "read" {
			call.Paths = append(call.Paths, action.Path)
		}
	}
	for _, change := range it.Changes {
		call.Paths = append(call.Paths, change.Path)
		if change.Kind.MovePath != "" {
			call.Paths = append(call.Paths, change.Kind.MovePath)
		}
	}
	if match := inShell().FindStringSubmatch(it.Command); match != nil {
		it.Command = cmp.Or(match[1:]...)
	}
	call.Target = text.Clip(cmp.Or(it.Command, it.Query, strings.Join(call.Paths, ", "),
		strings.Trim(it.Server+" "+it.Tool, " ")), agent.MaxDetailBytes)
	return call
}
