package bridge

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
	"agy-bridge/schemas"
)

// parseRequest reads a tool call's arguments. No client validates them and models
// send them loosely: null and "" mean absent, and any value may come as a JSON string.
func parseRequest(source []byte) (Request, *fault.Error) {
	arguments, err := split(source)
	if err != nil {
		return Request{}, err
	}
	var request Request
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		declared, known := argumentTypes()[name]
		if !known { // a misspelt json_schema must not turn enforcement off
			return Request{}, fault.New(fault.InvalidArgument, "unknown argument %q", text.Clip(name, 100)).
				WithHint("The arguments are %s.", strings.Join(slices.Sorted(maps.Keys(argumentTypes())), ", "))
		}
		value, wasString := arguments[name], arguments[name].Kind() == '"'
		if wasString && declared.Type != "string" {
			inner, _ := jsontext.AppendUnquote(nil, value)
			if len(bytes.TrimSpace(inner)) == 0 || jsontext.Value(inner).IsValid() || name == "jsonSchema" {
				value = inner
			}
		}
		switch trimmed := string(bytes.TrimSpace(value)); {
		case trimmed == "" || trimmed == "null" || trimmed == `""`:
			delete(arguments, name)
		case name == "jsonSchema" && (wasString || value.Kind() == '{'):
			// It is left for the schema compiler, which says better what is wrong with it.
			request.JSONSchema = value
			delete(arguments, name)
		default:
			arguments[name] = value
		}
	}

	// Duplicate keys are for the validation to name. A lone surrogate becomes U+FFFD.
	normal, _ := json.Marshal(arguments, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if violations := inputSchema().Validate(normal).Violations; violations != nil {
		problems := make([]string, len(violations))
		for i, v := range violations {
			problems[i] = strings.TrimPrefix(v.String(), "/")
		}
		return Request{}, fault.New(fault.InvalidArgument, "%s", strings.Join(problems, "; "))
	}
	if semantic, ok := errors.AsType[*json.SemanticError](json.Unmarshal(normal, &request)); ok {
		return Request{}, badArgument(semantic.JSONPointer.LastToken(), "is out of range")
	}
	if request.RunID != "" {
		return request, onlyCollects(request, arguments)
	}
	return request, nil
}

// onlyCollects refuses an argument that would have no effect, unless it just spells out a default.
func onlyCollects(request Request, arguments map[string]jsontext.Value) *fault.Error {
	if request.JSONSchema != nil {
		return conflictsWithRunID("jsonSchema")
	}
	defaults := map[string]string{"sandbox": "true", "readOnly": "false", "addDirs": "[]"}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		collects := name == "runId" || name == "wait" || name == "cancel"
		if !collects && string(arguments[name]) != defaults[name] {
			return conflictsWithRunID(name)
		}
	}
	return nil
}

func conflictsWithRunID(name string) *fault.Error {
	return badArgument(name, "cannot go with runId, since that run has already started").
		WithHint("To collect the run, pass only runId, with wait or cancel if needed. To ask something new, pass conversationId instead of runId.")
}

// split takes the arguments apart, leaving whatever is inside each value for later.
func split(source []byte) (map[string]jsontext.Value, *fault.Error) {
	arguments := map[string]jsontext.Value{}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(source), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() == 'n' {
		return arguments, nil
	} else if open.Kind() != '{' {
		return nil, fault.New(fault.InvalidArgument, "the arguments must be a JSON object")
	}
	for decoder.PeekKind() == '"' {
		token, _ := decoder.ReadToken()
		name := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return nil, badArgument(name, "is not JSON")
		}
		if arguments[name] != nil {
			return nil, badArgument(name, "is given twice")
		}
		arguments[name] = value.Clone()
	}
	return arguments, nil
}

func badArgument(name, format string, args ...any) *fault.Error {
	return fault.New(fault.InvalidArgument, "%s "+format, append([]any{name}, args...)...)
}

var inputSchema = compileOnce(schemas.Input)

type declaration struct {
	Type string `json:"type"`
}

var argumentTypes = sync.OnceValue(func() map[string]declaration {
	var schema struct {
		Properties map[string]declaration `json:"properties"`
	}
	if err := json.Unmarshal(schemas.Input, &schema); err != nil {
		panic(err)
	}
	return schema.Properties
})
