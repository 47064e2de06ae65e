package answer

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/answer/answertest"
	"agy-bridge/internal/fault"
)

func compiled(tb testing.TB, source string) *Schema {
	tb.Helper()
	schema, err := Compile(tb.Context(), []byte(source))
	require.NoError(tb, err, source)
	return schema
}

// repeat joins n items, each made by a format with one integer in it.
func repeat(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(format, "%d", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

func nest(depth int, open, middle, closing string) string {
	return strings.Repeat(open, depth) + middle + strings.Repeat(closing, depth)
}

func TestBadSchemasSayWhereAndWhy(t *testing.T) {
	for name, c := range map[string]struct{ schema, says string }{
		"syntax":               {"{\r\n  \"type\": \"object\",\r\n  // note\r\n}", "line 3, column 3"},
		"two values":           {`{} {}`, "line 1, column 4"},
		"duplicate key":        {`{"type":"string","type":"number"}`, "duplicate"},
		"array":                {`[{"type":"string"}]`, "must be a JSON object"},
		"example":              {`{"name":"string"}`, "looks like an example"},
		"example with a title": {`{"title":"string","severity":"string","format":"string","items":[]}`, "looks like an example"},
		"example with an id":   {`{"id":1,"title":"Crash","items":{"name":"string"}}`, "looks like an example"},
		"tool definition":      {`{"name":"a","description":"b","input_schema":{"type":"object"}}`, `"input_schema" holds a schema`},
		"OpenAI envelope":      {`{"type":"json_schema","json_schema":{"name":"a","schema":{"type":"object"}}}`, `"json_schema.schema" holds`},
		"OpenAI function":      {`{"type":"function","function":{"name":"a","parameters":{"type":"object"}}}`, `"function.parameters" holds`},
		"unknown type":         {`{"properties":{"a":{"type":"text"}}}`, `/properties/a/type: found "text", want "array" or`},
		"under a $ref":         {`{"$ref":"#/x","x":{"minimum":"1"}}`, `/x/minimum: found "1", want number`},
		"old definitions":      {`{"definitions":{"a":{"type":"text"}}}`, "/definitions/a/type"},
		"pattern":              {`{"pattern":"("}`, `/pattern: found "(", want a regular expression`},
		"dangling $ref":        {`{"$ref":"#/$defs/gone"}`, `"#/$defs/gone" not found`},
		"remote $ref":          {`{"$ref":"other.json"}`, "refers to other.json, which is outside"},
		"unknown draft":        {`{"$schema":"http://json-schema.org/draft-03/schema#"}`, "draft 4, 6, 7"},
		"draft 7 tuple":        {`{"items":[{"type":"string"}]}`, "draft-07"},
		"draft 4 bound":        {`{"minimum":0,"exclusiveMinimum":true}`, "draft-04"},
		"loop":                 {`{"not":{"$ref":"#"}}`, "refers back to itself"},
		"exponent":             {`{"maximum":1e1001}`, "/maximum: a number has an exponent"},
		"depth":                {nest(129, `{"not":`, "true", "}"), "128 levels"},
		"size":                 {`{"title":"` + strings.Repeat("x", 256<<10) + `"}`, "limit is 262144"},
		"subschemas":           {`{"anyOf":[` + repeat(13_000, "{}") + `]}`, "over 12000"},
		"pointers":             {`{"properties":{"` + strings.Repeat("x", 9000) + `":{"anyOf":[` + repeat(999, "{}") + `]}}}`, "pointers"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Compile(t.Context(), []byte(c.schema))
			require.Error(t, err)
			assert.Equal(t, fault.InvalidSchema, fault.From(err).Code)
			assert.Contains(t, fault.From(err).Message+" "+fault.From(err).Hint, c.says)
			assert.NotContains(t, fault.From(err).Message, "mem://")
		})
	}
}

func TestSchemaCannotReadAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "valid.json")
	require.NoError(t, os.WriteFile(path, []byte(`{"type":"string"}`), 0o600))
	address := (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String()
	for _, keyword := range []string{"$ref", "$dynamicRef", "$schema"} {
		_, err := Compile(t.Context(), fmt.Appendf(nil, `{%q:%q}`, keyword, address))
		require.Error(t, err, keyword)
		assert.Contains(t, fault.From(err).Message, "outside")
	}
}

const (
	draft4 = `"$schema":"http://json-schema.org/draft-04/schema#"`
	draft7 = `"$schema":"http://json-schema.org/draft-07/schema#"`
)

