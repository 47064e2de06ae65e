//go:build unix

package workspace

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACopysChangesMakeTheSameEdit(t *testing.T) {
	for name, c := range repositories {
		t.Run(name, func(t *testing.T) {
			r, dir := repository(t, c.setup), t.TempDir()
			age(t, r)
			before, git := contents(t, r.Root, false), contents(t, r.commonDir, true)
			status := "git --no-optional-locks -c color.ui=never status --porcelain --untracked-files=no; git log --oneline 2>/dev/null || true"
			w := inCopy(t, r, dir)
			assert.NoFileExists(t, filepath.Join(w.Relocation().To, ".env"))
			history := sh(t, w.Relocation().To, status)
			sh(t, w.Relocation().To, c.edit)
			edited := contents(t, w.Relocation().To, false)
			run := finish(t, w, &Activity{})
			assert.ElementsMatch(t, slices.Concat(c.patched, c.leftOut), run.names)
			assert.Equal(t, before, contents(t, r.Root, false))
			assert.Equal(t, git, contents(t, r.commonDir, true))
			assert.Equal(t, sh(t, r.Root, status), history)
			sh(t, r.Root, "git apply --check '"+run.Patch+"'")

			// A follow-up finds the files as they were left, though the workspace has moved on.
			TidyCopy(dir)
			assert.NoDirExists(t, w.Relocation().To)
			assert.Equal(t, run.Files, run.apply().Changed)
			sh(t, r.Root, "echo later >later")
			again := inCopy(t, r, dir)
			assert.Equal(t, edited, contents(t, w.Relocation().To, false))
			applied := contents(t, r.Root, false)
			for _, name := range run.names {
				assert.Equal(t, edited[name], applied[name], name)
			}
			assert.Equal(t, run.names, finish(t, again, &Activity{}).names)
		})
	}
}

func TestACopyIsRebuiltAsItWasLeft(t *testing.T) {
	r, dir := repository(t, firstCommit), t.TempDir()
	age(t, r)
	edit(t, inCopy(t, r, dir), "echo x >>a")
	TidyCopy(dir)

	sh(t, r.Root, "echo x | tee new >>sub/b; git rm -q .gitignore; git add new sub; git commit -qm later")
	w := inCopy(t, r, dir)
	assert.Equal(t, " M a\n", sh(t, w.Relocation().To, "git status --porcelain"))
	run := edit(t, w, ": >.gitignore; echo work >.env")
	assert.Equal(t, []string{".gitignore", "a"}, run.names)
	assert.Contains(t, run.warned(), filepath.Join(dir, asideDir, ".env"))
}

func TestLaterRunsOfACopyBringOnlyWhatIsNew(t *testing.T) {
	r, dir := repository(t, firstCommit), t.TempDir()
	states := []map[string]string{contents(t, r.Root, false)}
	var all []finished
	for _, script := range []string{"echo first >a; mkdir new; echo x >new/x; rm sub/b", "echo second >a; rm -r new; echo y >new", `printf 'one\ntwo\n' >a; rm new; echo b >sub/b`} {
		run := edit(t, inCopy(t, r, dir), script)
		TidyCopy(dir)
		run.apply(all...)
		all, states = append(all, run), append(states, contents(t, r.Root, false))
	}
	assert.Equal(t, "-rw-r--r-- second\n", states[2]["a"])
	assert.Equal(t, states[0], states[3])
	for i, run := range slices.Backward(all) {
		run.undo()
		assert.Equal(t, states[i], contents(t, r.Root, false))
	}
	all[1].apply(all[0], all[2])
	assert.Equal(t, states[2], contents(t, r.Root, false), "with none in, a run brings all")
	_, err := all[0].set().Apply(t.Context(), dirsOf(all[1:]))
	require.ErrorContains(t, err, "a later run in the same copy")
	all[2].apply(all[:2]...)
	_, err = all[1].set().Undo(t.Context(), dirsOf([]finished{all[0], all[2]}), false)
	require.ErrorContains(t, err, "a later run in the same copy")
	assert.Equal(t, states[3], contents(t, r.Root, false))
}

