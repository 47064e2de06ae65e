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
	"agy-bridge/internal/text"
)

// judge is the one place that decides what became of a turn.
func (e *evidence) judge() agent.Turn {
	turn := agent.Turn{Tools: slices.Concat(e.tools, unstartedTools(e.toolErrors)), Usage: e.usage, Warnings: e.warnings}
	// Only a tool call makes the model respond again, and Codex shows no item for a command that its sandbox refuses at once.
	hidTools := len(turn.Tools) == 0 && e.responses > 1
	hasAnswer := strings.TrimSpace(e.answer) != "" && e.responses <= e.answeredAfter+1
	switch {
	case e.stopped != nil:
		turn.Err = e.stopped
	case e.unreadable != "":
		turn.Err = unsupported("Codex's %s has a form that we do not know", e.unreadable)
	case e.end.Status == "interrupted":
		turn.Err = fault.New(fault.Cancelled, "something else interrupted Codex")
	case e.end.Status == "failed":
		turn.Err = e.end.Error.explain(e.limits)
		turn.Err.Retryable = turn.Err.Retryable && (e.responses == 0 || len(turn.Tools) > 0)
	case e.end.Status != "completed":
		turn.Err = unsupported("Codex ended the turn as %q", e.end.Status)
	case !hasAnswer:
		turn.Err = agent.NoAnswer("Codex", turn.Tools, "")
	default:
		turn.Text, turn.Reply = e.answer, answer.Reply{Text: e.answer}
		if warning := agent.UnfinishedWarning(turn.Tools); warning != "" {
			turn.Warnings = append(turn.Warnings, warning)
		}
		if hidTools {
			turn.Warnings = append(turn.Warnings, "Codex seems to have tried a tool but shows none, as when its sandbox refuses a command; the answer may rest on nothing")
		}
		return turn
	}
	messages := make([]string, len(e.said))
	for i, said := range e.said {
		messages[i] = said.String()
	}
	if turn.Text = strings.Join(messages, "\n"); turn.Err.Code == fault.OutputTooLarge {
		turn.Text = text.Clip(turn.Text, agent.MaxOversizeText)
	}
	return turn
}

// unstartedTools makes tool calls of the errors that only stderr shows.
func unstartedTools(errors []string) (calls []agent.ToolCall) {
	for _, problem := range errors {
		call := agent.ToolCall{Outcome: agent.Failed, Problem: text.Clip(problem, agent.MaxDetailBytes)}
		if strings.Contains(problem, "patch rejected") || strings.Contains(problem, "approval policy is") {
			call.Outcome = agent.Refused
		}
		calls = append(calls, call)
	}
	return calls
}

// refusedSchema reports whether the model's API would not take the schema, so that nothing has run.
func (e *evidence) refusedSchema() bool {
	return e.stopped == nil && e.end.Status == "failed" && e.responses == 0 && len(e.byID) == 0 &&
		(strings.Contains(e.end.Error.Message, "invalid_json_schema") || strings.Contains(e.end.Error.Message, "text.format"))
}

type turnError struct {
	Message string `json:"message"`
	// Info is a name, or an object whose one key is the name.
	Info jsontext.Value `json:"codexErrorInfo"`
}

const (
	signInHint = "Ask the user to run `codex login`, or to check CODEX_API_KEY."
	modelHint  = "Leave model and effort out, or pick a model from agy://status."
)

// causes classifies Codex's errors. The first row that matches wins, and an empty pattern matches anything.
// name is matched whole, against the error's name followed by any HTTP status.
var causes = []struct {
	name, text string
	code       fault.Code
	hint       string
}{
	{name: `usageLimitExceeded`, code: fault.QuotaExhausted},
	{name: `unauthorized|\w+ 401`, code: fault.Unauthenticated, hint: signInHint},
	{name: `\w+ 403`, code: fault.AgyFailed, hint: "Ask the user to check the OpenAI account or project. This is not about the task."},
	{name: `\w+ 407`, code: fault.AgyFailed, hint: "Ask the user to check the proxy and its credentials."},
	{name: `modelNotFound`, code: fault.InvalidArgument, hint: modelHint},
	{name: `contextWindowExceeded`, code: fault.AgyFailed, hint: "Start a new conversation, with less to read."},
	{name: `cyberPolicy`, code: fault.AgyFailed, hint: "OpenAI's policy blocked the request. The same prompt will fail again."},
	{name: `rateLimitExceeded|internalServerError|serverOverloaded|(httpConnectionFailed|response\w+)( (408|429|5\d\d))?`, code: fault.Unavailable},
	{text: `stream disconnected before completion`, code: fault.Unavailable},
	{text: `max_output_tokens`, code: fault.OutputTooLarge},
	{text: `Missing environment variable`, code: fault.Unauthenticated, hint: "Ask the user to set that variable for agy-bridge."},
	{text: `model_not_found|model\b.*\b(not supported|does not exist)|reasoning\.effort`, code: fault.InvalidArgument, hint: modelHint},
}

func (t turnError) explain(limits rateLimits) *fault.Error {
	name := answer.Unquote(t.Info)
	if info := answer.Members(t.Info); len(info) == 1 {
		name = info[0].Name
		if status := answer.Members(info[0].Value).Get("httpStatusCode"); status.Kind() == '0' {
			name += " " + string(status)
		}
	}
	failure := fault.New(fault.AgyFailed, "Codex: %s", cmp.Or(t.Message, name, "the turn failed"))
	for _, row := range causes {
		// These compile on demand: failures are rare, and start-up is not.
		if agent.Pattern(`^(`+cmp.Or(row.name, ".*")+`)$`)().MatchString(name) && agent.Pattern(row.text)().MatchString(t.Message) {
			failure = fault.New(row.code, "%s", failure.Message)
			failure.Hint = cmp.Or(row.hint, failure.Hint)
			break
		}
	}
	for _, w := range []*window{limits.Primary, limits.Secondary} {
		if failure.Code == fault.QuotaExhausted && w != nil && w.UsedPercent >= 100 {
			failure.RetryAfterSeconds = max(failure.RetryAfterSeconds, int(w.ResetsAt-time.Now().Unix()))
		}
	}
	return failure
}

// explain names the failure of a request.
func (r *rpcError) explain(method string) *fault.Error {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(r.Message, phrase) })
	}
	message := fmt.Sprintf("Codex refused %s: %s", method, text.Clip(r.Message, 500))
	switch {
	case says("no rollout found", "invalid session id", "invalid thread id"):
		return fault.New(fault.ConversationNotFound, "%s", message)
	case says("already has an active writer"):
		return fault.New(fault.Busy, "%s", message).WithHint("Nothing ran. Try again when the other Codex has left this conversation.")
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
