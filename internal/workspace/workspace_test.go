//go:build unix

package workspace

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"agy-bridge/internal/paths"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sh runs a script in dir, with a git that has an author.
func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(paths.WithoutGitLocation(os.Environ()), "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
	return string(out)
}

const firstCommit = `git init -q -b main; mkdir sub; printf 'one\ntwo\n' >a; echo b >sub/b; echo .env >.gitignore; git add -A; git commit -qm first; echo secret >.env`

// repository runs setup in an empty folder, and finds the repository where it ends up.
// The global configuration would spoil any diff that heeded it.
func repository(t *testing.T, setup string) *Repository {
	base, err := paths.ResolveDir(t.TempDir())
	require.NoError(t, err)
	t.Setenv("HOME", filepath.Join(base, "home"))
	t.Setenv("XDG_CONFIG_HOME", "")
	sh(t, base, `mkdir home repo; printf '[diff]\nnoprefix=true\ncontext=0\n[color]\nui=always\n[core]\nexcludesFile=~/ignore\n[protocol "file"]\nallow=always\n' >home/.gitconfig; echo '*.swp' >home/ignore`)
	dir := strings.TrimSpace(sh(t, filepath.Join(base, "repo"), "{ "+setup+"\n} >/dev/null 2>&1; pwd"))
	r, err := Find(t.Context(), dir)
	require.NoError(t, err)
	return r
}

// contents maps each file under dir to its kind and content.
func contents(t *testing.T, dir string, withGit bool) map[string]string {
	all := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name, _ := paths.Relative(dir, path)
		if err != nil || entry.IsDir() || paths.InGitFolder(name) && !withGit {
			return err
		}
		info, err := entry.Info()
		content, _ := os.ReadFile(path)
		if link, err := os.Readlink(path); err == nil {
			content = []byte(link)
		}
		all[name] = (info.Mode() &^ 0o677).String() + string(content)
		return err
	}))
	return all
}

// repositories are set-ups that people have, each with an edit and the files that it changes.
var repositories = map[string]struct {
	setup, edit      string
	patched, leftOut []string
}{
	"uncommitted work":  {firstCommit + "; echo mine >>a; git add a; echo more >>a; echo new >notes", `echo x >>a; rm notes; printf '\0\377' >bin`, []string{"a", "bin", "notes"}, nil},
	"no commit":         {"git init -q; echo a >a", "echo x >>a; echo b >b", []string{"a", "b"}, nil},
	"linked worktree":   {firstCommit + "; git worktree add ../linked; cd ../linked/sub", "rm sub/b", []string{"sub/b"}, nil},
	"shallow clone":     {firstCommit + `; git commit -qm second --allow-empty; git clone --depth=1 "file://$PWD" ../clone; cd ../clone`, "echo x >>a", []string{"a"}, nil},
	"sha256":            {strings.Replace(firstCommit, "-q", "-q --object-format=sha256", 1), "echo x >>a", []string{"a"}, nil},
	"split index":       {firstCommit + "; git config core.splitIndex true; git update-index --split-index", "echo x >>a", []string{"a"}, nil},
	"sparse checkout":   {firstCommit + "; git sparse-checkout set --sparse-index none", "mkdir sub; echo x | tee -a a >sub/b", []string{"a", "sub/b"}, nil},
	"nested repository": {firstCommit + "; git init lib; echo n >lib/.env; echo out >lib/.gitignore; git -C lib add -A", "echo x | tee -a a lib/.env >lib/out", []string{"a"}, []string{"lib/.env"}},
	"half-done merge": {
		firstCommit + "; git checkout -b other; echo theirs >a; git commit -am theirs; git checkout main; echo ours >a; git commit -am ours; git merge other || true",
		"echo both >a", []string{"a"}, nil,
	},
	"hidden from status": {firstCommit + "; git update-index --assume-unchanged a; git update-index --skip-worktree sub/b; echo mine >>a", "echo x | tee -a a >>sub/b", []string{"a", "sub/b"}, nil},
	"CRLF conversion":    {firstCommit + "; git config core.autocrlf true; rm a; git checkout a", `printf 'x\r\n' >>a`, []string{"a"}, nil},
	"modes and links":    {firstCommit + "; ln -s a link", "chmod +x a; rm link; ln -s sub link", []string{"a", "link"}, nil},
	"file for folder":    {firstCommit, "rm a; mkdir a; echo x >a/x", []string{"a", "a/x"}, nil},
	"odd names": {
		firstCommit, `for name in -rf ':(top)x' '*' 'new
line' 'ü "q"'; do echo x >"$name"; done`, []string{"*", "-rf", ":(top)x", "new\nline", `ü "q"`}, nil,
	},
	"ignore rules change": {
		firstCommit + `; mkdir 'v[1]'; echo '*' >'v[1]/.gitignore'; echo x >'v[1]/lib'; printf '*.log\r\n!keep.log\r\n/top\r\n' >sub/.gitignore; echo local >.git/info/exclude`,
		`echo new >.gitignore; : >sub/.gitignore; mkdir sub/d; touch new x.swp local sub/d/a.log sub/d/keep.log sub/d/top; rm x.swp local sub/d/a.log`,
		[]string{".gitignore", "new", "sub/.gitignore", "sub/d/keep.log", "sub/d/top"}, nil,
	},
	"submodule": {firstCommit + "; git clone . ../lib; git submodule add ../lib lib; git commit -m lib", "echo x >>a; echo x >>lib/a; echo x >lib/.env", []string{"a"}, []string{"lib/a"}},
	"filtered":  {firstCommit + "; echo 'b filter=lfs' >.gitattributes", "echo x >>a; echo x >>sub/b", []string{"a"}, []string{"sub/b"}},
	"large":     {firstCommit, "echo x >>a; dd if=/dev/zero of=big bs=1024 count=17000", []string{"a"}, []string{"big"}},
}

