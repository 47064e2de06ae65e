package workspace

import (
	"context"
	"maps"
	"path"
	"slices"

	"agy-bridge/internal/changes"
)

// A file that was moved looks like one deletion and one new file. That matters twice. If the
// first was not kept, an undo of the second would delete the only copy. And if git ignored the
// first, the second must stay out of the patch.

// moves maps each path that a file was moved to, to the path that it had. That is "" if the snapshot lacks it.
type moves map[string]string

func (m moves) targets() []string { return slices.Collect(maps.Keys(m)) }

// findMoves picks the suspects that are older files under a new name.
func (s *snapshot) findMoves(suspects entries) moves {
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

	found := moves{}
	for name, is := range suspects {
		source, isKnown := byInode[is.Stamp.Inode]
		if !is.Stamp.hasBytes() || source == name || is.Ignored && !isKnown {
			continue
		}
		// A system soon gives a deleted file's number to a new one, so the number alone proves nothing.
		born, knowsBirth := birthTime(s.shadow.path(name))
		switch {
		case knowsBirth && born.Before(s.Time), isKnown && is.Stamp.Modified == s.Entries[source].Stamp.Modified:
			found[name] = source
		case !knowsBirth && hasUnlisted && is.Stamp.isOlderThan(s.Time) && !s.Entries[name].Stamp.exists():
			found[name] = ""
		}
	}
	return found
}

// followMoves has each change inherit what must be known of the file that it came from.
func (s *snapshot) followMoves(ctx context.Context, all []change, moved moves) {
	// A file can also move by being copied and deleted, or be rewritten once it has moved.
	unkept, unkeptSizes := map[string]bool{"": true}, map[int64]bool{}
	privateSums, privateNames := map[[32]byte]bool{}, map[string]bool{}
	for _, c := range all {
		if c.Before.Kind == changes.Unknown {
			unkept[c.Name] = true
		}
		if c.was.Stamp.Size == 0 || !c.was.Stamp.hasBytes() {
			continue
		}
		if c.Before.Kind == changes.Unknown && c.After.Kind == changes.Absent {
			unkeptSizes[c.was.Stamp.Size] = true
		}
		if c.Ignored && c.Before.HasBytes() {
			privateSums[c.Before.Sum] = true
		}
		if c.Ignored && c.After.Kind == changes.Absent {
			privateNames[path.Base(c.Name)] = true
		}
	}

	namesakes := map[string]*change{}
	for i := range all {
		c := &all[i]
		if !c.After.HasBytes() {
			continue
		}
		source, wasMoved := moved[c.Name]
		if wasMoved && unkept[source] || unkeptSizes[c.is.Stamp.Size] {
			c.After = changes.Content{Kind: changes.Unknown}
		}
		c.private = c.private || wasMoved && s.Entries[source].Ignored || privateSums[c.After.Sum]
		if c.Before.Kind == changes.Absent && privateNames[path.Base(c.Name)] {
			namesakes[c.Name] = c
		}
	}
	if len(namesakes) > 0 { // Such a file's rule has moved with it.
		for _, name := range s.shadow.ignoredNow(ctx, slices.Collect(maps.Keys(namesakes))) {
			namesakes[name].private = true
		}
	}
}
