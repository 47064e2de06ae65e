// Package answer enforces a caller's JSON Schema: it loads and compiles the schema,
// finds the answer in a reply, validates it and explains a refusal. It names no agent.
//
// A schema can make the validator take any amount of time and memory, and the validator
// cannot be stopped. So a caller's schema is only ever compiled and applied in a
// worker, a child process that watches its own use of both (worker.go).
package answer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
)

const (
	maxSchemaBytes = 256 << 10
	maxSchemaDepth = 128
	maxAnswerDepth = 1000
	// MaxAnswerBytes is the size of the largest answer.
	MaxAnswerBytes = 16 << 20
)

// Schema is a schema that is known to compile. It is plain data, and never changes.
type Schema struct {
	// Source is the schema in one piece, without white space.
	Source jsontext.Value
	// Warnings point out keywords that look misspelt.
	Warnings []string

	draft int
	// names are the properties that it names at the top of an answer.
	names []string
	// formats are those of evidence that it has, and lookUp is set by With.
	formats []string
	lookUp  LookUp
}

// Compile checks a schema, which loads nothing from anywhere.
func Compile(ctx context.Context, source []byte) (*Schema, error) {
	schema, _, err := compile(ctx, source)
	return schema, err
}

// compile also says whether the trouble is a reference to another document.
func compile(ctx context.Context, source []byte) (_ *Schema, refersOutside bool, _ error) {
	compact := jsontext.Value(source).Clone()
	if err := compact.Format(jsontext.PreserveRawStrings(true)); err != nil {
		return nil, false, invalid("is not JSON: %s", locate(source, err)).WithHint(strictJSONHint)
	}
	if len(compact) > maxSchemaBytes {
		return nil, false, invalid("is %d bytes without white space, and the limit is %d", len(compact), maxSchemaBytes)
	}
	if _, problem := decode(compact, maxSchemaDepth); problem != nil {
		return nil, false, invalid("is over a limit at %s", problem)
	}
	compact = applyNullable(compact)
	reply := askWorker(ctx, job{Schema: compact})
	switch {
	case reply.Overrun != "":
		return nil, false, invalid("does not compile: %s", reply.Overrun)
	case reply.Err != nil:
		return nil, reply.RefersOutside, reply.Err
	}
	return &Schema{
		Source: compact, Warnings: misspellings(compact),
		draft: reply.Draft, names: reply.Names, formats: reply.Formats,
	}, false, nil
}

const strictJSONHint = "Write strict JSON, with no comments or trailing commas. Save a file as UTF-8, " +
	"or as UTF-16 with a byte order mark."

// Validate judges one JSON value.
func (s *Schema) Validate(ctx context.Context, value jsontext.Value) Verdict {
	if len(value) > MaxAnswerBytes {
		return Verdict{Err: fault.New(fault.OutputTooLarge, "the answer is over %d MiB", MaxAnswerBytes>>20)}
	}
	reply := s.validate(ctx, value)
	if reply.Overrun != "" {
		verdict := Refuse(value, "cannot be checked against this schema: "+reply.Overrun)
		verdict.Undecided = true
		return verdict
	}
	if reply.Err != nil {
		return Verdict{Err: reply.Err}
	}
	return Verdict{Value: value, Violations: reply.Violations, More: reply.More}
}

// Trusted compiles one of the program's own schemas, which are known to be cheap and so
// need no worker. The function that it returns lists a value's violations.
func Trusted(source []byte) func(jsontext.Value) []fault.Violation {
	v, err := newValidator(source)
	if err != nil {
		panic(err.Error)
	}
	return func(source jsontext.Value) []fault.Violation {
		value, problem := decode(source, maxAnswerDepth)
		if problem != nil {
			return []fault.Violation{*problem}
		}
		return v.validate(value, nil).Violations
	}
}

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.InvalidSchema, "the schema "+format, args...)
}

// locate describes a JSON syntax error by its line and column.
func locate(source []byte, err error) string {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err.Error()
	}
	before := string(source[:min(int(syntax.ByteOffset), len(source))])
	column := len([]rune(before[strings.LastIndexByte(before, '\n')+1:])) + 1
	return fmt.Sprintf("line %d, column %d: %v", strings.Count(before, "\n")+1, column, syntax.Err)
}
