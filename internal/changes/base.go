package changes

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/fault"
)

// Each run in a private copy has all the work since that copy was made. If another run of the
// copy is in the workspace already, an apply must bring only the difference, and an undo
// then return to that run.

// stack holds the other runs of a set's copy that are in the workspace. Their folders sort by age.
type stack struct {
	// base is the newest one that is older than the set, or else an empty set.
	base *Set
	// later is the name of one that is newer, if any is.
	later string
}

// readStack looks at the sets in dirs. The caller must Close the base.
func (s *Set) readStack(dirs []string) (stack, error) {
	found := stack{base: &Set{}}
	for _, dir := range slices.Sorted(slices.Values(dirs)) {
		other, err := Open(dir)
		if errors.Is(err, fs.ErrNotExist) { // That run has not ended, or kept nothing.
			continue
		}
		if err != nil {
			return found, errors.Join(err, found.base.Close())
		}
		switch {
		case other.index.State == Out:
		case dir > s.dir:
			found.later = other.name()
		default:
			found.base, other = other, found.base
		}
		_ = other.Close() // It was only read.
	}
	return found, nil
}

// name is the id of the set's run.
func (s *Set) name() string { return strings.TrimSuffix(filepath.Base(s.dir), filepath.Ext(s.dir)) }

// takeTurn readies the set for a move to goal, among the other runs of its copy. Like
// a stack's, they go in oldest first, and come out newest first.
func (s *Set) takeTurn(others []string, goal State) error {
	if others == nil || s.index.State == goal {
		return nil
	}
	found, err := s.readStack(others)
	if err != nil {
		return err
	}
	defer found.base.Close()
	switch {
	case found.later != "":
		return fault.New(fault.Conflict, "%s, a later run in the same copy, is in the workspace", found.later).
			WithHint("Nothing was written. Undo that run first.")
	case found.base.index.State == Moving:
		return fault.New(fault.Conflict, "%s, an earlier run in the same copy, is only half in the workspace",
			found.base.name()).WithHint("Nothing was written. Apply or undo that run first.")
	case s.index.State == Out:
		return s.buildOn(found.base)
	default:
		return nil
	}
}

// buildOn makes the set's changes start from those of base.
func (s *Set) buildOn(base *Set) error {
	if s.index.Base == base.name() {
		return nil
	}

	// A file that only an earlier base needed is no change of this run's.
	own := slices.DeleteFunc(s.index.Files, func(f File) bool { return f.Before == f.After && f.IsKept() })
	for i := range own {
		own[i].Without, own[i].With, own[i].State = own[i].Before, own[i].After, Out
	}
	all := slices.Clone(own)
	for _, theirs := range base.index.Files {
		if !theirs.IsKept() || theirs.State == Out {
			continue
		}
		inTree, err := s.pack.copyFrom(base.pack, theirs.After)
		if err != nil {
			return err
		}
		if i, found := slices.BinarySearchFunc(own, theirs, byPath); found {
			all[i].Without = inTree
			continue
		}
		first, err := s.pack.copyFrom(base.pack, theirs.Before)
		if err != nil {
			return err
		}
		all = append(all, File{Root: theirs.Root, Name: theirs.Name, Ignored: theirs.Ignored,
			Before: first, After: first, Without: inTree, With: first})
	}
	slices.SortFunc(all, byPath)
	s.index.Files, s.index.Base = all, base.name()
	return nil
}
