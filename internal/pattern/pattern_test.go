//go:build unix

package pattern

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/paths"
)

func TestMatch(t *testing.T) {
	root, err := paths.ResolveDir(t.TempDir())
	require.NoError(t, err)
	cwd := filepath.Join(root, "w[1]")
	files := strings.Fields("a.go a_test.go t/b_test.go t/data/x t/.hidden tt/c app/[id]/page.tsx app/i/page.tsx !odd ../up.go ignored.go t/ignored")
	for _, name := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(cwd, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(cwd, name), nil, 0o600))
	}
	require.NoError(t, os.Symlink("t", filepath.Join(cwd, "link")))
	files = append(files, "gone/[x]/y")

	for patterns, want := range map[string]string{
		"a.go":              "a.go",
		"./t/":              "t/b_test.go t/data/x t/.hidden",
		"link":              "t/b_test.go t/data/x t/.hidden",
		"link/*.go":         "t/b_test.go",
		"*_test.go":         "a_test.go t/b_test.go",
		"./*_test.go":       "a_test.go",
		"t/**":              "t/b_test.go t/data/x t/.hidden",
		"**/data":           "t/data/x",
		"dat?/":             "t/data/x",
		"data":              "",
		"*.{go,tsx} !*_*":   "a.go app/[id]/page.tsx app/i/page.tsx",
		"!t/data t":         "t/b_test.go t/.hidden",
		"!t* !app !*.go":    "!odd gone/[x]/y",
		"!odd":              "!odd",
		"app/[id]/page.tsx": "app/[id]/page.tsx",
		"app/[id]/*.tsx":    "app/[id]/page.tsx",
		"gone/[x]":          "gone/[x]/y",
		"../*.go":           "../up.go",
		cwd + "/tt":         "tt/c",
		"ignored.go":        "ignored.go",
	} {
		set, err := Compile(strings.Fields(patterns), cwd, nil)
		require.NoError(t, err, patterns)
		var got []string
		for _, name := range files {
			if set.Match(filepath.Join(cwd, name), strings.Contains(name, "ignored")) {
				got = append(got, name)
			}
		}
		assert.Equal(t, want, strings.Join(got, " "), patterns)
	}
	for _, bad := range []string{"", " ", "!", "a[", "a\x00"} {
		_, err := Compile([]string{bad}, cwd, nil)
		assert.Error(t, err, bad)
	}
}

func TestAChangeCannotBendAPattern(t *testing.T) {
	root, err := paths.ResolveDir(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Join(root, "src", "[id]"), 0o700))
	for _, name := range []string{"*.go", "!*.lock"} {
		_ = os.WriteFile(filepath.Join(root, name), nil, 0o600) // Not every system allows such names, or links.
	}
	_ = os.Symlink("src", filepath.Join(root, "vendor"))
	for text, want := range map[string]bool{"*.go": true, "!*.lock": true, "!vendor": true, "src/[id]/*.go": true, "!src": false, "!src/[id]/*.go": false, "*.md": false} {
		picks, err := ForChange([]string{text}, root, root)
		require.NoError(t, err)
		assert.Equal(t, want, picks(filepath.Join(root, "src", "[id]", "a.go")), text)
	}
}
