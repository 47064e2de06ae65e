package changes

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
)

// Each run in a private copy has all the work since that copy was made. If another run of the
// copy is in the workspace already, an apply must bring only the difference, and an undo
// then return to that run.

// latestIn returns the set that went in last, among those in dirs that are in. If there is none, it
// returns an empty one. The caller must Close it.
func latestIn(dirs []string) (*Set, error) {
	latest := &Set{}
	for _, dir := range dirs {
		other, err := Open(dir)
		if errors.Is(err, fs.ErrNotExist) { // That run has not ended, or kept nothing.
			continue
		}
		if err != nil {
			return nil, errors.Join(err, latest.Close())
		}
		if other.IsIn() && other.index.Applied.After(latest.index.Applied) {
			latest, other = other, latest
		}
		_ = other.Close() // It was only read.
	}
	return latest, nil
}

// buildOn makes the set's changes start from those of base.
func (s *Set) buildOn(base *Set) error {
	if s.index.Base == filepath.Base(base.dir) {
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
	s.index.Files, s.index.Base = all, filepath.Base(base.dir)
	return nil
}
