package answer

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// replies maps a reply to the JSON that ends it, if any.
var replies = map[string]string{
	" 1.10\n":                               `1.10`,
	`"a {"`:                                 `"a {"`,
	"Here:\r\n```JSON\r\n[1, 2]\r\n```\r\n": `[1, 2]`,
	"```go\nx := []int{\n```\n```\ntrue\n```":            `true`,
	"Here: ```json\n{\"a\":\"```\"}```":                  "{\"a\":\"```\"}",
	`See [the docs](u) and {name}. {"a":1}`:              `{"a":1}`,
	"{\"a\":1}\nOn reflection:\n{\"a\":2}":               `{"a":2}`,
	`{"a":1}{"a":1}`:                                     `{"a":1}`,
	"For [0, n), not {\"a\": ...}:\n```\n{\"a\":1}\n```": `{"a":1}`,
	"The primes are [2, 3]":                              `[2, 3]`,
	"Matches: [7]":                                       `[7]`,

	"":                                       "",
	"I fixed 3":                              "",
	`Like {"a":1}, but I could not look.`:    "",
	"```json\n{\"a\":1}\n```\nBut I failed.": "",
	"```json\n{\"a\":[1]\n```":               "",
	"{\"s\":\"see\n```json\n{\"a\":1}\n```":  "",
	"[{\"a\":1},\n```json\n{\"a\":2}\n```":   "",
	`{"rows":[{"a":1},{"a":2}`:               "",
	`{"a": oops, "b": {"c":1}`:               "",
	"{\"a\":1,}\n{\"a\":1}":                  "",
	`{rows: [{"a":1}]`:                       "",
	`{'a': '}', 'b': [1,2]`:                  "",
	`{"a":1}, {"a":2}`:                       "",
	`"rows": [1,2]`:                          "",
	"It panics on items[0]":                  "",
	"I could not tell, see [1]":              "",
}

func TestTrailingJSON(t *testing.T) {
	for reply, want := range replies {
		assert.Equal(t, want, string(trailingJSON(reply)), reply)
	}
}

func TestWrappedRoots(t *testing.T) {
	const typeless, measure = `{"properties":{"a":{"type":"integer"}}}`, `{"required":["value"],"properties":{"value":{"type":"integer"}}}`
	for _, c := range []struct{ schema, structured, text, want string }{
		{`{"type":"null"}`, `{"value":null}`, "", `null`},
		{`{"type":"array"}`, "", `{"value":[1]}`, `[1]`},
		{`{"type":"array"}`, "", `[1]`, `[1]`},
		{`{"type":"object"}`, "", `{"value":[1]}`, `{"value":[1]}`},
		{measure, "", `{"value":3}`, `{"value":3}`},
		{measure, "", `{"value":{"value":3}}`, `{"value":3}`},
		{measure, "", `{"value":"x"}`, ""},
		{typeless, "", `{"value":{"a":"x"}}`, ""},
		{typeless, `{"a":1}`, "", ""},
		{`{"type":"integer"}`, `{"value":"x","value":1}`, "", ""},
		{`{"type":"integer"}`, `{"value":"1"}`, "1", ""},
	} {
		var structured jsontext.Value
		if c.structured != "" {
			structured = jsontext.Value(c.structured)
		}
		verdict := compiled(t, c.schema).Judge(structured, c.text)
		if assert.Equal(t, c.want != "", verdict.Violations == nil, c) && c.want != "" {
			assert.Equal(t, c.want, string(verdict.Value), c)
		}
	}
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// randomValue favours strings that look like JSON or fences.
func randomValue(r *rand.Rand, depth int) any {
	switch kind := r.IntN(4); {
	case depth > 0 && kind == 0:
		object := map[string]any{}
		for range r.IntN(4) {
			object[pick(r, "a", "b", "xa", "value", "{}")] = randomValue(r, depth-1)
		}
		return object
	case depth > 0 && kind == 1:
		array := []any{}
		for range r.IntN(4) {
			array = append(array, randomValue(r, depth-1))
		}
		return array
	default:
		return pick[any](r, nil, true, 1, 2, -2.5, "", "a", "xa", "a b", "] [1,2]", `} {"a":1}`, "```json\n{}\n```", "```")
	}
}

func TestNoPrefixOfAValueIsAnAnswer(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		value := pick[any](r, []any{randomValue(r, 4), randomValue(r, 4)}, map[string]any{"k": randomValue(r, 4)})
		encoded, err := json.MarshalIndent(value, "", pick(r, "", "  "))
		require.NoError(t, err)
		whole := strings.ReplaceAll(string(encoded), "\n", pick(r, "\n", ""))
		lead := pick(r, "", "Here it is: ", "Done [twice].\n```json\n")
		require.Equal(t, whole, string(trailingJSON(lead+whole)))
		for end := range len(whole) {
			require.Nil(t, trailingJSON(lead+whole[:end]), "%s%s", lead, whole[:end])
		}
	}
}

func FuzzTrailingJSON(f *testing.F) {
	for reply := range replies {
		f.Add(reply)
	}
	schema := compiled(f, `{"type":["array","object"],"uniqueItems":true,"additionalProperties":{"$ref":"#"},"items":{"multipleOf":0.5}}`)
	f.Fuzz(func(t *testing.T, reply string) {
		value := trailingJSON(reply)
		if value != nil {
			require.True(t, json.Valid(value))
			require.True(t, strings.HasSuffix(strings.TrimSpace(strings.TrimRight(strings.TrimSpace(reply), "`")), string(value)), "it is not at the end")
		}
		if len(reply) < 200 && json.Valid([]byte(reply)) && (value.Kind() == '{' || value.Kind() == '[') {
			for end := range len(value) {
				require.Nil(t, trailingJSON(string(value[:end])))
			}
		}
		verdict := schema.Judge(nil, reply)
		require.False(t, verdict.Undecided, verdict.Violations)
		require.True(t, verdict.Violations != nil || verdict.Value.IsValid())
	})
}
