package changes

import (
	"context"
	"errors"
	"path"
	"slices"
)

// A step is what a move does with one file.
type step struct {
	file *File
	tree *tree
	// from and to are the file's sides, in the direction of the move.
	from, to Content
	found    found
	// result is what the path is to hold.
	result  Content
	outcome outcome
}

type outcome int

const (
	// moves says that the path gets the step's result, or has it already.
	moves outcome = iota
	// conflicts says that a later edit stands in the way.
	conflicts
	// stays is for a folder that someone has since removed, replaced or filled.
	stays
)

// writes reports whether the step changes the tree.
func (s *step) writes() bool { return s.outcome == moves && !s.result.Equal(s.found.content) }

// removes reports whether what is there must first go, since a rename cannot replace it.
func (s *step) removes() bool {
	now, next := s.found.content.Kind, s.result.Kind
	return s.writes() && now != Absent && (next == Absent || (now == Dir) != (next == Dir))
}

// plan decides each step's outcome and result. It changes nothing in a tree. The steps are of one tree, and sorted.
func (s *Set) plan(ctx context.Context, steps []*step) error {
	// A file that this run has as the last one left it is none of its business, whatever has become of it.
	steps = slices.DeleteFunc(slices.Clone(steps), func(st *step) bool { return st.from.Equal(st.to) })
	byName := map[string]*step{}
	for _, st := range steps {
		byName[st.file.Name] = st
		var err error
		if st.found, err = st.tree.find(st.file.Name); err == nil {
			err = s.decide(ctx, st)
		}
		if err := errors.Join(ctx.Err(), err); err != nil {
			return err
		}
	}
	// A folder can go only with all that it holds, so the deepest is settled first.
	for _, st := range slices.Backward(steps) {
		if !st.removes() || st.found.content.Kind != Dir {
			continue
		}
		listing, err := st.tree.list(st.file.Name)
		if err != nil {
			return err
		}
		for name := range listing {
			if inner := byName[path.Join(st.file.Name, name)]; inner == nil || !inner.removes() ||
				inner.result.Kind != Absent {
				st.giveUp()
			}
		}
	}
	for _, st := range steps {
		if !isWithinReach(st, byName) {
			st.giveUp()
		}
	}
	return nil
}

// isWithinReach is false for a step whose path lies behind a link or a file, or is about to.
func isWithinReach(st *step, byName map[string]*step) bool {
	if above := byName[st.found.obstacle]; st.found.obstacle != "" && (above == nil || above.outcome != moves) {
		return false
	}
	for dir := path.Dir(st.file.Name); dir != "." && st.result.Kind != Absent; dir = path.Dir(dir) {
		if above := byName[dir]; above != nil && above.outcome == moves && above.result.HasBytes() {
			return false
		}
	}
	return true
}

// giveUp marks a step that cannot be taken. That matters unless it would only have tidied a folder.
func (s *step) giveUp() {
	s.outcome = conflicts
	if s.from.Kind == Dir && s.to.isDirOrAbsent() {
		s.outcome = stays
	}
}

// decide merges a step's change with what the tree has now.
func (s *Set) decide(ctx context.Context, st *step) (err error) {
	from, to, now := st.from, st.to, st.found.content
	// Between a file and a folder there is a moment with neither, in which an earlier move may have died.
	wasBetween := st.file.State == Moving && now.Kind == Absent && (from.Kind == Dir) != (to.Kind == Dir)
	switch {
	case now.sameBytes(to) || now.sameBytes(from) || wasBetween:
		st.result = to
	case from.Kind == Regular && to.Kind == Regular && now.Kind == Regular && st.fitsMerge():
		var merged bool
		if st.result, merged, err = s.merge(ctx, st); !merged {
			st.giveUp()
		}
	default:
		st.giveUp()
	}
	switch {
	case now.Kind != to.Kind:
	case st.file.State == Moving && to.Kind == Dir: // The move that died may have made it, and set no permissions yet.
	case from.Kind == to.Kind: // Only the bits that the run changed are its to set.
		changed := from.Perm ^ to.Perm
		st.result.Perm = now.Perm&^changed | to.Perm&changed
	default:
		st.result.Perm = now.Perm
	}
	return err
}
