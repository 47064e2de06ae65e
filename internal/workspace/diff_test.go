//go:build unix

package workspace

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDiff(t *testing.T) {
	r := repository(t, firstCommit+`; git checkout -b topic; echo '* -diff' >.gitattributes; git rm sub/b; git add -A; git commit -m topic
		git checkout main; echo m >m; git add m; git commit -m later; git checkout --orphan apart; git commit -m apart; git checkout topic; printf 'x\ny' >new`)
	for revision, want := range map[string][]string{
		"HEAD": {"new"}, "main": {".gitattributes", "new", "sub/b"}, "main...topic": {".gitattributes", "sub/b"}, "main..": {".gitattributes", "m", "sub/b"},
	} {
		diff, err := r.Diff(t.Context(), revision, t.TempDir(), nothing)
		require.NoError(t, err, revision)
		assert.Equal(t, want, diff.Files, revision)
		assert.NotRegexp(t, "Binary|\x1b", string(diff.Text))
	}
	for revision, want := range map[string]error{
		"topic..HEAD": ErrEmptyDiff, "absent": ErrUnknownRevision, "--output=x": ErrUnknownRevision, "HEAD:a": ErrUnknownRevision, "^main": ErrUnknownRevision, "apart": ErrNoMergeBase,
	} {
		_, err := r.Diff(t.Context(), revision, t.TempDir(), nothing)
		require.ErrorIs(t, err, want, revision)
	}

	diff, err := r.Diff(t.Context(), "main", t.TempDir(), nothing)
	require.NoError(t, err)
	for name, want := range map[string]int{"new": 2, "a": 2, "sub/b": 0, "m": -1, "./a": -1, ".env": -1} {
		lines, known := diff.Lines(t.Context(), name)
		assert.Equal(t, want >= 0, known, name)
		assert.Equal(t, max(want, 0), lines, name)
	}

	diff, err = repository(t, "git init; echo a >a").Diff(t.Context(), "HEAD", t.TempDir(), nothing)
	require.NoError(t, err)
	assert.Contains(t, string(diff.Text), "+++ b/a")
}

func TestADiffNamesWhatItCannotShow(t *testing.T) {
	r := repository(t, firstCommit+`; git clone . ../lib; git submodule add ../lib lib; echo 'key filter=crypt' >.gitattributes; git add -A; git commit -m lib
		git -C lib commit --allow-empty -m bump; echo x >>lib/a; git init nested; echo x >nested/x; printf 'a\0' >nul.js; echo plaintext >key`)
	diff, err := r.Diff(t.Context(), "HEAD", t.TempDir(), nothing)
	require.NoError(t, err)
	assert.Equal(t, []string{"key", "lib", "nul.js"}, diff.Files)
	assert.ElementsMatch(t, []string{"key", "lib", "nested", "nul.js"}, diff.LeftOut)
	assert.Contains(t, string(diff.Text), "+Subproject commit")
	assert.NotContains(t, string(diff.Text), "plaintext")
	lines, _ := diff.Lines(t.Context(), "key")
	assert.Equal(t, 1, lines)
}
