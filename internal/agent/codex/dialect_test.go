package codex

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/answer"
	"agy-bridge/schemas"
)

func strict(t *testing.T, source string) string {
	schema, err := answer.Compile(t.Context(), []byte(source))
	require.NoError(t, err, source)
	adapted, _ := dialect(schema)
	return string(adapted)
}

func TestSchemasThatStrictModeCanHold(t *testing.T) {
	wrap := func(inner, rest string) string {
		return `{"type":"object","properties":{"value":` + inner + `},"required":["value"],"additionalProperties":false` + rest + `}`
	}
	for source, want := range map[string]string{
		`{"type":"object","properties":{"value":{"type":"string","default":""}},"required":["value"]}`: wrap(`{"type":"string"}`, ""),

		`{"enum":["a",null]}`:                                   wrap(`{"enum":["a",null],"type":["string","null"]}`, ""),
		`{"oneOf":[{"const":1},{"type":"null"}]}`:               wrap(`{"anyOf":[{"const":1,"type":"number"},{"type":"null"}]}`, ""),
		`{"type":"string","format":"uri","pattern":"(?!a)"}`:    wrap(`{"type":"string","description":"Must also satisfy: {\"format\":\"uri\",\"pattern\":\"(?!a)\"}"}`, ""),
		`{"type":"integer","maximum":18446744073709551616}`:     wrap(`{"type":"integer","description":"Must also satisfy: {\"maximum\":18446744073709551616}"}`, ""),
		`{"$ref":"#/$defs/a","$defs":{"a":{"type":"boolean"}}}`: wrap(`{"$ref":"#/$defs/a"}`, `,"$defs":{"a":{"type":"boolean"}}`),
	} {
		assert.Equal(t, want, strict(t, source), source)
	}
	assert.NotEmpty(t, strict(t, string(schemas.Review)))
}

func TestSchemasThatStrictModeWouldDistort(t *testing.T) {
	const a = `"type":"object","properties":{"a":{"type":"string"}}`
	for _, source := range []string{
		`{"type":"object"}`, `{}`, `{"type":"array"}`, `{"type":"array","items":true}`, `{` + a + `}`, `{"const":{"a":1}}`,
		`{` + a + `,"required":["a","b"]}`, `{` + a + `,"required":["a"],"additionalProperties":{"type":"string"}}`,
		`{` + a + `,"required":["a"],"allOf":[{"required":["b"]}]}`, `{` + a + `,"required":["a"],"anyOf":[{"type":"object"}]}`,
		`{"type":"array","prefixItems":[{"type":"null"}],"items":{"type":"string"}}`, `{"type":"array","items":{"$ref":"#"}}`,
	} {
		assert.Empty(t, strict(t, source), source)
	}
}
