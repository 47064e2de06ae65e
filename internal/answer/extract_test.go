package answer

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/answer/answertest"
)

// trailingJSON returns the block that ends a reply, if one does.
func trailingJSON(reply string) jsontext.Value {
	text := []byte(strings.TrimRight(reply, " \t\r\n"))
	if blocks := findBlocks(text); len(blocks) > 0 && blocks[len(blocks)-1].end == len(text) {
		return blocks[len(blocks)-1].value
	}
	return nil
}

// replies maps a reply to the JSON that ends it, if any.
var replies = map[string]string{
	" 1.10\n":                               `1.10`,
	`"a {"`:                                 `"a {"`,
	"Here:\r\n```JSON\r\n[1, 2]\r\n```\r\n": `[1, 2]`,
	"```go\nx := []int{\n```\n```\ntrue\n```": `true`,
	"Here: ```json\n{\"a\":\"```\"}```":       "{\"a\":\"```\"}",
	"~~~json\n{}\n~~~":                        `{}`,
	`**Answer:** {"a":1}`:                     `{"a":1}`,
	`{"a":1}{"a":1}`:                          `{"a":1}`,
	"{\"a\":1,}\n{\"a\":1}":                   `{"a":1}`,
	"Matches: [7]":                            `[7]`,

	"":                                       "",
	"I fixed 3":                              "",
	"The primes are [2, 3]":                  "",
	"The tool just returned {}":              "",
	"It is a stub:\n```sh\ntrue\n```":        "",
	"It has:\n```js\n{\"a\":1}":              "",
	`Like {"a":1}, but I could not look.`:    "",
	"```json\n{\"a\":1}\n```\nBut I failed.": "",
	"```json\n{\"a\":[1]\n```":               "",
	"```json\n12":                            "",
	"{\"s\":\"see\n```json\n{\"a\":1}\n```":  "",
	"[{\"a\":1},\n```json\n{\"a\":2}\n```":   "",
	"Here it is {\"rows\":[\n{\"a\":1}":      "",
	`{"rows":[{"a":1},{"a":2}`:               "",
	`{"a": oops, "b": {"c":1}`:               "",
	`{rows: [{"a":1}]`:                       "",
	`{'a': '}', 'b': [1,2]`:                  "",
	`{"a":1}, {"a":2}`:                       "",
	"{\"a\":1},\n{\"a\":2}":                  "",
	`"rows": [1,2]`:                          "",
	"It panics on items[0]":                  "",
	"I could not tell, see [1]":              "",
}

// prose is what models write before an answer. None of it may hide one.
var prose = []string{
	"The block after `if err != nil {` is right.", "if err != nil {", "Range: [0, n) is right.", "It reads row['id'] and `x: {\"a\"`.",
	"[1] The docs say so.", "[the docs](u) and {name}", "- [ ] todo", "```go\nm := map[string]int{\n```", "```\nfor (;;) {\n```",
	"Not this: {\"a\": ...}", "It's ~5 \"files\"", "For \"a.go\":", "Fences start with ``` and a label", "    ^~~~~~~", "```python\ns.strip(\"```\")\n```", "[0m ok", "[12:03:44 ERROR oops", "[2/3] building",
}

func TestProseHidesNoAnswer(t *testing.T) {
	r, schema := rand.New(rand.NewPCG(5, 6)), compiled(t, `{"type":"array"}`)
	for range 300 {
		lead := answertest.Pick(r, prose...) + "\n" + answertest.Pick(r, prose...) + "\n\n"
		encoded, err := json.Marshal([]any{answertest.RandomValue(r, 3)})
		require.NoError(t, err)
		text := lead + fmt.Sprintf(answertest.Pick(r, "%s", "Answer: %s\n", "```json\n%s\n```", "```\n%s\n```"), encoded)
		verdict := schema.Judge(t.Context(), Reply{Text: text})
		require.True(t, verdict.Valid(), text)
		require.Equal(t, string(encoded), string(verdict.Value), text)
		require.Equal(t, strings.TrimSpace(lead), strings.TrimSpace(strings.TrimSuffix(schema.Prose(text, verdict.Value, Reply{}), "Answer:")), text)

		// The same block after a different one that also conforms is ambiguous.
		require.False(t, schema.Judge(t.Context(), Reply{Text: "First: [0, 0]\n" + text}).Valid(), text)
		require.True(t, schema.Judge(t.Context(), Reply{Text: "Not a list: {}\n" + text}).Valid(), text)
	}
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
		{typeless, "", `{"value":{"a":"x"},"extra":"x"}`, ""},
		{typeless, "", `{"value":{"a":"x"},"other":"x"}`, ""},
		{typeless, "", "{\"a\":1}\n{\"value\": {\"a\": 1}, \"extra\": 0}", `{"a": 1}`},
		{`{"type":"object"}`, `{"b":1.0,"extra":"x"}`, "", `{"b":1.0}`},
		{`{"type":"object","required":["extra"]}`, `{"extra":"x"}`, "", `{"extra":"x"}`},
		{`{"type":"integer"}`, `{"value":"x","value":1}`, "", ""},
		{`{"type":"integer"}`, `{"value":"1"}`, "1", ""},
	} {
		var structured jsontext.Value
		if c.structured != "" {
			structured = jsontext.Value(c.structured)
		}
		schema := compiled(t, c.schema)
		_, wrapped := schema.AsObject()
		verdict := schema.Judge(t.Context(), Reply{Structured: structured, Text: c.text, Wrapped: wrapped, ExtraKeys: []string{"extra"}})
		if assert.Equal(t, c.want != "", verdict.Valid(), c) && c.want != "" {
			assert.Equal(t, c.want, string(verdict.Value), c)
		}
	}
}

func TestNoPrefixOfAValueIsAnAnswer(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		value := answertest.Pick[any](r, []any{answertest.RandomValue(r, 4), answertest.RandomValue(r, 4)}, map[string]any{"k": answertest.RandomValue(r, 4)})
		encoded, err := json.MarshalIndent(value, "", answertest.Pick(r, "", "  "))
		require.NoError(t, err)
		whole := strings.ReplaceAll(string(encoded), "\n", answertest.Pick(r, "\n", ""))
		lead := answertest.Pick(r, "", "Here it is: ", "Done [twice].\n```json\n")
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
			require.True(t, strings.HasSuffix(strings.TrimSpace(strings.TrimRight(strings.TrimSpace(reply), "`~")), string(value)), "it is not at the end")
		}
		if len(reply) < 200 && json.Valid([]byte(reply)) && (value.Kind() == '{' || value.Kind() == '[') {
			for end := range len(value) {
				require.Nil(t, trailingJSON(string(value[:end])))
			}
		}
		verdict := schema.Judge(t.Context(), Reply{Text: reply})
		require.NoError(t, verdict.Err)
		require.False(t, verdict.Undecided, verdict.Violations)
		require.True(t, verdict.Violations != nil || verdict.Value.IsValid())
	})
}
