//go:build unix

package changes

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
)

const lines = "1\n2\n3\n4\n5\n6\n7\n"

// fixture is a tree that has a run's changes in it.
type fixture struct {
	t         *testing.T
	root, dir string
}

// edited makes the files, each of which the run has changed from lines by spelling out the 2.
func edited(t *testing.T, names ...string) fixture {
	root, err := paths.ResolveDir(t.TempDir())
	require.NoError(t, err)
	f := fixture{t, root, filepath.Join(t.TempDir(), "set")}
	pack, err := OpenPack(filepath.Join(t.TempDir(), "pack"))
	require.NoError(t, err)
	defer pack.Close()
	content := func(text string, perm fs.FileMode) Content {
		span, addErr := pack.Add(strings.NewReader(text))
		sum, sumErr := Sum(strings.NewReader(text))
		require.NoError(t, errors.Join(addErr, sumErr))
		return Content{Regular, perm, span, sum}
	}
	group, after := Group{Pack: pack}, strings.Replace(lines, "2", "two", 1)
	for _, name := range names {
		group.Files = append(group.Files, File{Root: root, Name: name, Before: content(lines, 0o644), After: content(after, 0o744)})
		f.write(name, after)
		require.NoError(t, os.Chmod(filepath.Join(root, name), 0o744))
	}
	_, err = Create(f.dir, In, []Group{group})
	require.NoError(t, err)
	return f
}

func (f fixture) write(name, text string) {
	require.NoError(f.t, paths.WriteFile(filepath.Join(f.root, name), strings.NewReader(text)))
}

func (f fixture) read(name string) string {
	content, err := os.ReadFile(filepath.Join(f.root, name))
	require.NoError(f.t, err)
	return string(content)
}

func (f fixture) open() *Set {
	set, err := Open(f.dir)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = set.Close() })
	return set
}

func (f fixture) undo() error {
	_, err := f.open().Undo(f.t.Context(), nil, false)
	return err
}

func (f fixture) apply() error {
	_, err := f.open().Apply(f.t.Context(), nil)
	return err
}

func (f fixture) assertUntouched(names ...string) {
	var found []string
	require.NoError(f.t, fs.WalkDir(os.DirFS(f.root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found = append(found, name)
		}
		return err
	}))
	assert.Equal(f.t, names, found)
	assert.Contains(f.t, f.read(names[0]), "two")
	assert.Equal(f.t, []State{In, In}, []State{f.open().index.State, f.open().index.Files[0].State})
}

func TestLaterEditsAndPermissionsStay(t *testing.T) {
	f := edited(t, "a")
	f.write("a", "1\ntwo\n3\nfour\n5\n6\n7\n")
	require.NoError(t, os.Chmod(filepath.Join(f.root, "a"), 0o700))
	require.NoError(t, f.undo())
	assert.Equal(t, "1\n2\n3\nfour\n5\n6\n7\n", f.read("a"))
	info, err := os.Stat(filepath.Join(f.root, "a"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())

	f.write("a", "1\n2\n3\nfour\n5\n6\nseven\n")
	require.NoError(t, f.apply())
	assert.Equal(t, "1\ntwo\n3\nfour\n5\n6\nseven\n", f.read("a"))
}

func TestAMoveIsNotMadeTwice(t *testing.T) {
	f := edited(t, "a")
	require.NoError(t, f.undo())
	f.write("a", "1\ntwo\n3\n4\n5\n6\n7\n") // The user has made the same change by hand.
	require.NoError(t, f.undo())
	assert.Contains(t, f.read("a"), "two")
}

func TestAConflictWritesNothing(t *testing.T) {
	for name, later := range map[string]func(fixture, string) error{
		"the same line": func(_ fixture, path string) error { return os.WriteFile(path, []byte("1\nTWO\n"), 0) },
		"not text":      func(f fixture, path string) error { return os.WriteFile(path, []byte(f.read("z/z")+"\x00"), 0) },
		"deleted":       func(_ fixture, path string) error { return os.Remove(path) },
		"now a folder":  func(_ fixture, path string) error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o700)) },
		"now a link":    func(_ fixture, path string) error { return errors.Join(os.Remove(path), os.Symlink("../a", path)) },
		"behind a link": func(f fixture, _ string) error {
			return errors.Join(os.Rename(f.root+"/z", f.root+"/.git"), os.Symlink(".git", f.root+"/z"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := edited(t, "a", "z/z")
			require.NoError(t, later(f, filepath.Join(f.root, "z/z")))
			err := f.undo()
			assert.Equal(t, fault.Conflict, fault.CodeOf(err))
			require.ErrorContains(t, err, `1 file(s): "`+filepath.Join(f.root, "z/z")+`"`)
			assert.Contains(t, f.read("a"), "two")
		})
	}
}

func TestAnEditBetweenThePlanAndTheWriteIsAConflict(t *testing.T) {
	f := edited(t, "a", "b")
	set := f.open()
	tree, err := openTree(f.root)
	require.NoError(t, err)
	defer tree.Close()
	steps := []*step{newStep(&set.index.Files[0], tree, Out), newStep(&set.index.Files[1], tree, Out)}
	require.NoError(t, set.plan(t.Context(), steps))
	f.write("b", "mine")
	_, err = set.write(t.Context(), steps, Out)
	assert.Equal(t, fault.Conflict, fault.CodeOf(err))
	assert.Equal(t, "mine", f.read("b"))
	f.assertUntouched("a", "b")
}

