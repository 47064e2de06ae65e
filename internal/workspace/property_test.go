//go:build unix

package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// vandal makes random changes to a tree, of all the kinds that a file can undergo.
type vandal struct {
	*rand.Rand
	root string
}

var (
	oddNames    = []string{"a", "b", "-rf", "sp ace", "new\nline", `q"\`, "ü", "*", ":(top)", "A.txt", "run.bat"}
	oddContents = []string{"", "x", "a\nb\n", "a\r\nb\r\n", "\x00\xff\n", "\ufeffbom\n", "\xff\xfea\x00", "one\rtwo"}
	oddModes    = []fs.FileMode{0o644, 0o600, 0o755, 0o444, 0o700, 0o664}
)

func pick[T any](v vandal, from []T) T { return from[v.IntN(len(from))] }

// path returns a random path, and makes folders of all that is above it.
func (v vandal) path() string {
	path := v.root
	for range v.IntN(3) {
		path = filepath.Join(path, pick(v, oddNames[:5]))
		if info, err := os.Lstat(path); err != nil || !info.IsDir() {
			_ = errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o755))
		}
	}
	return filepath.Join(path, pick(v, oddNames))
}

// change makes n changes. One that the system refuses is as good a case as any.
func (v vandal) change(n int) {
	for range n {
		path := v.path()
		info, err := os.Lstat(path)
		switch kind := v.IntN(10); {
		case kind < 4:
			_ = errors.Join(os.RemoveAll(path), os.WriteFile(path, []byte(pick(v, oddContents)), pick(v, oddModes)))
		case kind == 4:
			_ = errors.Join(os.RemoveAll(path), os.Symlink(pick(v, []string{"a", "../outside", "nowhere", ".git"}), path))
		case kind == 5:
			_ = errors.Join(os.RemoveAll(path), os.Mkdir(path, 0o700))
		case kind == 6:
			_ = os.RemoveAll(filepath.Join(v.root, pick(v, oddNames)))
		case kind == 7:
			_ = os.Rename(filepath.Join(v.root, pick(v, oddNames)), path)
		case err == nil && info.IsDir():
			_ = os.Chmod(path, pick(v, oddModes)|0o700)
		case err == nil && info.Mode().IsRegular() && kind == 8:
			_ = os.Chmod(path, pick(v, oddModes))
		case err == nil && info.Mode().IsRegular():
			_ = os.WriteFile(path, []byte(pick(v, oddContents)), 0)
		}
	}
}

// oddRepository has committed, uncommitted and ignored files, and a folder beside it that its links lead to.
func oddRepository(t *testing.T, seed uint64) (*Repository, vandal) {
	r := repository(t, "git init -q; mkdir ../outside; echo '*.bat text eol=crlf' >.gitattributes; echo '/kept' >.gitignore; echo secret >kept")
	v := vandal{rand.New(rand.NewPCG(seed, 0)), r.Root}
	v.change(40)
	sh(t, r.Root, "git add -A 2>/dev/null; git commit -qm first")
	v.change(10)
	age(t, r)
	return r, v
}

func TestAnyEditRoundTrips(t *testing.T) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, v := oddRepository(t, seed)
			all := filepath.Dir(r.Root)
			before, w, did := contents(t, all, true), inPlace(t, r), command()
			v.change(15)
			_ = os.Rename(filepath.Join(r.Root, "kept"), v.path())
			after, run := contents(t, all, true), finish(t, w, did)
			assert.NotContains(t, run.patch(), "secret")
			for range 2 {
				assert.Empty(t, run.undo().Warnings)
				require.Equal(t, before, contents(t, all, true))
				assert.Empty(t, run.undo().Changed)
				assert.Equal(t, run.Files, run.apply().Changed)
				require.Equal(t, after, contents(t, all, true))
			}
		})
	}
}

func TestAnyEditOfACopyRoundTrips(t *testing.T) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, v := oddRepository(t, seed)
			sh(t, r.Root, "rm kept")
			dir, states := t.TempDir(), []map[string]string{contents(t, r.Root, false)}
			var runs []finished
			for i := range 2 {
				w := inCopy(t, r, dir)
				require.Equal(t, states[i], contents(t, w.Relocation().To, false))
				vandal{v.Rand, w.Relocation().To}.change(10)
				states = append(states, contents(t, w.Relocation().To, false))
				run := finish(t, w, &Activity{})
				TidyCopy(dir)
				run.apply(runs...)
				require.Equal(t, states[i+1], contents(t, r.Root, false))
				runs = append(runs, run)
			}
			for i, run := range slices.Backward(runs) {
				run.undo()
				require.Equal(t, states[i], contents(t, r.Root, false))
			}
		})
	}
}

// TestLaterWorkIsNeverLost has the user work on after a run. An undo then either writes nothing, or is reversed exactly.
func TestLaterWorkIsNeverLost(t *testing.T) {
	conflicts := 0
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, v := oddRepository(t, seed)
			all, w, did := filepath.Dir(r.Root), inPlace(t, r), command()
			v.change(4)
			run := finish(t, w, did)
			after := contents(t, all, true)
			v.change(3)
			mine := contents(t, all, true)
			report, err := run.set().Undo(t.Context(), nil, false)
			undone := contents(t, all, true)
			if err != nil {
				conflicts++
				assert.Equal(t, fault.Conflict, fault.CodeOf(err), err)
				assert.Equal(t, mine, undone)
				return
			}
			for name, content := range mine {
				if len(after[name]) < 10 || content[0] != 'd' && content[10:] != after[name][10:] {
					assert.Equal(t, content[10:], undone[name][min(10, len(undone[name])):], name)
				}
			}
			if _, err := run.set().Apply(t.Context(), nil); err != nil { // The user took out part of it, and built on that.
				assert.Equal(t, fault.Conflict, fault.CodeOf(err), err)
				assert.Equal(t, undone, contents(t, all, true))
				return
			}
			again := contents(t, all, true)
			for _, path := range report.Changed {
				name, _ := paths.Relative(all, path)
				assert.Equal(t, mine[name], again[name], name)
			}
		})
	}
	assert.True(t, conflicts > 0 && conflicts < seeds, "%d of %d conflict", conflicts, seeds)
}

const seeds = 20
