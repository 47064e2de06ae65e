package agent

import (
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/answer"
)

// SchemaForm is the form in which a session gives its agent the schema: in the agent's own
// dialect while the agent takes that, and otherwise in the words of the message.
type SchemaForm struct {
	// Dialect is the copy that the agent gets. It is nil if there is no schema, or it goes in words.
	Dialect jsontext.Value
	// Wrapped says that the copy has the answer as a property of its root.
	Wrapped bool

	schema  *answer.Schema
	refused bool
}

// NewSchemaForm returns the form for a schema, which may be nil. translate gives the
// agent's copy, or nil if the agent could not take one.
func NewSchemaForm(schema *answer.Schema, translate func(*answer.Schema) (_ jsontext.Value, wrapped bool)) *SchemaForm {
	f := &SchemaForm{schema: schema}
	if schema != nil {
		f.Dialect, f.Wrapped = translate(schema)
	}
	return f
}

// InWords reports whether the schema goes in the message.
func (f *SchemaForm) InWords() bool { return f.schema != nil && f.Dialect == nil }

// Note returns what a message must say to get its answer as text, or "" if that goes without saying.
func (f *SchemaForm) Note(m Message) string {
	switch {
	case f.schema == nil:
		return ""
	case m.Repair:
		return "Reply with the corrected answer as JSON, and nothing else."
	case f.InWords():
		return f.schema.Instruction()
	default:
		return ""
	}
}

// Ask takes a turn through try, and once more with the schema in words if the agent refuses
// its copy. try must report a refusal only if nothing has run.
func (f *SchemaForm) Ask(try func() (_ Turn, refused bool)) Turn {
	turn, refused := try()
	if refused && f.Dialect != nil {
		f.Dialect, f.Wrapped, f.refused = nil, false, true
		turn, _ = try()
	}
	turn.Reply.Wrapped = f.Wrapped
	if f.refused {
		turn.Warnings = append(turn.Warnings,
			"the agent refused the schema, so it went in the prompt; the answer is validated all the same")
	}
	return turn
}