func TestACopyKeepsTheIgnoredFilesThatTheAgentMade(t *testing.T) {
	r, dir := repository(t, firstCommit+`; printf 'out/\nconf/\nnode_modules/\n__pycache__/\n' >>.gitignore; printf '\357\273\277conf/a\r\n' >.worktreeinclude; mkdir conf; echo a >conf/a; echo b >conf/b`), t.TempDir()
	run := edit(t, inCopy(t, r, dir), `test ! -e conf/b; echo more >>conf/a; mkdir -p out/node_modules out/__pycache__ node_modules venv
		touch out/node_modules/x out/__pycache__/x node_modules/x venv/pyvenv.cfg conf/new; echo '*' >venv/.gitignore; echo findings >out/report`)
	TidyCopy(dir)
	assert.Equal(t, []string{"conf/a"}, run.names)
	assert.Empty(t, run.Patch)
	assert.Equal(t, "./conf/new\n./out/report\n", sh(t, filepath.Join(dir, asideDir), "find . -type f | sort"))
	assert.Contains(t, run.warned(), filepath.Join(dir, asideDir, "out", "report"))
	assert.Equal(t, "a\nmore\nfindings\n", sh(t, inCopy(t, r, dir).Relocation().To, "cat conf/a conf/new out/report"))
	run.apply()
	assert.Equal(t, "a\nmore\n", sh(t, r.Root, "cat conf/a; test ! -e out"))
}

func TestACopyDropsNoWork(t *testing.T) {
	r, dir := repository(t, firstCommit), t.TempDir()
	run := edit(t, inCopy(t, r, dir), "mkdir svc; touch svc/pyvenv.cfg; echo '*.pyc' >svc/.gitignore; git init -q lib; git -C lib commit -qm work --allow-empty")
	assert.Equal(t, []string{"svc/.gitignore", "svc/pyvenv.cfg"}, run.names)
	TidyCopy(dir)
	w := inCopy(t, r, dir)
	assert.Equal(t, "work\n", sh(t, w.Relocation().To, "git -C lib log --format=%s"))

	require.NoError(t, writeFile(filepath.Join(dir, asideDir), nil)) // Nothing can be set aside.
	assert.Contains(t, edit(t, w, "echo work >.env").warned(), "the copy is kept")
	TidyCopy(dir)
	assert.FileExists(t, filepath.Join(w.Relocation().To, ".env"))
}

func TestACopyIsNotFilledThroughALink(t *testing.T) {
	r, dir := repository(t, firstCommit+"; echo 'b filter=lfs' >.gitattributes; mkdir ../outside; echo secret >../outside/b"), t.TempDir()
	age(t, r)
	edit(t, inCopy(t, r, dir), ":")
	TidyCopy(dir)
	sh(t, r.Root, "rm -r sub; ln -s ../outside sub")
	assert.NoFileExists(t, filepath.Join(inCopy(t, r, dir).Relocation().To, "sub", "b"))
}

func TestACopyStaysWhileItHoldsWhatWasNotKept(t *testing.T) {
	r, dir := repository(t, firstCommit), t.TempDir()
	w := inCopy(t, r, dir)
	assert.Contains(t, edit(t, w, "dd if=/dev/zero of=big bs=1 count=1 seek=70000000").warned(), w.Relocation().To)
	TidyCopy(dir)
	assert.FileExists(t, filepath.Join(w.Relocation().To, "big"))
}

