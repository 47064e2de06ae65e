package task

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
)

// An Answer is the answer that one task must give. Its Check method is a Condition, and
// afterwards it holds what that found.
type Answer struct {
	// Schema is nil for an answer in words.
	Schema *answer.Schema
	// Verify, which may be nil, has the last word on a value that satisfies the schema. It may correct the value.
	Verify func(context.Context, jsontext.Value) answer.Verdict

	// given is the last value that the agent gave, whether it passed or not. value is that as corrected.
	given, value jsontext.Value
}

// Check accepts a last turn whose answer is valid, and asks again after one whose answer is not.
func (a *Answer) Check(ctx context.Context, turns []agent.Turn) error {
	turn := turns[len(turns)-1]
	if a.Schema == nil {
		if len(turn.Reply.Text) > answer.MaxAnswerBytes {
			return agent.TooLarge("the agent", "one answer", answer.MaxAnswerBytes)
		}
		return turn.Err
	}

	verdict := answer.Refuse(nil, "found no answer after the last tool call")
	if turn.Err == nil {
		verdict = a.Schema.Judge(ctx, turn.Reply)
	}
	a.given = verdict.Value
	if verdict.Valid() && a.Verify != nil {
		verdict = a.Verify(ctx, verdict.Value)
	}
	a.value = verdict.Value
	if verdict.Repairable() {
		return &Repair{Message: agent.Message{Text: a.Schema.Repair(verdict)}, Err: verdict.Failure(len(turns))}
	}
	return verdict.Failure(len(turns))
}

// Result returns what a caller gets of a task that ended with err: the validated value, if
// there is one, and the text to show beside it.
func (a *Answer) Result(turns []agent.Turn, err error) (value jsontext.Value, response string) {
	if len(turns) == 0 {
		return nil, ""
	}
	last := turns[len(turns)-1]
	if err == nil && a.Schema != nil {
		return a.value, a.Schema.Prose(last.Text, a.given, last.Reply)
	}
	if fault.CodeOf(err) == fault.SchemaViolation && strings.TrimSpace(last.Text) == "" && a.value != nil {
		return nil, string(a.value)
	}
	// A repair that failed may have said nothing, and then the turn before it has the most to show.
	for _, turn := range slices.Backward(turns) {
		if strings.TrimSpace(turn.Text) != "" {
			return nil, turn.Text
		}
		if turn.Reply.Structured != nil {
			return nil, string(turn.Reply.Structured)
		}
	}
	return nil, ""
}
