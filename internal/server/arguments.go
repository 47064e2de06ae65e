package server

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
	"agy-bridge/schemas"
)

// parseRequest reads a tool call's arguments. No client validates them and models
// send them loosely: null and "" mean absent, and any value may come as a JSON string.
func parseRequest(source []byte) (bridge.Request, error) {
	arguments, err := split(source)
	if err != nil {
		return bridge.Request{}, err
	}
	delete(arguments, "wait_for_previous") // Gemini CLI adds this to every call, for its own use.
	var request bridge.Request
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		declared, known := argumentTypes()[name]
		if !known { // A misspelt json_schema must not turn enforcement off.
			return bridge.Request{}, fault.New(fault.InvalidArgument, "unknown argument %q", text.Clip(name, 100)).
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
	normal, _ := json.Marshal(arguments, rawjson.Lenient)
	if violations := checkInput()(normal); violations != nil {
		problems := make([]string, len(violations))
		for i, v := range violations {
			problems[i] = strings.TrimPrefix(v.String(), "/")
		}
		return bridge.Request{}, fault.New(fault.InvalidArgument, "%s", strings.Join(problems, "; "))
	}
	if semantic, ok := errors.AsType[*json.SemanticError](json.Unmarshal(normal, &request)); ok {
		return bridge.Request{}, fault.BadArgument(semantic.JSONPointer.LastToken(), "is out of range")
	}
	if request.NamesRun() {
		return request, onlyCollects(request, arguments)
	}
	return request, nil
}

// onlyCollects refuses an argument that would have no effect, unless it just spells out a default.
func onlyCollects(request bridge.Request, arguments map[string]jsontext.Value) error {
	if request.JSONSchema != nil {
		return conflictsWithRunID("jsonSchema")
	}
	switch {
	case request.Apply && request.Undo:
		return fault.BadArgument("apply", "conflicts with `undo`")
	case request.Cancel && (request.Apply || request.Undo):
		return fault.BadArgument("cancel", "conflicts with `apply` and `undo`").
			WithHint("Cancel the run in one call, and then apply or undo it in another.")
	}
	defaults := map[string]string{"sandbox": "true", "readOnly": "false", "isolate": "false",
		"addDirs": "[]", "items": "[]", "protect": "[]", "files": "[]", "timeout": "0"}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		collects := slices.Contains([]string{"runId", "wait", "cancel", "apply", "undo"}, name)
		if !collects && string(arguments[name]) != defaults[name] {
			return conflictsWithRunID(name)
		}
	}
	return nil
}

func conflictsWithRunID(name string) error {
	return fault.BadArgument(name, "cannot go with `runId`, since that run has already started").
		WithHint("Pass only `runId`, with `wait`, `cancel`, `apply` or `undo` if needed. " +
			"To ask something new, pass `conversationId` instead.")
}

// split takes the arguments apart, leaving whatever is inside each value for later.
func split(source []byte) (map[string]jsontext.Value, error) {
	members := rawjson.Members(source)
	if kind := jsontext.Value(source).Kind(); members == nil && kind != 'n' && len(bytes.TrimSpace(source)) > 0 {
		return nil, fault.New(fault.InvalidArgument, "the arguments must be a JSON object")
	}
	if name, repeats := members.Repeated(); repeats {
		return nil, fault.BadArgument(text.Clip(name, 100), "is given twice")
	}
	arguments := make(map[string]jsontext.Value, len(members))
	for _, m := range members {
		arguments[m.Name] = m.Value
	}
	return arguments, nil
}

// checkInput compiles our own schema on the first call, to start up sooner.
var checkInput = sync.OnceValue(func() func(jsontext.Value) []fault.Violation { return answer.Trusted(schemas.Input) })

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
