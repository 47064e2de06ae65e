package changes

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// Report is what a move did.
type Report struct {
	// Changed lists the paths of the files and links that were written or removed.
	Changed  []string
	Warnings []string
}

// Apply puts in the changes that are out. If the run was in a private copy, others are the
// folders of the sets of that copy's other runs. The report is valid even with an error.
func (s *Set) Apply(ctx context.Context, others []string) (Report, error) {
	return s.move(ctx, others, In, true)
}

// Undo is the opposite of Apply. It leaves the changes that may be someone else's, unless all is set.
func (s *Set) Undo(ctx context.Context, others []string, all bool) (Report, error) {
	return s.move(ctx, others, Out, all)
}

// move brings the files to the state goal, or on a conflict writes nothing.
func (s *Set) move(ctx context.Context, others []string, goal State, withForeign bool) (Report, error) {
	if err := s.load(); err != nil {
		return Report{}, err
	}
	if err := s.takeTurn(others, goal); err != nil {
		return Report{}, err
	}
	s.removeStaged()
	var steps []*step
	var foreign []string
	var unkept []*File
	for _, root := range s.Roots() {
		t, err := openTree(root)
		if err != nil {
			return Report{}, fault.New(fault.Conflict, "%v", err).WithHint("Nothing was written. Put it back first.")
		}
		defer t.Close()
		first := len(steps)
		for i := range s.index.Files {
			switch f := &s.index.Files[i]; {
			case f.Root != root || f.State == goal:
			case f.Foreign && !withForeign:
				if !f.IsDir() {
					foreign = append(foreign, f.Path())
				}
			case !f.IsKept():
				unkept = append(unkept, f)
			default:
				steps = append(steps, newStep(f, t, goal))
			}
		}
		if err := s.plan(ctx, steps[first:]); err != nil {
			return Report{}, notWritten(ctx, err)
		}
	}

	unmerged, err := refuseConflicts(steps)
	if err != nil {
		return Report{}, err
	}
	var r Report
	if r.Changed, err = s.write(ctx, steps, goal); err != nil {
		return r, err
	}
	if foreign != nil {
		r.Warnings = append(r.Warnings, "left alone, since the changes may be someone else's "+
			"(`agy-bridge undo --all` takes them too): "+text.List(foreign))
	}
	if goal == Out && slices.ContainsFunc(unkept, (*File).isLost) && slices.ContainsFunc(steps, (*step).deletesFile) {
		r.Warnings = append(r.Warnings, "the run deleted files that were not kept; if the new files that this undo "+
			"removed held their content, an apply brings those back, until the run's record expires")
	}
	r.Warnings = append(r.Warnings, s.leaveAlone(unkept, goal, "their bytes were not kept")...)
	r.Warnings = append(r.Warnings, s.leaveAlone(unmerged, goal, "git ignores them, and they have changed again")...)
	return r, nil
}

func (f *File) isLost() bool { return f.Before.Kind == Unknown && f.After.Kind == Absent }

func (s *step) deletesFile() bool { return s.removes() && s.found.content.Kind == Regular }

func newStep(f *File, t *tree, goal State) *step {
	if goal == In {
		return &step{file: f, tree: t, from: f.Without, to: f.With}
	}
	return &step{file: f, tree: t, from: f.With, to: f.Without}
}

// refuseConflicts fails if a step conflicts. It lets ignored files off, and returns them: a log
// that keeps growing would otherwise rule out every undo.
func refuseConflicts(steps []*step) (unmerged []*File, _ error) {
	var paths []string
	for _, st := range steps {
		switch {
		case st.outcome != conflicts:
		case st.file.Ignored:
			unmerged = append(unmerged, st.file)
		default:
			paths = append(paths, st.file.Path())
		}
	}
	if paths != nil {
		return nil, conflict(paths...)
	}
	return unmerged, nil
}

func conflict(paths ...string) error {
	for i, path := range paths {
		paths[i] = strconv.Quote(path)
	}
	return fault.New(fault.Conflict, "other changes stand in the way in %d file(s): %s",
		len(paths), strings.Join(paths, ", "))
}

// notWritten is the error of a move that failed before it changed anything.
func notWritten(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fault.From(err).WithHint("Nothing was written. Correct what the message names, and try again.")
}

// leaveAlone warns of files that a move has not touched. Where it has the bytes that they
// would have got, it saves those as ordinary files.
func (s *Set) leaveAlone(files []*File, goal State, why string) (warnings []string) {
	side, folder := "old", filepath.Join(s.dir, "old")
	if goal == In {
		side, folder = "new", filepath.Join(s.dir, "new")
	}
	var left, saved []string
	for _, f := range files {
		left = append(left, f.Path())
		wanted := newStep(f, nil, goal).to
		if !wanted.HasBytes() {
			continue
		}
		path := filepath.Join(folder, strings.TrimPrefix(f.Path(), filepath.VolumeName(f.Root)))
		if err := paths.WriteFile(path, s.pack.Read(wanted.Span)); err != nil {
			return append(warnings, fmt.Sprintf("%s is left alone, and its %s bytes could not be saved: %v",
				f.Path(), side, err))
		}
		saved = append(saved, path)
	}
	if left == nil {
		return nil
	}
	warning := fmt.Sprintf("left alone, since %s: %s", why, text.List(left))
	if saved != nil {
		warning += fmt.Sprintf("; the %s bytes are in %s", side, text.List(saved))
	}
	return append(warnings, warning)
}
