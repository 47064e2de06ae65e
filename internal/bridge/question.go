package bridge

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
)

// question examines the turns of a call that has one answer.
type question struct {
	schema   *answer.Schema // It is nil for an answer in words.
	brief    brief
	isReview bool
	mayEdit  bool

	// verdict is on the answer of the turn last examined, and turn is that turn.
	verdict answer.Verdict
	turn    agent.Turn
	warning string
}

func (q *question) examine(ctx context.Context, turns []agent.Turn) (*agent.Message, *fault.Error) {
	turn, tools := turns[len(turns)-1], toolsOf(turns)
	q.warning = ""
	hasDiff := q.brief.diff != nil && len(q.brief.diff.Text) > 0 && q.brief.attachment == ""
	switch err := checkToolsWorked(tools); {
	case err != nil && hasDiff && (q.isReview || !q.mayEdit): // To judge the diff takes no tool, but to edit does.
		q.warning = err.Message + "; the answer rests on the diff alone"
	case err != nil:
		return nil, err
	}
	if turn.Compacted && q.isReview && q.brief.diff != nil {
		return nil, fault.New(fault.AgyFailed, "the agent shortened its history during the review, which drops part of the diff").
			WithHint("Do not act on response. Review a smaller change.")
	}
	if q.schema == nil {
		if len(turn.Reply.Text) > answer.MaxAnswerBytes {
			return nil, agent.TooLarge("the agent", "one answer", answer.MaxAnswerBytes)
		}
		return nil, cmp.Or(turn.Err, q.checkAttachmentRead(tools))
	}

	q.turn, q.verdict = turn, q.judge(ctx, turn)
	switch {
	case q.verdict.Valid():
		return nil, q.checkAttachmentRead(tools)
	case q.verdict.Err != nil:
		return nil, q.verdict.Err
	case q.verdict.Undecided:
		return nil, violationError(q.verdict, len(turns))
	default:
		return &agent.Message{Text: q.schema.Repair(q.verdict), Repair: true}, violationError(q.verdict, len(turns))
	}
}

func (q *question) judge(ctx context.Context, turn agent.Turn) answer.Verdict {
	if turn.Err != nil {
		return answer.Refuse(nil, "found no answer after the last tool call")
	}
	verdict := q.schema.Judge(ctx, turn.Reply)
	if verdict.Valid() && q.isReview && q.brief.diff != nil {
		verdict.Violations = checkFindings(ctx, verdict.Value, q.brief.diff)
	}
	return verdict
}

func (q *question) checkAttachmentRead(tools []agent.ToolCall) *fault.Error {
	missing := q.brief.reads
	for _, call := range tools {
		switch {
		case missing <= 0 || !reads(call, filepath.Base(q.brief.attachment)):
		case call.Kind == agent.Command: // A command can go through all of it.
			missing = 0
		default:
			missing--
		}
	}
	if missing <= 0 {
		return nil
	}
	return fault.New(fault.ToolsFailed, "the input was too large for a message, and the agent answered without reading all of the file that held it").
		WithHint("Do not act on response. Try again with a smaller input, or tell the agent to read the whole file first.")
}

var (
	commandBreak = agent.Pattern(`[;\n]|&&|\|\|`)
	onlyLooksAt  = agent.Pattern(`^\s*(ls|wc|stat|file|du|test|echo)\s[^|]*$`)
	searches     = agent.Pattern(`\b(rg|[ef]?grep)\s`)
)

// reads reports whether a tool call shows the agent what is in the file called name.
func reads(call agent.ToolCall, name string) bool {
	names := func(s string) bool { return strings.Contains(s, name) }
	switch {
	case call.Outcome != agent.Succeeded:
		return false
	case call.Kind == agent.Read:
		return slices.ContainsFunc(call.Paths, names)
	}
	foundNoMatch := call.ExitCode != nil && *call.ExitCode == 1 && searches().MatchString(call.Target)
	return call.Kind == agent.Command && (call.ExitCode == nil || *call.ExitCode == 0 || foundNoMatch) &&
		slices.ContainsFunc(commandBreak().Split(call.Target, -1), func(command string) bool { return names(command) && !onlyLooksAt().MatchString(command) })
}

// addAnswer completes the result of the turns that were examined.
func (q *question) addAnswer(r *Result) {
	switch {
	case r.Error != nil && r.Error.Code == fault.SchemaViolation && strings.TrimSpace(q.turn.Text) == "" && q.verdict.Value != nil:
		r.Response = string(q.verdict.Value)
	case r.Error == nil && q.schema != nil:
		r.StructuredOutput, r.Response = q.verdict.Value, q.schema.Prose(q.turn.Text, q.verdict.Value, q.turn.Reply)
	}
	if r.Error == nil && q.warning != "" {
		r.warn(q.warning)
	}
}

func violationError(verdict answer.Verdict, attempts int) *fault.Error {
	message := fmt.Sprintf("no answer satisfied the schema in %d attempt(s); the last failed at %s", attempts, verdict.Violations[0])
	if verdict.More {
		message += fmt.Sprintf(". Only the first %d violations are listed", len(verdict.Violations))
	}
	err := fault.New(fault.SchemaViolation, "%s", message)
	err.Violations = verdict.Violations
	if verdict.Undecided {
		err.Hint = "Do not act on response. Simplify the schema's patterns and nested unions, or ask for a smaller answer."
	}
	return err
}
