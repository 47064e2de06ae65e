package answer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestViolationsReadWell(t *testing.T) {
	const shapes = `{"oneOf":[
		{"properties":{"kind":{"const":"circle"},"r":{"type":"number"}},"required":["kind","r"],"type":"object"},
		{"properties":{"kind":{"const":"box"},"w":{"type":"number"},"h":{"type":"number"}},"required":["kind","w","h"],"type":"object"},
		{"type":"null"}]}`
	for _, c := range []struct{ schema, value, want string }{
		{`{"maximum":1234567.5}`, `2e6`, `(root): found 2e6, want at most 1234567.5`},
		{`{"properties":{"a/b":{"minLength":2}}}`, `{"a/b":"é"}`, `/a~1b: found 1 characters, want at least 2`},
		{`{"required":["a","b"],"additionalProperties":false}`, `{"z":1,"y":2}`, `(root): found "y", "z", want only the schema's properties | (root): missing required "a", "b"`},
		{`{"enum":["<a>",1,null]}`, `[]`, `(root): found an array, want "<a>" or 1 or null`},
		{`{"items":{"$ref":"#/$defs/d"},"$defs":{"d":{"format":"date"}}}`, `["May"]`, `/0: found "May", want the format date: a day that exists, as 2030-01-31`},
		{`{"format":"date-time"}`, `"2030-01-31T09:30:00"`, `(root): found "2030-01-31T09:30:00", want the format date-time: a day that exists, a T, and a time with seconds and a zone, as 2030-01-31T09:30:00Z or +01:00`},
		{`{"format":"uri-reference"}`, `"café"`, `(root): found "café", want the format uri-reference: 'é' must be percent-encoded`},
		{`{"format":"email"}`, `"nobody"`, `(root): found "nobody", want the format email: missing @`},
		{`{"contains":{"type":"string"}}`, `[1,2]`, `(root): found 0 items that match "contains", want at least 1`},
		{`{"prefixItems":[true],"items":false}`, `[1,2]`, `/1: found 2, want nothing here`},
		{`{"not":{"const":0}}`, `0`, `(root): found 0, want a value that #/not does not match`},
		{`{"oneOf":[{"minimum":0},{"maximum":9}]}`, `5`, `(root): found 5, want a match for exactly one "oneOf" branch, but it matches 0 and 1`},
		{
			`{"additionalProperties":{"propertyNames":{"pattern":"^[a-z]+$"}}}`, `{"a":{"B":1},"c":{"d":1},"e":{}}`,
			`/a: in the property name "B": found "B", want a match for ^[a-z]+$`,
		},
		{`{"anyOf":[{"type":"string"},{"type":"null"}]}`, `1`, `(root): found 1, want string or null`},
		{`{"anyOf":[{"type":"null"},{"type":"string","maxLength":1}]}`, `"ab"`, `(root): found 2 characters, want at most 1`},
		{shapes, `{"kind":"box","w":"1","r":2}`, `(root): missing required "h" | /w: found "1", want number`},
		{shapes, `{"kind":"blob","r":2}`, `/kind: found "blob", want "circle" or "box"`},
		{shapes, `7`, `(root): found 7, want object or null`},
		{`{"anyOf":[{"required":["a","b"]},{"required":["c"],"properties":{"c":{"items":false}}}]}`, `{"c":[1,2]}`, `/c/0: found 1, want nothing here | /c/1: found 2, want nothing here`},
		{`{"if":{"$ref":"#/$defs/a"},"else":{"$ref":"#/$defs/a"},"$defs":{"a":{"required":["a"]}}}`, `{}`, `(root): missing required "a"`},
		{`{}`, `{"a":{"b":1,"b":2}}`, `/a/b: duplicate object member name`},
	} {
		var got []string
		for _, v := range compiled(t, c.schema).Validate(t.Context(), []byte(c.value)).Violations {
			got = append(got, v.String())
		}
		assert.Equal(t, c.want, strings.Join(got, " | "), c.schema)
	}
}

func TestViolationsAreSortedAndCapped(t *testing.T) {
	schema := compiled(t, `{"items":{"enum":[`+repeat(500, `"choice %d"`)+`]}}`)
	verdict := schema.Validate(t.Context(), []byte(`[`+repeat(1000, `"`+strings.Repeat("é", 300)+`"`)+`]`))
	require.Len(t, verdict.Violations, maxViolations)
	assert.True(t, verdict.More)
	for i, v := range verdict.Violations {
		assert.Equal(t, fmt.Sprintf("/%d", i), v.Path)
		assert.LessOrEqual(t, len(v.Message), maxViolationBytes)
	}
	repair := schema.Repair(verdict)
	assert.Contains(t, repair, "/19: found")
	assert.NotContains(t, repair, `"enum"`, "a long schema is not restated")
}
