package codex

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// judge is the one place that decides what became of a turn.
func (e *evidence) judge() agent.Turn {
	turn := agent.Turn{Tools: slices.Concat(e.tools, unstartedTools(e.toolErrors)), Usage: e.usage,
		Warnings: e.warnings, Compacted: e.compacted}
	turn.Err = e.failure(turn.Tools)
	// Only a tool call makes Codex ask the model again, and it shows no item for a
	// command that its sandbox refuses at once.
	hidTool := len(turn.Tools) == 0 &&
		(e.responses > 1 || e.responses == 1 && turn.Err != nil && fault.CodeOf(turn.Err) != fault.NoAnswer)
	turn.UnknownSteps = e.sawUnknownItem || hidTool || e.responses > len(turn.Tools)+1
	if turn.Err == nil {
		turn.Text, turn.Reply = e.answer, answer.Reply{Text: e.answer}
		turn.Warnings = append(turn.Warnings, e.caveats(turn.Tools, hidTool)...)
	} else {
		messages := make([]string, len(e.said))
		for i, said := range e.said {
			messages[i] = said.String()
		}
		turn.Text = strings.Join(messages, "\n")
		if fault.CodeOf(turn.Err) == fault.OutputTooLarge {
			turn.Text = text.Clip(turn.Text, agent.MaxOversizeText)
		}
	}
	if hidTool { // It may have written files before it was refused, so the call is not safe to repeat.
		turn.Tools = []agent.ToolCall{{Kind: agent.Other, Outcome: agent.Unfinished}}
	}
	return turn
}

func (e *evidence) failure(tools []agent.ToolCall) error {
	switch {
	case e.stopped != nil:
		return e.stopped
	case e.unreadable != "":
		return unsupported("Codex's %s has a form that we do not know", e.unreadable)
	case e.end.Status == "interrupted":
		return fault.New(fault.Cancelled, "something else interrupted Codex")
	case e.end.Status == "failed":
		return e.end.Error.explain(e.limits)
	case e.end.Status != "completed":
		return unsupported("Codex ended the turn as %q", e.end.Status)
	// A later response means that a tool ran after the answer.
	case strings.TrimSpace(e.answer) == "" || e.responses > e.answeredAfter+1:
		return agent.NoAnswer("Codex", tools, "")
	default:
		return nil
	}
}

func (e *evidence) caveats(tools []agent.ToolCall, hidTool bool) (caveats []string) {
	if warning := agent.UnfinishedWarning(tools); warning != "" {
		caveats = append(caveats, warning)
	}
	if hidTool {
		caveats = append(caveats, "Codex seems to have tried a tool but shows none, "+
			"as when its sandbox refuses a command; the answer may rest on nothing")
	}
	if e.responses == 0 && !e.saysFinal {
		caveats = append(caveats, "this model provider marks no message as final and reports no usage, "+
			"so a forecast before a refused command could pass for the answer")
	}
	return caveats
}

// unstartedTools makes tool calls of the errors that only stderr shows.
func unstartedTools(errors []string) (calls []agent.ToolCall) {
	for _, problem := range errors {
		call := agent.ToolCall{Outcome: agent.Failed, Problem: text.Clip(problem, agent.MaxDetailBytes)}
		if strings.Contains(problem, "patch") {
			call.Kind = agent.Write
		}
		if strings.Contains(problem, "patch rejected") || strings.Contains(problem, "approval policy is") {
			call.Outcome = agent.Refused
		}
		calls = append(calls, call)
	}
	return calls
}

// refusedSchema reports whether the model's API would not take the schema, so that nothing has run.
func (e *evidence) refusedSchema() bool {
	return e.stopped == nil && e.end.Status == "failed" && e.responses == 0 && len(e.byID) == 0 && !e.sawUnknownItem &&
		(strings.Contains(e.end.Error.Message, "invalid_json_schema") ||
			strings.Contains(e.end.Error.Message, "text.format"))
}

type turnError struct {
	Message string `json:"message"`
	// Info is a name, or an object whose one key is the name.
	Info jsontext.Value `json:"codexErrorInfo"`
}

