package schemas_test

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"runtime"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/invopop/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
	"agy-bridge/schemas"
)

// The generator is a test so that it stays out of the binary, and so that the code
// which writes the files is the code which finds them stale.
var update = flag.Bool("update", false, "rewrite the generated schemas")

func TestGeneratedSchemasAreCurrent(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the generator finds no comments there")
	}
	// Clients mishandle the `true` that "any JSON" would otherwise become.
	anyObject := &jsonschema.Schema{Type: "object", AdditionalProperties: jsonschema.TrueSchema}
	anyValue := &jsonschema.Schema{}
	for _, name := range []string{"object", "array", "string", "number", "boolean", "null"} {
		anyValue.AnyOf = append(anyValue.AnyOf, &jsonschema.Schema{Type: name})
	}
	for file, schema := range map[string][]byte{
		"input.json":  generate(t, bridge.Request{}, anyObject),
		"result.json": generate(t, runs.Result{}, anyValue),
	} {
		if *update {
			require.NoError(t, os.WriteFile(file, schema, 0o644))
		}
		saved, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, string(schema), string(saved), "%s is stale: run `make generate`", file)
	}
}

func generate(t *testing.T, from any, rawJSON *jsonschema.Schema) []byte {
	t.Helper()
	reflector := jsonschema.Reflector{DoNotReference: true, Anonymous: true, Mapper: func(field reflect.Type) *jsonschema.Schema {
		switch field {
		case reflect.TypeFor[jsontext.Value]():
			return new(*rawJSON) // Each field gets its own description.
		case reflect.TypeFor[fault.Code]():
			codes := &jsonschema.Schema{Type: "string"}
			for _, code := range fault.Codes() {
				codes.Enum = append(codes.Enum, code)
			}
			return codes
		}
		return nil
	}}
	require.NoError(t, reflector.AddGoComments("agy-bridge/schemas", "../internal"))
	schema := reflector.Reflect(from)
	schema.Version, schema.Description = "", ""

	describeNullables(schema)
	encoded, err := json.MarshalIndent(schema, "", "  ")
	require.NoError(t, err)
	return append(encoded, '\n')
}

// describeNullables moves a nullable field's description onto the field, where clients look for it.
func describeNullables(schema *jsonschema.Schema) {
	if len(schema.OneOf) > 0 {
		schema.AnyOf, schema.OneOf = schema.OneOf, nil
		schema.Description, schema.AnyOf[0].Description = schema.AnyOf[0].Description, ""
	}
	if schema.Items != nil {
		describeNullables(schema.Items)
	}
	for property := schema.Properties.Oldest(); property != nil; property = property.Next() {
		describeNullables(property.Value)
	}
}

func TestInputSchemaSuitsEveryClient(t *testing.T) {
	compact := jsontext.Value(schemas.Input).Clone()
	require.NoError(t, compact.Compact())
	assert.Less(t, len(compact), 5000, "Codex strips the descriptions from a larger schema")

	var input struct {
		Properties map[string]struct {
			Type, Description string // a list of types would not parse
			Items             json.RawMessage
		}
	}
	require.NoError(t, json.Unmarshal(schemas.Input, &input))
	require.NotEmpty(t, input.Properties)
	for name, property := range input.Properties {
		assert.NotEmpty(t, property.Type, name)
		assert.NotEmpty(t, property.Description, name)
		assert.Equal(t, property.Type == "array", property.Items != nil, name)
	}
}
