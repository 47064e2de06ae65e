package evidence

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/files"
	"agy-bridge/internal/paths"
)

func TestLookUp(t *testing.T) {
	top, err := paths.ResolveDir(t.TempDir())
	require.NoError(t, err)
	dir := filepath.Join(top, "work")
	for name, content := range map[string]string{
		"work/lib/a.go": "one\r\nx  := 5 // at 12:30: noon\r\n", "work/wide": "\xff\xfeh\x00i\x00", "work/denied": "hush", "outside": "hush",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(top, name), []byte(content), 0o600))
	}
	_ = os.Symlink("../outside", filepath.Join(dir, "link")) // Where there are no links, the name is just missing.
	scope := files.Scope{Dirs: []string{dir}, Denies: func(path string) bool { return filepath.Base(path) == "denied" }}
	plain, diff := NewSources(scope, "It is 5 degrees.", "Second\ntext"), NewSources(scope, "@@ -1 +1 @@\n same\n-old\n+new\n")
	for _, c := range []struct {
		sources   *Sources
		format    string
		good, bad []string
	}{
		{plain, answer.PathFormat, []string{"lib", "lib/../wide", dir, "denied"}, []string{"", "lib/b.go", "../outside", "link", top}},
		{plain, answer.CitationFormat,
			[]string{"lib/a.go:2: x := 5", "lib/a.go:2:at 12:30: noon", dir + "/wide:1: hi"},
			[]string{"lib/a.go:1: x := 5", "lib/a.go:1: one x", "lib/a.go:0: one", "lib/a.go:2: ", "lib/a.go:2: -5", "denied:1: hush", "link:1: hush", "lib:1: a.go", "lib/a.go:99999999999999999999: one"}},
		{diff, answer.CitationFormat, []string{"lib/a.go:1: +one"}, []string{"lib/a.go:1: +"}},
		{plain, answer.QuoteFormat, []string{"is 5\n degrees", "Second text"}, []string{"", " ", "-5 degrees", "degrees. Second", "one"}},
		{diff, answer.QuoteFormat, []string{"same\nnew", "same\nold", "-old\n+new", "old\nnew", " same\n+new"}, []string{"new\nsame", "older"}},
	} {
		holds := func(s string) bool {
			return len(c.sources.LookUp(t.Context(), []answer.Claim{{Format: c.format, Text: s}})) == 0
		}
		for _, s := range c.good {
			assert.True(t, holds(s), "%s %q", c.format, s)
		}
		for _, s := range c.bad {
			assert.False(t, holds(s), "%s %q", c.format, s)
		}
	}
}
