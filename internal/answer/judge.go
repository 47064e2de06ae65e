package answer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
)

const maxAnswerDepth = 1000

// Verdict is the judgement of one value.
type Verdict struct {
	// Value is what was judged, as written. It is nil if there was no JSON.
	Value jsontext.Value
	// Violations is empty exactly when Value satisfies the schema.
	Violations []fault.Violation
	// More says that there were too many violations to list.
	More bool
	// Undecided says that the work budget ran out, which another attempt would not mend.
	Undecided bool
}

// Judge finds a turn's answer and validates it. structured is the turn's own
// structured output, if it has one; otherwise the answer must end the text.
func (s *Schema) Judge(structured jsontext.Value, text string) Verdict {
	if structured == nil {
		return s.judgeText(text)
	}
	if !s.wrapped() {
		return s.Validate(structured)
	}
	if value := members(structured).get(wrapperKey); value != nil {
		return s.Validate(value)
	}
	return refuse(structured, `want the answer as the one property "value", in strict JSON`)
}

func (s *Schema) judgeText(text string) Verdict {
	value := trailingJSON(text)
	if value == nil {
		return refuse(nil, "found no complete JSON value at the end of the reply")
	}
	if !s.wrapped() {
		return s.Validate(value)
	}
	wrapper := members(value)
	if len(wrapper) != 1 || wrapper[0].name != wrapperKey {
		return s.Validate(value)
	}
	// {"value": x} is our wrapper, unless the caller's own objects look like that.
	// Simply trying both readings would pass any x under a schema that allows extra keys.
	inner := wrapper[0].value
	if s.namesWrapperKey() {
		if bare := s.Validate(value); bare.Violations == nil || inner.Kind() != '{' && inner.Kind() != '[' {
			return bare
		}
	}
	return s.Validate(inner)
}

// namesWrapperKey reports whether the answer itself may have a property "value".
func (s *Schema) namesWrapperKey() bool {
	return slices.ContainsFunc(s.top, func(n node) bool {
		return n.Properties[wrapperKey] != nil || slices.Contains(n.Required, wrapperKey)
	})
}

// Validate judges one JSON value against the caller's schema.
func (s *Schema) Validate(source jsontext.Value) Verdict {
	verdict := Verdict{Value: source}
	value, problem := decode(source, maxAnswerDepth)
	if problem != nil {
		verdict.Violations = []fault.Violation{*problem}
		return verdict
	}
	var err error
	if overrun := s.budget.spend(len(source), func() { err = s.root.Validate(value) }); overrun != nil {
		verdict = refuse(source, fmt.Sprintf("cannot be checked against this schema: %v", overrun))
		verdict.Undecided = true
	} else if err != nil {
		verdict.Violations, verdict.More = explain(err, value)
	}
	return verdict
}

func refuse(value jsontext.Value, message string) Verdict {
	return Verdict{Value: value, Violations: []fault.Violation{violation("", message)}}
}

// Instruction asks for a conforming answer in words, for when agy will not take the schema.
func (s *Schema) Instruction() string {
	return "\n\nEnd your reply with one JSON value that satisfies this JSON Schema, and write nothing after it:\n" + string(s.source)
}

// maxRestated is the largest schema worth repeating in a repair message.
const maxRestated = 2000

// Repair writes the message that sends a refused answer back. viaTool says
// whether agy has the schema, and so a finish tool to answer with.
func (s *Schema) Repair(refused Verdict, viaTool bool) string {
	var message strings.Builder
	message.WriteString("Your answer was refused because it does not satisfy the JSON Schema:\n")
	for _, v := range refused.Violations {
		fmt.Fprintf(&message, "- %s\n", v)
	}
	if refused.More {
		message.WriteString("- and more like these\n")
	}
	if len(s.source) <= maxRestated {
		fmt.Fprintf(&message, "\nThe schema:\n%s\n", s.source)
	}
	switch {
	case !viaTool:
		message.WriteString("\nReply with the whole corrected answer as JSON, and nothing else.")
	case s.wrapped():
		message.WriteString("\nCall the finish tool with the whole corrected answer as its \"value\" argument.")
	default:
		message.WriteString("\nCall the finish tool with the whole corrected answer.")
	}
	message.WriteString(" Change no files. Invent no values: if you cannot answer truthfully, say so in words.")
	return message.String()
}
