//go:build unix

package workspace

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// diffOf returns a change with its text.
func diffOf(t *testing.T, r *Repository, revision string) (*Diff, string) {
	d, err := r.Diff(t.Context(), DiffOptions{revision, t.TempDir(), everything, nothing})
	require.NoError(t, err, revision)
	content, err := os.ReadFile(d.Path)
	require.NoError(t, err)
	require.Len(t, content, d.Size)
	return d, string(content)
}

func TestDiff(t *testing.T) {
	r := repository(t, firstCommit+`; git checkout -b topic; echo '* -diff' >.gitattributes; git rm sub/b; git add -A; git commit -m topic
		git checkout main; echo m >m; git add m; git commit -m later; git checkout --orphan apart; git commit -m apart; git checkout topic; printf 'x\ny' >new`)
	for revision, want := range map[string][]string{
		"main": {".gitattributes", "new", "sub/b"}, "main...topic": {".gitattributes", "sub/b"}, "main..": {".gitattributes", "m", "sub/b"},
	} {
		diff, content := diffOf(t, r, revision)
		assert.Equal(t, want, diff.Files, revision)
		assert.Empty(t, diff.Warnings(), "a change cannot hide its own files")
		assert.NotRegexp(t, "Binary|\x1b", content)
	}
	for revision, want := range map[string]error{
		"HEAD": ErrEmptyDiff, "staged": ErrEmptyDiff, "topic..HEAD": ErrEmptyDiff, "absent": ErrUnknownRevision, "--output=x": ErrUnknownRevision,
		"HEAD:a": ErrUnknownRevision, "^main": ErrUnknownRevision, "apart": ErrNoMergeBase,
	} {
		_, err := r.Diff(t.Context(), DiffOptions{revision, t.TempDir(), everything, nothing})
		require.ErrorIs(t, err, want, revision)
	}

	diff, _ := diffOf(t, r, "main")
	for name, want := range map[string]int{"new": 2, "a": 2, "sub/b": 0, "m": -1, "./a": -1, ".env": -1, ".": -1} {
		content, known, err := diff.NewText(t.Context(), name)
		require.NoError(t, err)
		assert.Equal(t, want >= 0, known, name)
		assert.Len(t, strings.Fields(content), max(want, 0), name)
	}

	for _, revision := range []string{"HEAD", Staged} {
		_, content := diffOf(t, repository(t, "git init; echo a >a; git add a"), revision)
		assert.Contains(t, content, "+++ b/a")
	}
}

func TestADiffShowsEveryTextAndNamesTheRest(t *testing.T) {
	r := repository(t, firstCommit+`; git clone . ../lib; git submodule add ../lib lib; git config -f .gitmodules submodule.lib.ignore all
		printf '%s\n' 'key filter=git-crypt' 'lock linguist-generated' 'min -diff' 'large filter=lfs' 'notes filter=strip' >.gitattributes
		printf '\0\377' | tee was-binary >gone; git add -A; git commit -m lib
		git -C lib commit --allow-empty -m bump; echo x >>lib/a; git init nested; echo x >nested/x; rm gone
		printf '%s\n' 'new-key filter=crypt' 'own filter=lfs linguist-generated -diff' >>.gitattributes
		echo hidden | tee key new-key lock min large; printf '\0\377' >image
		echo seen-1 >own; echo seen-2 >notes; printf 'seen-3 has a NUL\0' >nul.js; printf '\377\376s\0e\0e\0n\0-\0004\0' >wide; echo seen-5 >was-binary
		printf 'seen-6 \351' >latin; echo seen-7 | tee 'git~1'`)
	diff, content := diffOf(t, r, "HEAD")
	assert.Equal(t, []string{"gone", "image", "key", "large", "lib", "lock", "min", "nested", "new-key"}, diff.LeftOut)
	for _, want := range []string{"+Subproject commit", "+seen-1", "+seen-2", "+seen-3 has a NUL␀", "+seen-4", "+seen-5", "+seen-6 \ufffd", "+seen-7"} {
		assert.Contains(t, content, want)
	}
	assert.NotContains(t, content, "hidden")
	assert.Contains(t, diff.Warnings()[0], "nested, new-key")
	for name, want := range map[string]string{"key": "hidden\n", "wide": "seen-4", "image": ""} {
		got, known, err := diff.NewText(t.Context(), name)
		assert.Equal(t, []any{want, true, nil}, []any{got, known, err})
	}
}

func TestADiffIsNarrowedBeforeRenamesAreFound(t *testing.T) {
	r := repository(t, firstCommit+`; seq 100 >secret; seq 200 300 >old; git add -A; git commit -m more
		(seq 99; echo x) >public; rm secret; seq 201 300 >new; rm old; echo x >>a`)
	is := func(name string) func(string) bool {
		return func(path string) bool { return filepath.Base(path) == name }
	}
	diff, err := r.Diff(t.Context(), DiffOptions{"HEAD", t.TempDir(), func(path string) bool { return !is("a")(path) }, is("secret")})
	require.NoError(t, err)
	content, _ := os.ReadFile(diff.Path)
	assert.Equal(t, [][]string{{"new", "old", "public"}, {"secret"}}, [][]string{diff.Files, diff.Denied})
	assert.NotRegexp(t, `secret|-100|a/a`, string(content))
	for name, want := range map[string]string{"new": "200\n", "secret": ""} {
		old, err := diff.OldText(t.Context(), name)
		require.NoError(t, err)
		assert.Equal(t, want, old[:min(4, len(old))])
	}
}

func TestADiffPastTheLimitIsRefused(t *testing.T) {
	r := repository(t, firstCommit)
	require.NoError(t, os.WriteFile(filepath.Join(r.Root, "log"), []byte(strings.Repeat("a line\n", MaxDiffBytes/7+1)), 0o600))
	_, err := r.Diff(t.Context(), DiffOptions{"HEAD", t.TempDir(), everything, nothing})
	require.ErrorIs(t, err, ErrDiffTooLarge)
}

func TestABranchBehindItsUpstreamWarnsIfThatMatters(t *testing.T) {
	r := repository(t, firstCommit+`; git checkout -b early; echo e >e; git add e; git commit -m early
		git checkout -b remote main; echo r >r; git add r; git commit -m remote; git branch -u remote main
		git checkout -b late; echo l >l; git add l; git commit -m late`)
	for revision, warns := range map[string]bool{"main": true, "main...early": false, "main..early": true, "remote": false, "early..main": true} {
		diff, _ := diffOf(t, r, revision)
		assert.Equal(t, warns, len(diff.Warnings()) == 1, revision)
	}
}

func TestIgnoresKnowsOfLaterFilesAndGoesPastABrokenRepository(t *testing.T) {
	r := repository(t, firstCommit+"; git init lib; echo '[broken' >lib/.git/config; touch lib/x z")
	var ignores Ignores
	has := func(name string) bool { return ignores.Has(t.Context(), r.Root, filepath.Join(r.Root, name)) }
	assert.Equal(t, []bool{false, true, false}, []bool{has("a"), has("lib/x"), has("z")})
	require.NoError(t, writeFile(filepath.Join(r.Root, "later"), nil))
	assert.False(t, has("later"))
}
