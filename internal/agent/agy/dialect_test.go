package agy

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/answer/answertest"
)

func compiled(t *testing.T, source []byte) *answer.Schema {
	schema, err := answer.Compile(t.Context(), source)
	require.NoError(t, err, string(source))
	return schema
}

func TestDialect(t *testing.T) {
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
		adapted, _ := dialect(compiled(t, []byte(c.schema)))
		assert.Equal(t, c.want, string(adapted), name)
	}
}

func TestTheCopyAcceptsWhateverTheOriginalDoes(t *testing.T) {
	accepted := 0
	answertest.EachCase(func(source []byte) func([]byte) {
		original := compiled(t, source)
		adapted, wrapped := dialect(original)
		again, wrappedAgain := dialect(compiled(t, adapted))
		require.False(t, wrappedAgain, string(source))
		require.Equal(t, adapted.String(), again.String(), "a refused rule is left in %s", source)
		listed, _ := dialect(original.List())
		checkOriginal, checkCopy, checkList := answer.Trusted(source), answer.Trusted(adapted), answer.Trusted(listed)
		return func(value []byte) {
			if checkOriginal(value) != nil {
				return
			}
			require.Empty(t, checkList(slices.Concat([]byte(`{"answers":[{"id":"1","answer":`), value, []byte("}]}"))), "%s\n%s", listed, value)
			accepted++
			if wrapped {
				value = slices.Concat([]byte(`{"value":`), value, []byte("}"))
			}
			require.Empty(t, checkCopy(value), "%s\n%s\n%s", source, adapted, value)
		}
	})
	assert.Greater(t, accepted, 700)
}
