package answer

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestForAgy(t *testing.T) {
	wrap := func(inner, rest string) string {
		return `{"type":"object","properties":{"value":` + inner + `},"required":["value"],"additionalProperties":false` + rest + `}`
	}
	for name, c := range map[string]struct{ schema, want string }{
		"untouched": {
			`{"type":"object","properties":{"z":{"maximum":1.10},"a":{"not":{"pattern":"^a"}}}}`,
			`{"type":"object","properties":{"z":{"maximum":1.10},"a":{"not":{"pattern":"^a"}}}}`,
		},
		"references": {
			`{"items":{"anyOf":[{"$ref":"#"},{"$ref":"#/items"},{"$ref":"#/$defs/const"}]},"$defs":{"const":{"items":{"$ref":"#"}}}}`,
			wrap(`{"items":{"anyOf":[{"$ref":"#/properties/value"},{"$ref":"#/properties/value/items"},{"$ref":"#/$defs/const"}]}}`,
				`,"$defs":{"const":{"items":{"$ref":"#/properties/value"}}}`),
		},
		"data and resources": {
			`{"default":{"$ref":"#"},"items":{"$id":"inner","items":{"$ref":"#"}}}`,
			wrap(`{"default":{"$ref":"#"},"items":{"$id":"inner","items":{"$ref":"#"}}}`, ""),
		},
		"refused rules": {
			`{"type":"object","properties":{"a":{"description":"A name.","pattern":"^(?!x)"},"enum":{"enum":[1,null]}}}`,
			`{"type":"object","properties":{"a":{"description":"A name. Must also satisfy: {\"pattern\":\"^(?!x)\"}"},"enum":{"description":"Must also satisfy: {\"enum\":[1,null]}"}}}`,
		},
		"refused under not": {
			`{"type":"object","not":{"properties":{"a":{"enum":[""]}}}}`,
			`{"type":"object","description":"Must also satisfy: {\"not\":{\"properties\":{\"a\":{\"enum\":[\"\"]}}}}"}`,
		},
	} {
		assert.Equal(t, c.want, string(compiled(t, c.schema).ForAgy()), name)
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
			schema["type"] = pick[any](r, "object", "array", "string", "integer", []string{"object", "null"})
		case 1:
			schema["enum"] = pick(r, []any{"a", "xa"}, []any{1, 2.0, nil}, []any{"", "a", []any{}})
		case 2:
			schema["pattern"] = pick(r, "^a", "^(?!x)", `\s`, "(?<=x)a")
		case 3:
			schema[pick(r, "minItems", "maxLength", "minimum", "maxProperties")] = r.IntN(3)
		case 4:
			schema[pick(r, "const", "default")] = randomValue(r, 1)
			schema["uniqueItems"] = true
		case 5:
			if inside {
				schema["$ref"] = pick(r, "#", "#/$defs/shared", "#/allOf/0")
			}
		case 6, 7:
			schema["properties"] = fields{"a": part(), pick(r, "value", "enum", "b"): part()}
		case 8:
			schema[pick(r, "items", "additionalProperties", "propertyNames", "unevaluatedProperties", "unevaluatedItems")] = part()
		case 9:
			schema["patternProperties"] = fields{pick(r, "^x", "^(?!x)"): part()}
			schema["additionalProperties"] = false
		case 10, 11:
			schema[pick(r, "anyOf", "oneOf")] = []any{same(), same()}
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

// eachRandomCase pairs seeded schemas with seeded values.
func eachRandomCase(t *testing.T, prepare func(source string) func(value string)) {
	r := rand.New(rand.NewPCG(3, 4))
	encode := func(value any) string {
		encoded, err := json.Marshal(value)
		require.NoError(t, err)
		return string(encoded)
	}
	for range 400 {
		root := randomSchema(r, 3, false)
		root["$defs"], root["allOf"] = fields{"shared": randomSchema(r, 1, false)}, []any{randomSchema(r, 1, false)}
		check := prepare(encode(root))
		for range 30 {
			check(encode(randomValue(r, 3)))
		}
	}
}

func TestAdaptedSchemaAcceptsWhateverTheOriginalDoes(t *testing.T) {
	accepted := 0
	eachRandomCase(t, func(source string) func(string) {
		original := compiled(t, source)
		adapted := compiled(t, string(original.ForAgy()))
		require.False(t, adapted.wrapped(), source)
		require.Equal(t, adapted.source, jsontext.Value(adapted.ForAgy()), "a refused rule is left in %s", source)
		return func(value string) {
			if original.Validate([]byte(value)).Violations != nil {
				return
			}
			if accepted++; original.wrapped() {
				value = `{"value":` + value + `}`
			}
			require.Empty(t, adapted.Validate([]byte(value)).Violations, "%s\n%s\n%s", source, adapted.source, value)
		}
	})
	assert.Greater(t, accepted, 1000)
}

func TestBoundingChangesNoVerdict(t *testing.T) {
	eachRandomCase(t, func(source string) func(string) {
		bounded := compiled(t, source)
		var plain node
		require.NoError(t, bounded.budget.spend(0, func() { _, plain, _ = bounded.compileAs(jsonschema.Draft2020) }))
		return func(text string) {
			value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
			require.NoError(t, err)
			require.NoError(t, bounded.budget.spend(0, func() { err = plain.Validate(value) }))
			verdict := bounded.Validate([]byte(text))
			require.False(t, verdict.Undecided, verdict.Violations)
			require.Equal(t, err == nil, verdict.Violations == nil, "%s\n%s", source, text)
		}
	})
}
