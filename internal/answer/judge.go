package answer

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/rawjson"
)

// Reply is what a turn offers as its answer, and the form in which the agent was asked for it.
type Reply struct {
	// Structured is the agent's structured output, if it gave one in this turn.
	Structured jsontext.Value
	// Text is what it said after its last tool call.
	Text string
	// Wrapped says that the agent had the schema as AsObject wraps it.
	Wrapped bool
	// ExtraKeys are keys that the agent adds at the top of its answers.
	ExtraKeys []string
}

// Verdict is the judgement of one value.
type Verdict struct {
	// Value is what was judged, as written. It is nil if there was no JSON.
	Value      jsontext.Value
	Violations []fault.Violation
	// More says that there were too many violations to list.
	More bool
	// Undecided says that a limit on the work was reached, which another attempt would not mend.
	Undecided bool
	// Err is set when the judging itself failed or was cancelled.
	Err error
}

// Valid reports whether the value satisfies the schema.
func (v Verdict) Valid() bool { return v.Value != nil && v.Violations == nil && v.Err == nil }

// Repairable reports whether the value was refused for something that another attempt could mend.
func (v Verdict) Repairable() bool { return v.Violations != nil && v.Err == nil && !v.Undecided }

// Failure returns the error of a question whose last attempt got this verdict, or nil if the value is valid.
func (v Verdict) Failure(attempts int) error {
	if v.Valid() || v.Err != nil {
		return v.Err
	}
	err := fault.New(fault.SchemaViolation,
		"no answer satisfied the schema in %d attempt(s); the last failed at %s", attempts, v.Violations[0])
	err.Violations = v.Violations
	if v.More {
		err.Message += fmt.Sprintf(". Only the first %d violations are listed", len(v.Violations))
	}
	if v.Undecided {
		err.Hint = "Do not act on the response. Simplify the schema's patterns and unions, or ask for a smaller answer."
	}
	return err
}

// Refuse returns the verdict that something is wrong with the whole of a value.
func Refuse(value jsontext.Value, message string) Verdict {
	return Verdict{Value: value, Violations: []fault.Violation{violation("", message)}}
}

// Judge finds the answer in a reply and validates it.
func (s *Schema) Judge(ctx context.Context, reply Reply) Verdict {
	return s.judge(reply, func(value jsontext.Value) Verdict { return s.Validate(ctx, value) })
}

// maxRivals bounds the earlier blocks that are validated to see whether the last is the only answer.
const maxRivals = 100

func (s *Schema) judge(reply Reply, validate func(jsontext.Value) Verdict) Verdict {
	if reply.Structured != nil {
		value := s.withoutExtraKeys(reply.Structured, reply)
		if !reply.Wrapped {
			return validate(value)
		}
		wrapper := rawjson.Members(value)
		if _, repeats := wrapper.Repeated(); repeats || wrapper.Get(wrapperKey) == nil {
			return Refuse(value, `want the answer as the one property "value", in strict JSON`)
		}
		return validate(wrapper.Get(wrapperKey))
	}

	text := bytes.TrimRight([]byte(reply.Text), " \t\r\n")
	blocks := findBlocks(text)
	if len(blocks) == 0 || blocks[len(blocks)-1].end != len(text) { // JSON with prose after it may be a quoted example.
		return Refuse(nil, "found no complete JSON value at the end of the reply, on a line of its own")
	}
	last := blocks[len(blocks)-1].value
	verdict := s.judgeBlock(last, reply, validate)
	seen := map[string]bool{string(last): true}
	for _, earlier := range blocks {
		if !verdict.Valid() || seen[string(earlier.value)] {
			continue
		}
		seen[string(earlier.value)] = true
		rival := s.judgeBlock(earlier.value, reply, validate)
		if rival.Err != nil || rival.Undecided {
			return rival
		}
		if rival.Valid() && !sameJSON(rival.Value, verdict.Value) || len(seen) > maxRivals {
			return Refuse(verdict.Value, "found different JSON values that could each be the answer, want one")
		}
	}
	return verdict
}

// judgeBlock judges JSON from the text, which may or may not be in its wrapper.
func (s *Schema) judgeBlock(value jsontext.Value, reply Reply, validate func(jsontext.Value) Verdict) Verdict {
	value = s.withoutExtraKeys(value, reply)
	if !reply.Wrapped {
		return validate(value)
	}
	wrapper := rawjson.Members(value)
	inner := wrapper.Get(wrapperKey)
	switch {
	case inner == nil:
		return validate(value)
	case slices.Contains(s.names, wrapperKey): // The caller's own objects look like a wrapper.
		if bare := validate(value); bare.Valid() || len(wrapper) > 1 || inner.Kind() != '{' && inner.Kind() != '[' {
			return bare
		}
	case len(wrapper) > 1:
		// To judge this as it stands would pass any "value" under a schema that allows extra keys.
		return Refuse(value, `want the answer as the one property "value"`)
	}
	return validate(inner)
}

// withoutExtraKeys drops the keys that the agent adds, unless the schema names them.
func (s *Schema) withoutExtraKeys(value jsontext.Value, reply Reply) jsontext.Value {
	extra := slices.DeleteFunc(slices.Clone(reply.ExtraKeys), func(key string) bool {
		return !bytes.Contains(value, []byte(key)) || slices.Contains(s.names, key)
	})
	if len(extra) == 0 || value.Kind() != '{' {
		return value
	}
	if object := rawjson.Members(value); len(object.Without(extra...)) < len(object) {
		return object.Without(extra...).JSON()
	}
	return value
}

// sameJSON ignores white space, key order and escapes, but not a single digit.
func sameJSON(a, b jsontext.Value) bool {
	if bytes.Equal(a, b) {
		return true
	}
	a, b = a.Clone(), b.Clone()
	sorted := jsontext.ReorderRawObjects(true)
	return a.Format(sorted) == nil && b.Format(sorted) == nil && bytes.Equal(a, b)
}

// Prose returns text without the JSON that repeats answer, which a caller would otherwise get twice.
func (s *Schema) Prose(text string, answer jsontext.Value, reply Reply) string {
	var prose strings.Builder
	kept := 0
	for _, b := range findBlocks([]byte(text)) {
		value := s.withoutExtraKeys(b.value, reply)
		if sameJSON(value, answer) || reply.Wrapped && sameJSON(rawjson.Members(value).Get(wrapperKey), answer) {
			prose.WriteString(text[kept:b.start])
			kept = b.end
		}
	}
	if kept == 0 {
		return text
	}
	return strings.TrimSpace(prose.String() + text[kept:])
}

// Instruction asks for a conforming answer in words, for an agent that cannot take the schema.
func (s *Schema) Instruction() string {
	return "End your reply with one JSON value that satisfies this JSON Schema, in a fenced json block, " +
		"and write nothing after it:\n" + string(s.Source)
}

// maxRestated is the largest schema worth repeating in a repair message.
const maxRestated = 2000

// RepairRules end every repair message.
const RepairRules = "Change no files. Invent no values: if you cannot answer truthfully, say so."

// Repair writes the message that sends a refused answer back.
func (s *Schema) Repair(refused Verdict) string {
	var message strings.Builder
	message.WriteString("Your answer was refused because it does not satisfy the JSON Schema:\n")
	for _, v := range refused.Violations {
		fmt.Fprintf(&message, "- %s\n", v)
	}
	if refused.More {
		message.WriteString("- and more like these\n")
	}
	if len(s.Source) <= maxRestated {
		fmt.Fprintf(&message, "\nThe schema:\n%s\n", s.Source)
	}
	return message.String() + "\n" + RepairRules
}
