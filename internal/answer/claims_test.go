package answer

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClaimsCountWhereverTheFormatStands(t *testing.T) {
	onlyYes := func(_ context.Context, claims []Claim) map[Claim]string {
		problems := map[Claim]string{}
		for _, claim := range claims {
			if claim.Text != "yes" {
				problems[claim] = "yes"
			}
		}
		return problems
	}
	for _, c := range []struct{ schema, good, bad string }{
		{`{"format":"quote"}`, `"yes"`, `"no"`},
		{`{"not":{"format":"quote"}}`, `"no"`, `"yes"`},
		{`{"anyOf":[{"format":"quote"},{"format":"citation"},{"const":"none"}]}`, `"none"`, `"no"`},
		{`{"propertyNames":{"format":"existing-path"}}`, `{"yes":1}`, `{"yes":1,"no":2}`},
		{`{"items":{"$ref":"#/$defs/q"},"$defs":{"q":{"format":"quote"}}}`, `["yes",1]`, `["yes","no"]`},
	} {
		schema, err := Compile(t.Context(), []byte(c.schema))
		require.NoError(t, err)
		assert.NotEmpty(t, schema.EvidenceNote())
		assert.True(t, schema.With(onlyYes).Validate(t.Context(), []byte(c.good)).Valid(), c.schema)
		assert.True(t, schema.With(onlyYes).Validate(t.Context(), []byte(c.bad)).Repairable(), c.schema)
	}
	schema, _ := Compile(t.Context(), []byte(`{"format":"quote"}`))
	assert.False(t, schema.Validate(t.Context(), []byte(`"yes"`)).Valid(), "nothing was looked up")
}
