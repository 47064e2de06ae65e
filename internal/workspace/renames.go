package workspace

import (
	"crypto/sha256"
	"maps"
	"path"
	"slices"
	"strings"

	"agy-bridge/internal/changes"
)

// A file that was renamed looks like one deletion and one new file. That matters twice. If the
// first was not kept, an undo of the second would delete the only copy. And if git ignored the
// first, the second must stay out of the patch.

// renames maps each new name of a file to the name that it had. That is "" if the snapshot lacks it.
type renames map[string]string

func (r renames) targets() []string { return slices.Collect(maps.Keys(r)) }

// findRenames picks the suspects that are older files under a new name.
func (s *snapshot) findRenames(suspects entries) renames {
	byInode := map[uint64]string{}
	for name := range suspects {
		if was := s.Entries[name]; was.Stamp.Inode != 0 {
			byInode[was.Stamp.Inode] = name
		}
	}
	hasUnlisted := false
	for _, was := range s.Entries {
		hasUnlisted = hasUnlisted || was.Unlisted
	}

	found := renames{}
	for name, is := range suspects {
		source, isKnown := byInode[is.Stamp.Inode]
		// Every file that a copy began with is known, and a new file that git ignores is left alone anyway.
		if !is.Stamp.hasBytes() || source == name || !isKnown && (s.isOfCopy() || is.Ignored) {
			continue
		}
		// A system soon gives a deleted file's number to a new one, so the number alone proves nothing.
		born, knowsBirth := birthTime(s.shadow.path(name))
		switch {
		case knowsBirth && born.Before(s.Made), isKnown && is.Stamp.Modified == s.Entries[source].Stamp.Modified:
			found[name] = source
		case !knowsBirth && hasUnlisted && is.Stamp.isOlderThan(s.Time) && !s.Entries[name].Stamp.exists():
			found[name] = ""
		}
	}
	return found
}

// spareUnkept has the files that may hold what an unkept one did count as unkept too. Besides
// being renamed, a file can be copied or packed, and then deleted.
func spareUnkept(all []change, renamed renames) {
	unkept := map[string]bool{"": true}
	goneSizes, goneNames, goneFolder := map[int64]bool{}, map[string]bool{}, false
	for _, c := range all {
		if c.Before.Kind != changes.Unknown {
			continue
		}
		unkept[c.Name] = true
		if c.After.Kind == changes.Absent {
			goneNames[path.Base(c.Name)] = true
			goneSizes[c.was.Stamp.Size] = goneSizes[c.was.Stamp.Size] || c.was.Stamp.hasBytes()
			goneFolder = goneFolder || c.was.Unlisted
		}
	}
	largeFolders := map[string]bool{}
	if goneFolder {
		largeFolders = largeNewFolders(all)
	}
	for i := range all {
		c := &all[i]
		source, wasRenamed := renamed[c.Name]
		isCopy := c.is.Stamp.Size > 0 && goneSizes[c.is.Stamp.Size] || largeFolders[path.Dir(c.Name)]
		isArchive := c.Before.Kind == changes.Absent && goneNames[unpackedName(c.Name)]
		if c.After.HasBytes() && (wasRenamed && unkept[source] || isCopy || isArchive) {
			c.After = changes.Content{Kind: changes.Unknown}
		}
	}
}

// unpackedName returns a file's own name, less the endings of an archive.
func unpackedName(name string) string {
	name = path.Base(name)
	for _, ending := range []string{".gz", ".bz2", ".xz", ".zst", ".zip", ".7z", ".tgz", ".tar"} {
		name = strings.TrimSuffix(name, ending)
	}
	return name
}

// largeNewFolders returns the new folders that are too large to have been listed, and those inside them.
func largeNewFolders(all []change) map[string]bool {
	top, count := map[string]string{}, map[string]int{}
	for _, c := range all {
		outer, isInNew := top[path.Dir(c.Name)]
		if isInNew {
			count[outer]++
		} else {
			outer = c.Name
		}
		if c.Before.Kind == changes.Absent && c.After.Kind == changes.Dir {
			top[c.Name] = outer
		}
	}
	large := map[string]bool{}
	for dir, outer := range top {
		large[dir] = count[outer] > maxIgnoredInFolder
	}
	return large
}

// markPrivate marks the files that hold what an ignored one did.
func (s *snapshot) markPrivate(all []change, renamed renames) error {
	sizes := map[int64]bool{}
	goneNames := map[string]bool{}
	for _, c := range all {
		sizes[c.After.Span.Size] = c.After.Span.Size > 0
		// A rule that picks a file out by its name says more than one for a whole folder, such as a build's.
		if c.Ignored && c.After.Kind == changes.Absent && !s.Entries[path.Dir(c.Name)].Ignored {
			goneNames[path.Base(c.Name)] = true
		}
	}
	sums := map[[sha256.Size]byte]bool{}
	for _, e := range s.Entries {
		if e.Ignored && e.Kept && sizes[e.Span.Size] {
			content, err := s.content(e)
			if err != nil {
				return err
			}
			sums[content.Sum] = true
		}
	}
	for i := range all {
		c := &all[i]
		isNew := c.Before.Kind == changes.Absent
		c.private = c.Ignored || s.Private[c.Name] || s.Entries[renamed[c.Name]].Ignored ||
			isNew && (sums[c.After.Sum] || goneNames[path.Base(c.Name)])
	}
	return nil
}