func TestValidation(t *testing.T) {
	for name, c := range map[string]struct{ schema, valid, invalid string }{
		"exact integers":      {`{"maximum":9007199254740992}`, `9007199254740992`, `9007199254740993`},
		"exact decimals":      {`{"multipleOf":0.01}`, `19.99`, `19.991`},
		"whole numbers":       {`{"type":"integer"}`, `1.20e1`, `1.25e1`},
		"equal values":        {`{"const":{"a":[1,-0],"b":"x"}}`, `{"b":"x","a":[1.0,0]}`, `{"b":"x","a":["1",0]}`},
		"unique items":        {`{"uniqueItems":true}`, `[1,-1,"1",[1],[[1]],["a","b"],["ab"],true,null]`, `[{"a":1,"b":2},{"b":2,"a":1e0}]`},
		"duplicate keys":      {`{}`, `{"a":{"a":1}}`, `{"a":1,"\u0061":1}`},
		"lone surrogates":     {`{}`, `"\ud83c\udf89"`, `"\ud83c"`},
		"exponents":           {`{}`, `1e1000`, `1e99999999999999999999`},
		"depth":               {`{}`, nest(1000, "[", "", "]"), nest(1001, "[", "", "]")},
		"huge minimum":        {`{"anyOf":[{"minLength":18446744073709551616},{"const":"a"}]}`, `"a"`, `"b"`},
		"huge maximum":        {`{"type":"array","maxItems":9223372036854776000}`, `[1]`, `1`},
		"date":                {`{"format":"date"}`, `"2024-02-29"`, `"2023-02-29"`},
		"uri":                 {`{"format":"uri"}`, `"https://example.com/a%20b?c=d#e"`, `"Note: none found"`},
		"email":               {`{"format":"email"}`, `"a@example.com"`, `"@example.com"`},
		"look-around":         {`{"pattern":"^(?!\\.)(?!.*\\.\\.)[a-z.]+$"}`, `"a.b"`, `"a..b"`},
		"needless escape":     {`{"pattern":"^[a-z\\_\\-]+\\:$"}`, `"a_b:"`, `"a b:"`},
		"end of string":       {`{"pattern":"^a$"}`, `"a"`, `"a\n"`},
		"ASCII digits":        {`{"pattern":"^\\d$"}`, `"3"`, `"٣"`},
		"emoji":               {`{"pattern":"^(\\p{Extended_Pictographic}|\\p{Emoji_Component})+$"}`, `"🎉"`, `"a"`},
		"long match":          {`{"pattern":"^(a|bc)*$"}`, `"` + strings.Repeat("abc", 50_000) + `"`, `"ab"`},
		"nullable":            {`{"properties":{"nullable":{"type":"string","enum":["a"],"nullable":true}}}`, `{"nullable":null}`, `{"nullable":1}`},
		"nullable in a draft": {`{` + draft7 + `,"type":"string","nullable":true}`, `"a"`, `null`},
		"draft 4":             {`{` + draft4 + `,"minimum":0,"exclusiveMinimum":true}`, `1`, `0`},
		"$ref siblings":       {`{` + draft7 + `,"not":{"$ref":"#/definitions/a","const":1},"definitions":{"a":{"type":"number"}}}`, `"x"`, `2`},
		"metaschema":          {`{"$ref":"https://json-schema.org/draft/2020-12/schema"}`, `{"items":{"type":"null"}}`, `{"items":{"type":1}}`},
		"unevaluated":         {`{"$ref":"#/$defs/a","unevaluatedProperties":false,"$defs":{"a":{"properties":{"a":true}}}}`, `{"a":1}`, `{"b":1}`},
		"remembered, twice":   {`{"allOf":[{"$ref":"#/$defs/a"},{"$ref":"#/$defs/a","unevaluatedProperties":false}],"$defs":{"a":{"properties":{"a":true}}}}`, `{"a":1}`, `{"b":1}`},
		"dynamic reference": {
			`{"$id":"https://example.com/r","$ref":"list","$defs":{"item":{"$dynamicAnchor":"item","type":"string"},
			"list":{"$id":"list","items":{"$dynamicRef":"#item"},"$defs":{"any":{"$dynamicAnchor":"item"}}}}}`, `["a"]`, `[1]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			schema := compiled(t, c.schema)
			assert.Empty(t, schema.Validate(t.Context(), []byte(c.valid)).Violations)
			refused := schema.Validate(t.Context(), []byte(c.invalid))
			assert.NotEmpty(t, refused.Violations)
			assert.False(t, refused.Undecided)
		})
	}
}

// A recursive union is what Zod and Pydantic emit for a syntax tree. Judged naively
// it takes 3^depth steps.
func TestDeepRecursiveUnion(t *testing.T) {
	schema := compiled(t, `{"$ref":"#/$defs/node","$defs":{"node":{"oneOf":[{"type":"number"},`+
		repeat(3, `{"type":"object","properties":{"op":{"const":%d},"arg":{"$ref":"#/$defs/node"}},"required":["op","arg"]}`)+`]}}}`)
	assert.Empty(t, schema.Validate(t.Context(), []byte(nest(300, `{"op":2,"arg":`, "1", "}"))).Violations)

	refused := schema.Validate(t.Context(), []byte(nest(40, `{"op":1,"arg":`, `"x"`, "}")))
	assert.Equal(t, []fault.Violation{{Path: strings.Repeat("/arg", 40), Message: `found "x", want number or object`}}, refused.Violations)
}

func TestCostlyValidationEndsUndecided(t *testing.T) {
	var doubling, chain []string
	for i := range 400 {
		chain = append(chain, fmt.Sprintf(`"%d":{"$ref":"#/$defs/%d"}`, i, i+1))
	}
	for i := range 60 {
		doubling = append(doubling, fmt.Sprintf(`"%d":{"anyOf":[{"$ref":"#/$defs/%[2]d"},{"$ref":"#/$defs/%[2]d"}]}`, i, i+1))
	}
	defs := `"$defs":{` + strings.Join(doubling, ",") + `,"60":false`
	for name, c := range map[string]struct{ schema, value string }{
		"doubling":           {`{"$ref":"#/$defs/0",` + defs + `}}`, `1`},
		"doubling under not": {`{"not":{"$ref":"#/$defs/0"},` + defs + `}}`, `{}`},
		"behind an anchor": {
			`{"$id":"https://example.com/r","$ref":"inner",` + defs + `,"hidden":{"$dynamicAnchor":"a","$ref":"#/$defs/0"},
			"inner":{"$id":"inner","$dynamicRef":"#a","$defs":{"a":{"$dynamicAnchor":"a"}}}}}`, `1`,
		},
		"backtracking under not": {`{"not":{"pattern":"^(?=a)(a+)+$|b$"}}`, `"` + strings.Repeat("a", 60) + `b"`},
		"a chain at every level": {`{"$ref":"#/$defs/0","$defs":{` + strings.Join(chain, ",") + `,"400":{"items":{"$ref":"#"}}}}`, nest(999, "[", "", "]")},
		"many deep errors":       {`{"items":{"$ref":"#"},"type":"array"}`, nest(999, "[", repeat(30_000, "0"), "]")},
	} {
		t.Run(name, func(t *testing.T) {
			verdict := compiled(t, c.schema).Validate(t.Context(), []byte(c.value))
			assert.True(t, verdict.Undecided)
			assert.NotEmpty(t, verdict.Violations)
		})
	}
}

func TestAnOrdinaryWideUnionPassesBesideOthers(t *testing.T) {
	schema := compiled(t, `{"items":{"oneOf":[`+repeat(250, `{"const":"c%d"}`)+`]}}`)
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() { assert.True(t, schema.Validate(t.Context(), []byte("["+repeat(250, `"c%d"`)+"]")).Valid()) })
	}
	all.Wait()
}

func TestACancelStopsAValidation(t *testing.T) {
	schema := compiled(t, `{"pattern":"^(?=a)(a+)+$"}`)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	verdict := schema.Validate(ctx, []byte(`"`+strings.Repeat("a", 60)+`b"`))
	require.Error(t, verdict.Err)
	assert.Equal(t, fault.Cancelled, fault.CodeOf(verdict.Err))
	assert.True(t, schema.Validate(t.Context(), []byte(`"a"`)).Valid())
}

func TestAPanicIsOurBugAndNotTheSchemas(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	got := within(time.Minute, 1<<40, func() outcome { panic("boom") })
	assert.Empty(t, got.Overrun)
	assert.Equal(t, "internal error: the validator panicked: boom", got.Err.Message)
}

func TestAnIdleWorkerThatDiedIsReplaced(t *testing.T) {
	schema := compiled(t, `{"type":"null"}`)
	idleWorkers.Lock()
	for _, w := range idleWorkers.list {
		require.NoError(t, w.cmd.Process.Kill())
	}
	idleWorkers.Unlock()
	assert.True(t, schema.Validate(t.Context(), []byte("null")).Valid())
}

func TestMisspeltKeywordsWarn(t *testing.T) {
	for source, want := range map[string]string{
		`{"type":"object","requried":["a"]}`:                                                    `"required"`,
		`{"type":"object","properties":{"a":{"additional_properties":false}}}`:                  `at #/properties/a is no keyword, so it is not enforced; did you mean "additionalProperties"`,
		`{"items":{"tpye":"string"}}`:                                                           `"type"`,
		`{"type":"object","properties":{"requried":{}},"example":{"typ":1},"x-meta":{"typ":1}}`: "",
		`{"type":"string","name":"a","unit":"b","discriminator":{},"version":1}`:                "",
	} {
		warnings := strings.Join(compiled(t, source).Warnings, "")
		assert.Contains(t, warnings, want, source)
		assert.Equal(t, want == "", warnings == "", warnings)
	}
}

func TestOurCorrectionsChangeNoVerdict(t *testing.T) {
	answertest.EachCase(func(source []byte) func([]byte) {
		doc, _ := decode(source, maxSchemaDepth)
		_, plain, err := compileAs(doc.(map[string]any), jsonschema.Draft2020)
		require.NoError(t, err)
		corrected := Trusted(source)
		return func(encoded []byte) {
			value, _ := decode(encoded, maxAnswerDepth)
			require.Equal(t, plain.Validate(value) == nil, corrected(encoded) == nil, "%s\n%s", source, encoded)
		}
	})
}
