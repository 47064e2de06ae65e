// Package changes keeps the files that a run changed, as they were before it and after it, and
// puts those changes in a working tree or takes them out.
//
// A move is planned in full before anything is written (plan.go), and then written so that
// it can be finished or reversed wherever it is cut short (write.go). Either side of every
// file that it replaces is kept, so no move loses a byte.
package changes

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// File is one path that a run changed. It may be a link or a folder too.
type File struct {
	// Root is the working tree's, and Name leads there from it, with slashes.
	Root, Name    string
	Before, After Content
	// Ignored says that git ignores the file.
	Ignored bool
	// Foreign says that the change may be someone else's.
	Foreign bool

	State State
	// Without and With are the sides that a move goes between. They start as Before and After, and
	// take in each edit that is merged, so that the opposite move is exact.
	Without, With Content
}

// Path returns the file's place on disk.
func (f *File) Path() string { return filepath.Join(f.Root, filepath.FromSlash(f.Name)) }

// IsDir reports whether the path is a folder on each side that has it.
func (f *File) IsDir() bool { return f.Before.isDirOrAbsent() && f.After.isDirOrAbsent() }

// IsKept reports whether both sides are known, which a move needs.
func (f *File) IsKept() bool { return f.Before.Kind != Unknown && f.After.Kind != Unknown }

// State says whether a working tree has a file's change.
type State int

// The states. Moving stays if the process that was making a move died.
const (
	Out State = iota
	In
	Moving
)

// A Set is the changes of one run, in a folder of their own. Only whoever holds
// the locks of its working trees may move it.
type Set struct {
	dir   string
	pack  *Pack
	index index
}

// index is a stored format, so every later release must open what this one writes.
type index struct {
	// Files are sorted, so a folder comes before what it holds.
	Files []File
	// State is where the last move took the set as a whole. A file that it left alone has its own.
	State State
	// Base names the run that these changes were last applied on top of.
	Base string
	// Staged lists the temporary files of a move that has not finished.
	Staged []string
}

// The files in a set's folder.
const (
	indexFile    = "index"
	packFile     = "bytes"
	indexVersion = 1
)

// A Group is some changed files, and the pack that has their bytes.
type Group struct {
	Pack  *Pack
	Files []File
}

// Create makes a set in dir, of changes that are in their trees or out of them. If there is no
// room for all the bytes, it keeps the smallest, and returns the paths of the others. Until the
// set is whole, it cannot be opened.
func Create(dir string, state State, groups []Group) (unkept []string, err error) {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	s := &Set{dir: dir, index: index{State: state}}
	if s.pack, err = OpenPack(filepath.Join(dir, packFile)); err == nil {
		unkept = s.fill(groups)
		err = errors.Join(s.save(), s.Close())
	}
	if err != nil {
		_ = os.RemoveAll(dir) // What stays goes when the run's record expires.
	}
	return unkept, err
}

func (s *Set) fill(groups []Group) (unkept []string) {
	for _, group := range groups {
		files := slices.SortedFunc(slices.Values(group.Files), func(a, b File) int {
			return cmp.Compare(a.Before.Span.Size+a.After.Span.Size, b.Before.Span.Size+b.After.Span.Size)
		})
		for _, f := range files {
			var beforeErr, afterErr error
			f.Before, beforeErr = s.pack.copyFrom(group.Pack, f.Before)
			f.After, afterErr = s.pack.copyFrom(group.Pack, f.After)
			if beforeErr != nil || afterErr != nil {
				unkept = append(unkept, f.Path())
			}
			f.State, f.Without, f.With = s.index.State, f.Before, f.After
			s.index.Files = append(s.index.Files, f)
		}
	}
	slices.SortFunc(s.index.Files, byPath)
	return unkept
}

func byPath(a, b File) int { return cmp.Or(cmp.Compare(a.Root, b.Root), cmp.Compare(a.Name, b.Name)) }

// Open returns the set in dir, which the caller must Close. The error is fs.ErrNotExist if there is none.
func Open(dir string) (_ *Set, err error) {
	s := &Set{dir: dir}
	if err := s.load(); err != nil {
		return nil, err
	}
	if s.pack, err = OpenPack(filepath.Join(dir, packFile)); err != nil {
		return nil, err
	}
	return s, nil
}

// Close frees the set's open file.
func (s *Set) Close() error {
	if s.pack == nil {
		return nil
	}
	return s.pack.Close()
}

// load reads the index, which another process may have changed until the trees were locked.
func (s *Set) load() error {
	s.index = index{}
	return Load(filepath.Join(s.dir, indexFile), indexVersion, &s.index)
}

func (s *Set) save() error { return Save(filepath.Join(s.dir, indexFile), indexVersion, s.index) }

// Files lists the set's files, which the caller must not change.
func (s *Set) Files() []File { return s.index.Files }

// Roots lists the working trees that the set has files in.
func (s *Set) Roots() (roots []string) {
	for _, f := range s.index.Files {
		roots = append(roots, f.Root)
	}
	return slices.Compact(roots)
}

// Lacks returns those of paths that the set has no change for.
func (s *Set) Lacks(paths []string) (lacking []string) {
	has := make(map[string]bool, len(s.index.Files))
	for _, f := range s.index.Files {
		has[f.Path()] = true
	}
	for _, path := range paths {
		// A record cannot hold a name that is not UTF-8, so such a one tells nothing.
		if !has[path] && !strings.ContainsRune(path, utf8.RuneError) {
			lacking = append(lacking, path)
		}
	}
	return lacking
}

// ChangesIn reports whether the set changes a file in the tree at root. Changes that may be someone
// else's count only with all, or once an undo has taken them.
func (s *Set) ChangesIn(root string, all bool) bool {
	return slices.ContainsFunc(s.index.Files, func(f File) bool {
		return f.Root == root && !f.IsDir() && (all || !f.Foreign || f.State != In)
	})
}