func TestAPatchUndoesTheEditAndNothingElse(t *testing.T) {
	for name, c := range repositories {
		t.Run(name, func(t *testing.T) {
			r, patch := repository(t, c.setup), filepath.Join(t.TempDir(), "patch")
			before, git := contents(t, r.Root, false), contents(t, r.commonDir, true)
			tracker, err := r.Track(t.Context(), t.TempDir())
			require.NoError(t, err)
			sh(t, r.Root, c.edit)
			edited := contents(t, r.Root, false)
			changes, err := tracker.Changes(t.Context(), patch, nil)
			require.NoError(t, err)
			assert.Equal(t, c.patched, changes.Patched)
			assert.Equal(t, c.leftOut, changes.LeftOut)
			assert.Len(t, changes.Warnings, len(c.leftOut))
			assert.Equal(t, edited, contents(t, r.Root, false))
			assert.Equal(t, git, contents(t, r.commonDir, true))

			sh(t, r.Root, "git apply -R --whitespace=nowarn '"+patch+"'")
			if c.leftOut == nil {
				assert.Equal(t, before, contents(t, r.Root, false))
			}
		})
	}
}

func TestACopysPatchMakesTheSameEdit(t *testing.T) {
	for name, c := range repositories {
		t.Run(name, func(t *testing.T) {
			r, dir, patch := repository(t, c.setup), t.TempDir(), filepath.Join(t.TempDir(), "patch")
			before, git := contents(t, r.Root, false), contents(t, r.commonDir, true)
			status := "git -c color.ui=never status --porcelain --untracked-files=no; git log --oneline 2>/dev/null || true"
			isolated, err := r.Isolate(t.Context(), dir, nothing)
			require.NoError(t, err)
			assert.NoFileExists(t, filepath.Join(isolated.Root, ".env"))
			history := sh(t, isolated.Root, status)
			sh(t, isolated.Root, c.edit)
			edited := contents(t, isolated.Root, false)
			changes, err := isolated.Changes(t.Context(), patch, nil)
			require.NoError(t, err)
			assert.Equal(t, c.patched, changes.Patched)
			assert.Equal(t, c.leftOut, changes.LeftOut)
			assert.Equal(t, before, contents(t, r.Root, false))
			assert.Equal(t, git, contents(t, r.commonDir, true))
			assert.Equal(t, sh(t, r.Root, status), history)
			if c.leftOut != nil {
				return
			}

			// A follow-up finds the files as they were left, though the workspace has moved on.
			TidyCopy(dir)
			sh(t, r.Root, "git apply '"+patch+"'; echo later >later")
			again, err := r.Isolate(t.Context(), dir, nothing)
			require.NoError(t, err)
			assert.Equal(t, isolated.Root, again.Root)
			restored, applied := contents(t, again.Root, false), contents(t, r.Root, false)
			for name, content := range edited {
				assert.Equal(t, content, applied[name], name)
				assert.Equal(t, content, restored[name], name)
			}
			assert.NotContains(t, restored, "later")
			changes, err = again.Changes(t.Context(), patch, nil)
			require.NoError(t, err)
			assert.Equal(t, c.patched, changes.Patched)
		})
	}
}

func TestWhatAPatchCannotCoverIsNamed(t *testing.T) {
	r := repository(t, firstCommit+`; mkdir d.swp; touch d.swp/moved d.swp/stays old.swp; git init nested; echo n >nested/n; echo '* text=auto' >.gitattributes; printf 'a\r\n' >dos`)
	tracker, err := r.Track(t.Context(), t.TempDir())
	require.NoError(t, err)
	sh(t, r.Root, `rm old.swp; mv d.swp/moved .; echo x >>.env; echo x >>nested/n; printf 'b\r\n' >>dos`)
	changes, err := tracker.Changes(t.Context(), "", []string{".env", "a", "never-written"})
	require.NoError(t, err)
	assert.Equal(t, []string{".env", "nested/n", "d.swp/moved", "old.swp"}, changes.LeftOut)
	assert.Regexp(t, `now: dos\n.*: \.env, nested/n\n.*gone: d\.swp/moved, old\.swp`, strings.Join(changes.Warnings, "\n"))
}

