package agy

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyFilesThatRunSomethingAreHooks(t *testing.T) {
	for _, c := range []struct {
		name, content string
		runs          bool
	}{
		{"hooks.json", `{"a":{"PreInvocation":[{"command":"x"}]}}`, true},
		{"hooks.json", `{} // {"a":"x"}`, true},
		{"hooks.json", `{"a":{"PreInvocation":[]}}`, false},
		{"hooks.json", "\n", false},
		{"mcp_config.json", "\ufeff{\"$schema\":\"x\",\"mcpServers\":{}}", false},
		{"plugins/marketplace.json", `{"name":"team"}`, false},
		{"plugins/README.md", "Our hooks: none.", false},
		{"plugins/a/hooks.json", `{"a":"x"}`, true},
		{"plugins/a/agents/b.md", "---\nhooks: [x]\n---\n", true},
		{"agents/a.md", "---\ndescription: Checks hooks\nhooks: {}\n---\nhooks: never\n", false},
		{"agents/a/agent.md", "\ufeff---\r\n\"mcp\\u0053ervers\": {a: {command: x}}\r\n---\r\n", true},
		{"agents/a.md", "---\n\thooks: [\n---\n", true},
		{"skills/a/SKILL.md", "---\nname: a\n---\n", false},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, ".agent", c.name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(c.content), 0o600))
		assert.Equal(t, c.runs, findHooks([]string{dir}) != nil, c)
	}
}
