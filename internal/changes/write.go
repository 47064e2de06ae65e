package changes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"agy-bridge/internal/fault"
)

// write carries out a plan, and returns the files that it changed.
//
// All that can fail for want of space or permission is done first, under temporary names. Each
// file is then replaced in one rename. The index says beforehand what is about to happen, so if
// this process dies, the next move in either direction knows every state that a file can be in.
func (s *Set) write(ctx context.Context, steps []*step, goal State) (changed []string, _ error) {
	steps = slices.DeleteFunc(slices.Clone(steps), func(st *step) bool { return st.outcome != moves })
	if len(steps) == 0 && s.index.State == goal {
		return nil, nil
	}
	writing := slices.DeleteFunc(slices.Clone(steps), func(st *step) bool { return !st.writes() })
	staged := stagingNames(writing)
	unmoved := s.index
	unmoved.Files = slices.Clone(s.index.Files)
	s.index.State = Moving
	for _, st := range writing {
		st.noteSides(goal)
		st.file.State = Moving
		s.index.Staged = append(s.index.Staged, filepath.Join(st.file.Root, staged[st]))
	}
	err := s.save()
	if err == nil {
		err = s.stageAll(ctx, writing, staged)
	}
	if err != nil {
		s.removeStaged()
		s.index = unmoved
		_ = s.save() // Files that stay Moving are looked at again by the next move, to no harm.
		return nil, err
	}

	changed, err = commit(writing, staged)
	if err != nil {
		s.removeStaged()
		return changed, fault.New(fault.AgyFailed, "only some of the files were written: %v", err).
			WithHint("Correct what the message names. Then repeat this to finish, or do the opposite to go back.")
	}
	s.index.State, s.index.Staged = goal, nil
	for _, st := range steps {
		st.file.State = goal
	}
	_ = s.save() // The work is done, and the next move finds that out if this fails.
	return changed, nil
}

// stagingNames gives each step a temporary name, as near to its file as can be, and so on the same disk.
func stagingNames(steps []*step) map[*step]string {
	prefix := ".agy-bridge-" + rand.Text()[:8] + "-"
	names := make(map[*step]string, len(steps))
	for i, st := range steps {
		names[st] = path.Join(st.found.folder, prefix+strconv.Itoa(i))
	}
	return names
}

// noteSides makes the file's sides what the tree has now and what it is about to have.
func (st *step) noteSides(goal State) {
	now := st.found.content
	switch {
	case now.sameBytes(st.from):
		now.Span = st.from.Span
	case now.sameBytes(st.to) || now.Kind == Absent: // The change is half made, so the side that it began at stands.
		now = st.from
	}
	st.file.Without, st.file.With = now, st.result
	if goal == Out {
		st.file.Without, st.file.With = st.result, now
	}
}

// stageAll writes each result under its temporary name, and then makes sure that the plan still holds.
func (s *Set) stageAll(ctx context.Context, steps []*step, staged map[*step]string) error {
	for _, st := range steps {
		if err := errors.Join(ctx.Err(), s.stage(st, staged[st])); err != nil {
			return notWritten(ctx, fmt.Errorf("cannot write %q: %w", st.file.Path(), err))
		}
	}
	for _, st := range steps {
		if st.checkUnchanged() != nil {
			return conflict(st.file.Path())
		}
	}
	return nil
}

// checkUnchanged fails if the file or link that the plan found has been saved again since.
func (st *step) checkUnchanged() error {
	if st.found.content.HasBytes() && !st.tree.stillHas(st.file.Name, st.found) {
		return fmt.Errorf("%q was changed just now", st.file.Path())
	}
	return nil
}

func (s *Set) stage(st *step, name string) error {
	if st.result.Kind == Link {
		target, err := io.ReadAll(s.pack.Read(st.result.Span))
		if err != nil {
			return err
		}
		return st.tree.Symlink(string(target), name)
	}
	file, err := st.tree.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if st.result.Kind != Regular { // There is nothing to stage, but we now know that the folder can be written.
		return errors.Join(file.Close(), st.tree.Remove(name))
	}
	sum, err := Sum(io.TeeReader(s.pack.Read(st.result.Span), file))
	if err == nil && sum != st.result.Sum {
		err = errors.New("the kept bytes are damaged")
	}
	if st.found.info != nil {
		copyOwner(file, st.found.info)
	}
	return errors.Join(err, file.Chmod(st.result.Perm), file.Close())
}

// removeStaged removes the temporary files of a move that did not finish. The pack has their bytes.
func (s *Set) removeStaged() {
	for _, path := range s.index.Staged {
		_ = os.Remove(path) // Most were never made, or have been renamed.
	}
	s.index.Staged = nil
}

// commit changes the trees. It cannot be cancelled, since it is brief and best not left half done.
func commit(steps []*step, staged map[*step]string) (changed []string, _ error) {
	done := map[*step]bool{}
	list := func() (paths []string) {
		for _, st := range steps {
			if done[st] && (st.found.content.HasBytes() || st.result.HasBytes()) {
				paths = append(paths, st.file.Path())
			}
		}
		return paths
	}
	for _, st := range slices.Backward(steps) {
		if st.removes() {
			if err := st.remove(); err != nil {
				return list(), err
			}
			done[st] = true
		}
	}
	for _, st := range steps {
		if err := st.put(staged[st]); err != nil {
			return list(), err
		}
		done[st] = true
	}
	// A folder gets its permissions last, since they may forbid writing in it.
	for _, st := range slices.Backward(steps) {
		if st.result.Kind == Dir {
			if err := st.tree.Chmod(st.file.Name, st.result.Perm); err != nil {
				return list(), err
			}
		}
	}
	return list(), nil
}

func (st *step) remove() error {
	if err := st.checkUnchanged(); err != nil {
		return err
	}
	return st.tree.Remove(st.file.Name)
}

// put gives a path its result, once whatever had to go has gone.
func (st *step) put(staged string) error {
	name := st.file.Name
	if st.result.Kind == Absent {
		return nil
	}
	if st.found.content.Kind == Absent {
		if err := st.tree.MkdirAll(path.Dir(name), 0o777); err != nil {
			return err
		}
		// The plan cannot see a file that has come since, or whose name differs only in case.
		if _, err := st.tree.Lstat(name); err == nil {
			return &fs.PathError{Op: "create", Path: st.file.Path(), Err: fs.ErrExist}
		}
	}
	if st.result.Kind == Dir {
		return st.tree.MkdirAll(name, 0o700)
	}
	if err := st.checkUnchanged(); err != nil {
		return err
	}
	return st.tree.Rename(staged, name)
}