const (
	signInHint  = "Ask the user to run `codex login`, or check CODEX_API_KEY."
	blockedHint = "OpenAI's policy blocked the request. The same prompt will fail again."
)

// causes classifies Codex's errors. An error's status is its name, followed by any HTTP status.
var causes = agent.Causes{
	{Status: `usageLimitExceeded|\w+SpendLimitExceeded|sessionBudgetExceeded`, Code: fault.QuotaExhausted},
	{Status: `unauthorized|\w+ 401`, Code: fault.Unauthenticated, Hint: signInHint},
	{Status: `\w+ 403`, Code: fault.AgyFailed,
		Hint: "Ask the user to check the OpenAI account or project. This is not about the task."},
	{Status: `\w+ 407`, Code: fault.AgyFailed, Hint: "Ask the user to check the proxy and its credentials."},
	{Status: `modelNotFound`, Code: fault.InvalidArgument, Hint: agent.ModelHint},
	{Status: `contextWindowExceeded`, Code: fault.AgyFailed, Hint: "Start a new conversation, with less to read."},
	{Status: `cyberPolicy|bioPolicy|misalignmentPolicyViolation`, Code: fault.AgyFailed, Hint: blockedHint},
	{Status: `flexUnavailable|policyCapacityUnavailable`, Code: fault.Unavailable},
	{Status: `rateLimitExceeded|internalServerError|serverOverloaded|` +
		`(httpConnectionFailed|response\w+)( (408|429|5\d\d))?`, Code: fault.Unavailable},
	{Text: `max_output_tokens`, Code: fault.OutputTooLarge},
	{Text: `content_filter`, Code: fault.AgyFailed, Hint: blockedHint},
	{Text: `stream disconnected before completion`, Code: fault.Unavailable},
	{Text: `Missing environment variable`, Code: fault.Unauthenticated,
		Hint: "Ask the user to set that variable for agy-bridge."},
	{Text: `model_not_found|model\b.*\b(not supported|does not exist)|reasoning\.effort`,
		Code: fault.InvalidArgument, Hint: agent.ModelHint},
}

func (t turnError) explain(limits rateLimits) error {
	name := rawjson.Unquote(t.Info)
	if info := rawjson.Members(t.Info); len(info) == 1 {
		name = info[0].Name
		if status := rawjson.Members(info[0].Value).Get("httpStatusCode"); status.Kind() == '0' {
			name += " " + string(status)
		}
	}
	message := "Codex: " + cmp.Or(t.Message, name, "the turn failed")
	row, found := causes.Find(t.Message, name)
	if !found {
		return fault.New(fault.AgyFailed, "%s", message)
	}
	if row.Code != fault.QuotaExhausted {
		return row.Explain(message)
	}
	wait := 0
	for _, w := range []*window{limits.Primary, limits.Secondary} {
		if w != nil && w.UsedPercent >= 100 {
			wait = max(wait, int(w.ResetsAt-time.Now().Unix()))
		}
	}
	return fault.Limited(message, wait)
}

// explain names the failure of a request.
func (r *rpcError) explain(method string) error {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(r.Message, phrase) })
	}
	message := fmt.Sprintf("Codex refused %s: %s", method, text.Clip(r.Message, 500))
	switch {
	case says("no rollout found", "invalid session id", "invalid thread id"):
		return fault.New(fault.ConversationNotFound, "%s", message)
	case says("already has an active writer"):
		return fault.New(fault.Busy, "%s", message).
			WithHint("Nothing ran. Try again when the other Codex has left this conversation.")
	case says("bwrap", "sandbox") && method == "command/exec" && !says("Invalid request") || says("bwrap:"):
		return sandboxError(r.Message)
	case r.Code == -32601 || says("Invalid request", "unknown variant", "unknown field", "missing field"):
		return unsupported("%s", message)
	case method == "account/login/start":
		return fault.New(fault.Unauthenticated, "%s", message).WithHint(signInHint)
	default:
		return fault.New(fault.AgyFailed, "%s", message)
	}
}
