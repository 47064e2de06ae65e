package workspace

import (
	"context"
	"errors"
	"path"
	"slices"

	"agy-bridge/internal/changes"
)

// change is a path that differs from a snapshot. Its bytes are in that snapshot's pack.
type change struct {
	changes.File
	// was and is are the path's entries, then and now.
	was, is entry
	// private says that the file is ignored, or holds what an ignored one did.
	private bool
}

// comparison is a working tree now, set against a snapshot.
type comparison struct {
	now     entries
	changes []change
	// shortfall, if it is not nil, is why some bytes were not kept that should have been.
	shortfall error
}

// compare finds what has changed since the snapshot, and keeps the bytes of both sides. A new file
// that git ignores is no change, unless it was moved there, or is among written.
func (s *snapshot) compare(ctx context.Context, written []string) (comparison, error) {
	scan := &scanner{shadow: s.shadow, rules: s.shadow.frozenRules(), skipped: s.Skipped, earlier: s.Entries}
	now, err := scan.scan(ctx)
	if err != nil {
		return comparison{}, err
	}
	for name := range s.Entries { // A folder may have grown too large to list.
		scan.lookUp(name)
	}
	for _, name := range written {
		scan.lookUp(name)
	}

	suspects := s.suspects(now)
	renamed := s.findRenames(suspects)
	s.dropNewIgnored(suspects, slices.Concat(written, renamed.targets()))
	names := suspects.names()
	// If the disk fills up now, that must cost only the files that do not fit.
	c := comparison{now: now, shortfall: errors.Join(s.fetch(ctx, s.shadow, names), s.keep(ctx, suspects))}
	for _, name := range names {
		found, differs, err := s.describe(name, suspects[name])
		if err != nil {
			return comparison{}, err
		}
		if differs {
			c.changes = append(c.changes, found)
		}
	}
	spareUnkept(c.changes, renamed)
	if err := errors.Join(s.markPrivate(c.changes, renamed), ctx.Err()); err != nil {
		return comparison{}, err
	}
	c.changes = append(c.changes, s.lostHistories(now)...)
	return c, nil
}

// lostHistories has a change for the .git of each nested repository that is gone. None was kept.
func (s *snapshot) lostHistories(now entries) (lost []change) {
	for name, was := range s.Entries {
		if was.Repository && !now[name].Repository && !now[name].Unlisted {
			file := changes.File{Root: s.Root, Name: name + "/.git", Before: changes.Content{Kind: changes.Unknown}}
			lost = append(lost, change{File: file})
		}
	}
	return lost
}

// suspects returns the entries now of the paths whose stamps leave room for a change.
func (s *snapshot) suspects(now entries) entries {
	suspects := entries{}
	for name, was := range s.Entries {
		is := now[name]
		switch {
		case was.Stamp.Mode.IsDir() && is.Stamp.Mode == was.Stamp.Mode:
		case is.Stamp == was.Stamp && (was.Stamp.isOlderThan(s.Time) || !was.Kept):
		default:
			is.Tracked, is.Ignored, is.Nested = was.Tracked, was.Ignored, was.Nested
			suspects[name] = is
		}
	}
	for name, is := range now {
		if _, existed := s.Entries[name]; !existed {
			suspects[name] = is
		}
	}
	return suspects
}

// dropNewIgnored removes the new paths that git ignores, except the wanted ones and the folders above them.
func (s *snapshot) dropNewIgnored(suspects entries, wanted []string) {
	stays := withFolders(wanted)
	for name, is := range suspects {
		if _, existed := s.Entries[name]; is.Ignored && !existed && !stays[name] {
			delete(suspects, name)
		}
	}
}

// withFolders returns the set of names, and of the folders above them.
func withFolders(names []string) map[string]bool {
	set := map[string]bool{}
	for _, name := range names {
		for ; name != "." && !set[name]; name = path.Dir(name) {
			set[name] = true
		}
	}
	return set
}

// describe returns the change of a suspect, and whether there is one.
func (s *snapshot) describe(name string, is entry) (c change, differs bool, err error) {
	c = change{was: s.Entries[name], is: is}
	c.Root, c.Name, c.Ignored = s.Root, name, is.Ignored
	if c.Before, err = s.content(c.was); err != nil {
		return c, false, err
	}
	if c.After, err = s.content(is); err != nil {
		return c, false, err
	}
	switch mayHaveExisted := !c.was.Stamp.exists() && is.Ignored && s.isUnlisted(path.Dir(name)); {
	case mayHaveExisted && c.After.Kind == changes.Dir:
		return c, false, nil
	case mayHaveExisted, c.was.Unlisted && c.After.Kind != changes.Dir:
		c.Before = changes.Content{Kind: changes.Unknown}
	case is.Unlisted && !is.Ignored && c.Before.Kind != changes.Dir: // It cannot be read.
		c.After = changes.Content{Kind: changes.Unknown}
	}
	return c, !c.Before.Equal(c.After), nil
}

// isUnlisted reports whether the snapshot may lack files that dir held.
func (s *snapshot) isUnlisted(dir string) bool {
	for ; dir != "."; dir = path.Dir(dir) {
		if e, listed := s.Entries[dir]; listed {
			return e.Unlisted
		}
		if isCacheDir(s.shadow.path(dir)) {
			return true
		}
	}
	return false
}
