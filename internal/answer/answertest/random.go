// Package answertest makes seeded random schemas and values, for property tests.
package answertest

import (
	"encoding/json"
	"math/rand/v2"
)

// Pick returns one of its arguments.
func Pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// RandomValue favours strings that look like JSON or fences.
func RandomValue(r *rand.Rand, depth int) any {
	switch kind := r.IntN(4); {
	case depth > 0 && kind == 0:
		object := map[string]any{}
		for range r.IntN(4) {
			object[Pick(r, "a", "b", "xa", "value", "{}")] = RandomValue(r, depth-1)
		}
		return object
	case depth > 0 && kind == 1:
		array := []any{}
		for range r.IntN(4) {
			array = append(array, RandomValue(r, depth-1))
		}
		return array
	default:
		return Pick[any](r, nil, true, 1, 2, -2.5, "", "a", "xa", "a b", "] [1,2]", `} {"a":1}`,
			"```json\n{}\n```", "```")
	}
}

type fields = map[string]any

// randomSchema refers to the root only from inside the value, so that it never loops.
func randomSchema(r *rand.Rand, depth int, inside bool) fields {
	schema := fields{}
	same := func() fields { return randomSchema(r, depth-1, inside) }
	part := func() fields { return randomSchema(r, depth-1, true) }
	for range 1 + r.IntN(2) {
		switch choice := r.IntN(6 + 9*min(depth, 1)); choice {
		case 0:
			schema["type"] = Pick[any](r, "object", "array", "string", "integer", []string{"object", "null"})
		case 1:
			schema["enum"] = Pick(r, []any{"a", "xa"}, []any{1, 2.0, nil}, []any{"", "a", []any{}})
		case 2:
			schema["pattern"] = Pick(r, "^a", "^(?!x)", `\s`, "(?<=x)a")
		case 3:
			schema[Pick(r, "minItems", "maxLength", "minimum", "maxProperties")] = r.IntN(3)
		case 4:
			schema[Pick(r, "const", "default")] = RandomValue(r, 1)
			schema["uniqueItems"] = true
		case 5:
			if inside {
				schema["$ref"] = Pick(r, "#", "#/$defs/shared", "#/allOf/0")
			}
		case 6, 7:
			schema["properties"] = fields{"a": part(), Pick(r, "value", "enum", "b"): part()}
		case 8:
			schema[Pick(r, "items", "additionalProperties", "propertyNames", "unevaluatedProperties",
				"unevaluatedItems")] = part()
		case 9:
			schema["patternProperties"] = fields{Pick(r, "^x", "^(?!x)"): part()}
			schema["additionalProperties"] = false
		case 10, 11:
			schema[Pick(r, "anyOf", "oneOf")] = []any{same(), same()}
		case 12:
			schema["not"] = same()
		case 13:
			schema["if"], schema["then"], schema["else"] = same(), same(), same()
		default:
			schema["contains"], schema["maxContains"] = part(), 1
		}
	}
	return schema
}

// EachCase calls prepare with each of a fixed series of schemas, and what that returns with some values.
func EachCase(prepare func(schema []byte) func(value []byte)) {
	r := rand.New(rand.NewPCG(3, 4))
	encode := func(value any) []byte {
		encoded, _ := json.Marshal(value) // It is plain data.
		return encoded
	}
	for range 300 {
		root := randomSchema(r, 3, false)
		root["$defs"], root["allOf"] = fields{"shared": randomSchema(r, 1, false)}, []any{randomSchema(r, 1, false)}
		check := prepare(encode(root))
		for range 30 {
			check(encode(RandomValue(r, 3)))
		}
	}
}