func TestACopyIsRebuiltAsItWasLeft(t *testing.T) {
	r, dir := repository(t, firstCommit+"; echo '*.bin filter=lfs' >.gitattributes; git add -A; git commit -m lfs"), t.TempDir()
	isolated, err := r.Isolate(t.Context(), dir, nothing)
	require.NoError(t, err)
	sh(t, isolated.Root, "echo x >>a")
	_, err = isolated.Changes(t.Context(), "", nil)
	require.NoError(t, err)
	TidyCopy(dir)

	sh(t, r.Root, "echo x | tee new.bin >>sub/b; git add -A; git commit -qm later")
	isolated, err = r.Isolate(t.Context(), dir, nothing)
	require.NoError(t, err)
	assert.Equal(t, " M a\n", sh(t, isolated.Root, "git status --porcelain --untracked-files=no"))

	sh(t, isolated.Root, ": >.gitignore; echo work >.env")
	changes, err := isolated.Changes(t.Context(), "", nil)
	require.NoError(t, err)
	assert.Equal(t, [][]string{{".gitignore", "a"}, {".env"}}, [][]string{changes.Patched, changes.LeftOut})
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

func TestACopyDoesNotLeadBackToTheWorkspace(t *testing.T) {
	r := repository(t, firstCommit+`; mv sub real; ln -s "$(pwd -P)/real" sub`)
	before := contents(t, r.Root, true)
	isolated, err := r.Isolate(t.Context(), t.TempDir(), nothing)
	require.NoError(t, err)
	sh(t, isolated.Root, "echo x >>sub/b; git add -A; git commit -qm agent; git branch new")
	assert.Equal(t, before, contents(t, r.Root, true))
	changes, err := isolated.Changes(t.Context(), "", nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"real/b"}, changes.Patched)
}

func TestNoProgramOfTheRepositorysRuns(t *testing.T) {
	r := repository(t, firstCommit+`; echo '* filter=f diff=d' >sub/.gitattributes; echo x | tee -a a >>sub/b
		for key in core.fsmonitor diff.external diff.d.textconv filter.f.clean filter.f.smudge; do git config $key "touch '$PWD/../ran'"; done; cd sub`)
	before := contents(t, r.Root, true)
	_, trackErr := r.Track(t.Context(), t.TempDir())
	_, copyErr := r.Isolate(t.Context(), t.TempDir(), nothing)
	_, diffErr := r.Diff(t.Context(), "main", t.TempDir(), nothing)
	assert.Equal(t, []error{nil, nil, nil}, []error{trackErr, copyErr, diffErr})
	assert.NoFileExists(t, filepath.Join(r.Root, "..", "ran"))

	// Failures leave the repository alone too.
	blocked := filepath.Join(r.Root, "a", "under-a-file")
	_, trackErr = r.Track(t.Context(), blocked)
	_, copyErr = r.Isolate(t.Context(), blocked, nothing)
	_, diffErr = r.Diff(t.Context(), "main", blocked, nothing)
	assert.False(t, slices.Contains([]error{trackErr, copyErr, diffErr}, nil))
	assert.Equal(t, before, contents(t, r.Root, true))
}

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

func TestWhatIsNoRepository(t *testing.T) {
	r := repository(t, firstCommit+"; mkdir x.swp")
	_, err := Find(t.Context(), filepath.Join(r.Root, "x.swp"))
	require.ErrorContains(t, err, "ignores it")
	t.Setenv("HOME", filepath.Join(r.Root, "sub"))
	_, err = Find(t.Context(), r.Root)
	require.ErrorContains(t, err, "holds the home directory")
	t.Setenv("PATH", "")
	_, err = Find(t.Context(), r.Root)
	require.ErrorIs(t, err, exec.ErrNotFound)
}

func TestTidyingTakesOnlyWhatHoldsNoWork(t *testing.T) {
	r, dir := repository(t, firstCommit), filepath.Join(t.TempDir(), "copy")
	require.NoError(t, writeFile(filepath.Join(dir, partialDir, "half", "made"), nil))
	TidyCopy(dir)
	assert.NoDirExists(t, dir)

	for range 2 { // The second time, an earlier patch must not speak for the new work.
		isolated, err := r.Isolate(t.Context(), dir, nothing)
		require.NoError(t, err)
		TidyCopy(dir)
		require.True(t, isolated.HasFiles())
		_, err = isolated.Changes(t.Context(), "", nil)
		require.NoError(t, err)
	}
	TidyCopy(dir)
	assert.NoDirExists(t, filepath.Join(dir, filesDir))
}
