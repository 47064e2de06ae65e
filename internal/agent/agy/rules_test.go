package agy

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatARuleCovers(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a [project]")
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "app", "[id]"), 0o700))
	names := []string{".env", ".env.local", "a.pem", "keys/a.pem", "keys/old/b", "keystore", "app/[id]/page", "app/i/page"}
	for pattern, want := range map[string][]string{
		".env": {".env"}, "./.env*": {".env", ".env.local"}, "*.pem": {"a.pem"}, "**/*.pem": {"a.pem", "keys/a.pem"},
		"keys": {"keys/a.pem", "keys/old/b"}, "keys/**": {"keys/a.pem", "keys/old/b"}, "*/old/**": {"keys/old/b"},
		"app/[id]": {"app/[id]/page", "app/i/page"}, "**": names, filepath.Join(dir, "keystore"): {"keystore"},
	} {
		rule := targets(pattern, []string{dir})
		got := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return !slices.ContainsFunc(rule, func(t target) bool { return t.covers(filepath.Join(dir, name)) })
		})
		assert.Equal(t, want, got, pattern)
	}
}
