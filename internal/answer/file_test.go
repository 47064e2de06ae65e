package answer

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
)

type files = map[string]string

// load writes files into an allowed folder, beside which there is an outside.json.
func load(t *testing.T, reference string, contents files) (*Schema, error) {
	base, err := paths.ResolveDir(t.TempDir())
	require.NoError(t, err)
	dir := filepath.Join(base, "allowed")
	contents["../outside.json"] = `{"type":"string"}`
	for name, content := range contents {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink && os.Symlink(target, filepath.Join(dir, name)) != nil {
			t.Skip("needs symbolic links")
		} else if !isLink {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
	}
	return Load(t.Context(), dir+string(filepath.Separator)+reference, Files{Folders: []string{dir}})
}

func TestSchemaFilesBecomeOnePiece(t *testing.T) {
	for name, c := range map[string]struct {
		reference string
		files     files
		want      string
	}{
		"YAML keeps order and digits": {
			"a.yaml", files{"a.yaml": "\ufeff# A note.\r\nmaximum: 9007199254740993\r\nenum: [no, 2024-01-01, 0x10, 1.10, ~, '1']\r\n"},
			`{"maximum":9007199254740993,"enum":["no","2024-01-01",16,1.10,null,"1"]}`,
		},
		"aliases and merges": {
			"a.yml", files{"a.yml": "properties:\n  a: &text {type: string, minLength: 1}\n  200: {<<: *text, minLength: 2}\n"},
			`{"properties":{"a":{"type":"string","minLength":1},"200":{"minLength":2,"type":"string"}}}`,
		},
		"one OpenAPI component": {
			"api.yaml#/components/schemas/A%20B",
			files{"api.yaml": "openapi: 3.0.3\ncomponents:\n  schemas:\n    Unused: {$ref: absent.yaml}\n    N: {type: number, minimum: 0, exclusiveMinimum: true, nullable: true}\n" +
				"    A B: {items: {anyOf: [{$ref: '#/components/schemas/N'}, {$ref: '#/components/schemas/A%20B'}]}}\n"},
			`{"items":{"anyOf":[{"$ref":"#/$defs/N"},{"$ref":"#"}]},"$defs":{"N":{"type":["number","null"],"exclusiveMinimum":0}}}`,
		},
		"files that refer to each other": {
			"a.json", files{
				"a.json":     `{"$id":"https://example.com/a.json","properties":{"b":{"$ref":"sub/b.yaml"},"c":{"$ref":"https://example.com/c.json#n"}},"const":{"$ref":"data"}}`,
				"sub/b.yaml": "items: {$ref: ../a.json}", "c.json": `{"$defs":{"x":{"$anchor":"n","type":"null"}}}`,
			},
			`{"properties":{"b":{"$ref":"#/$defs/b"},"c":{"$ref":"#/$defs/n"}},"const":{"$ref":"data"},"$defs":{"b":{"items":{"$ref":"#"}},"n":{"type":"null"}}}`,
		},
		"the same name twice": {
			"a.json", files{"a.json": `{"allOf":[{"$ref":"#/$defs/x"},{"$ref":"b.json#/$defs/x"}],"$defs":{"x":{"minimum":1}}}`, "b.json": `{"$defs":{"x":{"maximum":2}}}`},
			`{"allOf":[{"$ref":"#/$defs/x"},{"$ref":"#/$defs/x_2"}],"$defs":{"x":{"minimum":1},"x_2":{"maximum":2}}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			schema, err := load(t, c.reference, c.files)
			require.NoError(t, err)
			assert.Equal(t, c.want, string(schema.Source))
		})
	}
}

func TestBadSchemaFilesSayWhy(t *testing.T) {
	bomb := []byte("a0: &a0 [x, x]\n")
	for i := range 40 {
		bomb = fmt.Appendf(bomb, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for says, contents := range map[string]files{
		"line 2":                  {"a.yaml": "type: object\n\trequired: [a]"},
		"line 3: the key":         {"a.yaml": "type: object\n\ntype: array"},
		"a second document":       {"a.yaml": "type: object\n---\ntype: array"},
		"no meaning in JSON":      {"a.yaml": "maximum: .inf"},
		"too large":               {"a.yaml": string(bomb)},
		"inside its own anchor":   {"a.yaml": "items: &a {items: *a}"},
		"whole API description":   {"a.yaml": "openapi: 3.1.0"},
		"a cycle of references":   {"a.yaml": "items: {$ref: b.json}", "b.json": `{"$ref":"c.json"}`, "c.json": `{"$ref":"b.json"}`},
		"keywords of a newer":     {"a.yaml": "$schema: http://json-schema.org/draft-07/schema#\n$ref: b.json", "b.json": `{"prefixItems":[false]}`},
		"asserts nothing":         {"a.yaml": "$ref: b.json", "b.json": `{"description":"A response","content":"x"}`},
		"where there is nothing":  {"a.yaml": "$ref: b.json#/absent", "b.json": "{}"},
		"outside.json\": it is":   {"a.yaml": "$ref: ../outside.json"},
		"not inside a workspace":  {"a.yaml": "$ref: link.json", "link.json": "-> ../outside.json"},
		"which is outside it":     {"a.yaml": "$ref: https://example.com/a.json"},
		"b.json\" is not JSON":    {"a.yaml": "$ref: b.json", "b.json": "{,}"},
		"newer draft":             {"a.yaml": "$schema: http://json-schema.org/draft-07/schema#\n$ref: b.json", "b.json": `{"$schema":"https://json-schema.org/draft/2020-12/schema"}`},
		"has a dynamic reference": {"a.yaml": "$ref: b.json", "b.json": `{"$dynamicRef":"#a"}`},
	} {
		t.Run(says, func(t *testing.T) {
			if runtime.GOOS == "windows" && contents["link.json"] != "" {
				t.Skip("needs symbolic links")
			}
			_, err := load(t, "a.yaml", contents)
			require.Error(t, err)
			assert.Equal(t, fault.InvalidSchema, fault.From(err).Code)
			assert.Contains(t, fault.From(err).Message, says)
		})
	}
}