func TestACopyDoesNotLeadBackToTheWorkspace(t *testing.T) {
	r := repository(t, firstCommit+`; mv sub real; ln -s "$(pwd -P)/real" sub`)
	before := contents(t, r.Root, true)
	run := edit(t, inCopy(t, r, t.TempDir()), `echo x >>sub/b; ln -s "$(pwd -P)/a" link; git add -A; git commit -qm agent; git branch new`)
	assert.Equal(t, before, contents(t, r.Root, true))
	assert.Equal(t, []string{"link", "real/b"}, run.names)
	run.apply()
	assert.Equal(t, filepath.Join(r.Root, "a")+"\n", sh(t, r.Root, "readlink link"))
}

func TestTidyingTakesOnlyWhatHoldsNoWork(t *testing.T) {
	r, dir := repository(t, firstCommit), filepath.Join(t.TempDir(), "copy")
	require.NoError(t, writeFile(filepath.Join(dir, partialDir, "half", "made"), nil))
	TidyCopy(dir)
	assert.NoDirExists(t, dir)

	for range 2 { // The second time, an earlier run's changes must not speak for the new work.
		w := inCopy(t, r, dir)
		TidyCopy(dir)
		require.DirExists(t, w.Relocation().To)
		finish(t, w, &Activity{})
	}
	TidyCopy(dir)
	assert.NoDirExists(t, filepath.Join(dir, filesDir))
}

// oldCopy makes a copy as version 1 of the state folder has it, in which an agent has run script.
func oldCopy(t *testing.T, r *Repository, dir, script string) (root string) {
	s, err := r.newShadow(t.Context(), filepath.Join(dir, shadowDir))
	require.NoError(t, errors.Join(err, s.freezeRules(t.Context(), []string{".gitignore"})))
	root = copyRoot(dir, r.Root)
	trees := strings.Fields(sh(t, r.Root, fmt.Sprintf(`mkdir -p '%[1]s'; cp -Rp . '%[1]s'; cd '%[1]s'; rm .env
		tree() { git --git-dir='%[2]s' add -A . ':!big' 2>/dev/null; git --git-dir='%[2]s' write-tree; }; tree; %[3]s; tree`, root, s.gitDir, script)))
	type stamp struct {
		Size, Modified int64
		Mode           fs.FileMode
	}
	type snapshot struct {
		Tree   string
		Stamps map[string]stamp
	}
	type start struct {
		Base            snapshot
		Nested, Ignored []string
	}
	var encoded bytes.Buffer
	require.NoError(t, gob.NewEncoder(&encoded).Encode(struct {
		Name    string
		Start   start
		End     string
		LeftOut []string
		Patched bool
	}{Name: "repo", Start: start{Base: snapshot{trees[0], map[string]stamp{"big": {Size: 4}}}}, End: trees[1], Patched: true}))
	require.NoError(t, writeFile(filepath.Join(dir, oldStateFile), encoded.Bytes()))
	return root
}

func TestACopyOfTheFirstFormatCarriesOn(t *testing.T) {
	for _, hasFiles := range []bool{false, true} {
		t.Run(fmt.Sprint("with its files: ", hasFiles), func(t *testing.T) {
			r, dir := repository(t, firstCommit+"; echo mine >>a; chmod 600 a; echo big >big; echo notes >notes; chmod 600 notes; ln -s a link; echo 'notes eol=crlf' >.gitattributes"), t.TempDir()
			root := oldCopy(t, r, dir, "echo first >>a; rm -r sub; mkdir new; echo x >new/x")
			left := contents(t, root, false)
			if !hasFiles {
				require.NoError(t, os.RemoveAll(filepath.Join(dir, filesDir)))
			}
			TidyCopy(dir)
			w := inCopy(t, r, dir)
			assert.Equal(t, left, contents(t, root, false))
			run := edit(t, w, "echo second >>new/x")
			assert.Equal(t, []string{"a", "new/x", "sub/b"}, run.names)
			assert.Empty(t, run.Warnings)
			run.apply()
			assert.Equal(t, "one\ntwo\nmine\nfirst\nx\nsecond\n", sh(t, r.Root, "cat a new/x; test ! -e sub"))
		})
	}
}