func TestASaveDuringTheRenamesIsNotLost(t *testing.T) {
	for _, result := range []Kind{Regular, Absent} {
		f := edited(t, "a")
		tree, err := openTree(f.root)
		require.NoError(t, err)
		defer tree.Close()
		st := &step{file: &f.open().index.Files[0], tree: tree, result: Content{Kind: result}}
		st.found, err = tree.find("a")
		require.NoError(t, err)
		f.write("staged", "old")
		f.write("a", "mine")
		_, err = commit([]*step{st}, map[*step]string{st: "staged"})
		require.ErrorContains(t, err, "changed just now")
		assert.Equal(t, "mine", f.read("a"))
	}
}

func TestAReplacedFileKeepsItsOwner(t *testing.T) {
	f := edited(t, "a")
	if os.Chown(filepath.Join(f.root, "a"), 1234, 777) != nil {
		t.Skip("needs to be root")
	}
	require.NoError(t, f.undo())
	info, err := os.Stat(filepath.Join(f.root, "a"))
	require.NoError(t, err)
	assert.Equal(t, []uint32{1234, 777}, []uint32{info.Sys().(*syscall.Stat_t).Uid, info.Sys().(*syscall.Stat_t).Gid})
}

func TestAFileThatComesAfterThePlanIsNotReplaced(t *testing.T) {
	f := edited(t, "a")
	set := f.open()
	tree, err := openTree(f.root)
	require.NoError(t, errors.Join(err, os.Remove(filepath.Join(f.root, "a"))))
	defer tree.Close()
	steps := []*step{{file: &set.index.Files[0], tree: tree, to: set.index.Files[0].Before}}
	require.NoError(t, set.plan(t.Context(), steps))
	f.write("a", "mine")
	_, err = set.write(t.Context(), steps, Out)
	require.ErrorContains(t, err, "file already exists")
	assert.Equal(t, "mine", f.read("a"))
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	f := edited(t, "dir/a")
	set := f.open()
	set.index.Files[0].With = Content{} // The run deleted the file.
	require.NoError(t, errors.Join(set.save(), os.RemoveAll(f.root+"/dir"), os.Mkdir(f.root+"/.git", 0o700), os.Symlink(".git", f.root+"/dir")))
	assert.Equal(t, fault.Conflict, fault.CodeOf(f.undo()))
	assert.NoFileExists(t, f.root+"/.git/a")
}

func TestAMergeIsReversedExactly(t *testing.T) {
	f := edited(t, "a")
	f.write("a", "1\ntwo\n3\nfour\n5\n6\n7\n")
	require.NoError(t, f.undo())
	t.Setenv("PATH", "") // It takes no second merge, which could come out otherwise.
	require.NoError(t, f.apply())
	assert.Equal(t, "1\ntwo\n3\nfour\n5\n6\n7\n", f.read("a"))
}

func TestAFolderThatADeadMoveMadeGetsItsPermissions(t *testing.T) {
	f := edited(t, "dir/a")
	set := f.open()
	set.index.Files = []File{{Root: f.root, Name: "dir", State: Moving, Without: Content{Kind: Dir, Perm: 0o755}}}
	require.NoError(t, errors.Join(set.save(), f.undo()))
	info, err := os.Stat(filepath.Join(f.root, "dir"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o755), info.Mode().Perm())
}

func TestNothingIsBuiltOnHalfAMove(t *testing.T) {
	earlier, later := edited(t, "a").open(), edited(t, "a")
	earlier.index.State = Moving
	require.NoError(t, errors.Join(earlier.save(), later.undo()))
	_, err := later.open().Apply(t.Context(), []string{earlier.dir})
	require.ErrorContains(t, err, "only half in the workspace")
}

func TestDamagedBytesAreNotWritten(t *testing.T) {
	for _, damage := range []func([]byte) []byte{
		func(pack []byte) []byte { return pack[:2*len(lines)+5] },
		func(pack []byte) []byte { pack[2*len(lines)+5]++; return pack },
	} {
		f := edited(t, "a", "b")
		pack, err := os.ReadFile(filepath.Join(f.dir, packFile))
		require.NoError(t, errors.Join(err, os.WriteFile(filepath.Join(f.dir, packFile), damage(pack), 0)))
		require.ErrorContains(t, f.undo(), "the kept bytes are")
		f.assertUntouched("a", "b")
	}
}

func TestATreeThatBecameALinkIsNotEntered(t *testing.T) {
	f := edited(t, "a")
	require.NoError(t, errors.Join(os.Rename(f.root, f.root+"-moved"), os.Symlink(f.root+"-moved", f.root)))
	assert.Equal(t, fault.Conflict, fault.CodeOf(f.undo()))
	assert.Contains(t, f.read("a"), "two")
}

func TestTheFirstFormatOpens(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../../golden/changes-v1")))
	set := fixture{t: t, dir: dir}.open()
	require.Len(t, set.index.Files, 1)
	file := set.index.Files[0]
	before, err := io.ReadAll(set.pack.Read(file.Without.Span))
	require.NoError(t, err)
	assert.Equal(t, []any{"/repo/a", In, lines, fs.FileMode(0o744)}, []any{file.Path(), file.State, string(before), file.With.Perm})
}
