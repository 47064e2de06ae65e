package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// Tracker tells what has changed in a working tree since it began.
type Tracker struct {
	shadow shadow
	start  start
	inCopy bool
}

// start is what a tracker noted at its beginning.
type start struct {
	Base snapshot
	// Nested lists the submodules, and in a copy the nested repositories too.
	Nested []string
	// Ignored lists the ignored files, to tell which ones vanish.
	Ignored []string
}

// Track takes a first snapshot, and keeps it in dir. The caller removes dir.
func (r *Repository) Track(ctx context.Context, dir string) (*Tracker, error) {
	s, err := r.newShadow(ctx, dir)
	if err != nil {
		return nil, err
	}
	t := &Tracker{shadow: s}
	var both errgroup.Group
	both.Go(func() (err error) {
		t.start.Ignored, err = s.ignoredFiles(ctx)
		return err
	})
	both.Go(func() error {
		x, err := s.readIndex(ctx)
		if err == nil {
			err = s.freezeRules(ctx, x.files)
		}
		if err == nil {
			err = t.begin(ctx, x)
		}
		return err
	})
	return t, both.Wait()
}

// begin takes the snapshot that later ones are compared with.
func (t *Tracker) begin(ctx context.Context, x index) (err error) {
	for _, flag := range []string{"--no-assume-unchanged", "--no-skip-worktree"} { // git takes only one at a time.
		if err := t.shadow.updateIndex(ctx, x.hidden, flag); err != nil {
			return err
		}
	}
	// One that is written will then show as new.
	if err := t.shadow.updateIndex(ctx, x.absent, "--force-remove"); err != nil {
		return err
	}
	t.start.Nested = x.submodules
	t.start.Base, err = t.snapshot(ctx)
	return err
}

func (t *Tracker) snapshot(ctx context.Context) (snapshot, error) {
	return t.shadow.snapshot(ctx,
		scope{ignoring: t.shadow.frozenRules(), nested: t.start.Nested, stamped: t.start.Base.Stamps})
}

// Changes is what happened in a working tree. Names are relative to its root.
type Changes struct {
	// Patched names the changed files that the patch holds.
	Patched []string
	// LeftOut names the changed files that it cannot hold.
	LeftOut  []string
	Warnings []string

	tree string
}

// Changes compares the working tree with the first snapshot. It writes a patch to
// the file patch, if that is named and would not be empty. written names the files
// that the agent's tools wrote, which is the only way to learn of an ignored one.
func (t *Tracker) Changes(ctx context.Context, patch string, written []string) (Changes, error) {
	s, base := t.shadow, t.start.Base
	end, err := t.snapshot(ctx)
	if err != nil {
		return Changes{}, err
	}
	c := Changes{tree: end.Tree}
	if end.Tree != base.Tree {
		var both errgroup.Group
		both.Go(func() error { return s.writePatch(ctx, patch, base.Tree, end.Tree) })
		both.Go(func() error {
			statuses, err := s.list(ctx, nil, "diff-tree", "-r", "-z", "--name-status", base.Tree, end.Tree)
			var modified []string
			for pair := range slices.Chunk(statuses, 2) {
				c.Patched = append(c.Patched, pair[1])
				if pair[0] == "M" {
					modified = append(modified, pair[1])
				}
			}
			c.Warnings = s.conversionWarnings(ctx, modified)
			return err
		})
		if err := both.Wait(); err != nil {
			return Changes{}, err
		}
	}

	for name, before := range base.Stamps {
		if s.stamp(name) != before {
			c.LeftOut = append(c.LeftOut, name)
		}
	}
	for name := range end.Stamps {
		if _, known := base.Stamps[name]; !known {
			c.LeftOut = append(c.LeftOut, name)
		}
	}
	if t.inCopy && slices.ContainsFunc(c.Patched, func(name string) bool { return path.Base(name) == ".gitignore" }) {
		// A copy begins with no ignored files, so those that the new rules show are the agent's work.
		shown, _, err := s.untracked(ctx, "--exclude-standard")
		if err != nil {
			return Changes{}, err
		}
		written = append(shown, written...)
	}
	ignored, err := t.ignoredAmong(ctx, written, end)
	c.LeftOut = slices.Compact(slices.Sorted(slices.Values(append(c.LeftOut, ignored...))))
	if len(c.LeftOut) > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the patch leaves out files that are ignored, "+
			"filtered (as by LFS), over %d MiB or in another repository: %s",
			maxFileBytes>>20, text.List(c.LeftOut)))
	}
	if vanished := slices.DeleteFunc(slices.Clone(t.start.Ignored),
		func(name string) bool { return paths.Exists(s.path(name)) }); len(vanished) > 0 {
		c.Warnings = append(c.Warnings, "the patch cannot bring back ignored files that are gone: "+text.List(vanished))
		for _, name := range vanished {
			c.LeftOut = append(c.LeftOut, strings.TrimSuffix(name, "/"))
		}
	}
	return c, err
}

// ignoredAmong picks the names that exist but that the snapshot does not know.
func (t *Tracker) ignoredAmong(ctx context.Context, names []string, end snapshot) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	indexed, err := t.shadow.list(ctx, nil, "ls-files", "-z")
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, inIndex := slices.BinarySearch(indexed, name)
		_, stamped := end.Stamps[name]
		return inIndex || stamped || !paths.Exists(t.shadow.path(name))
	}), err
}

// writePatch writes the whole file or none of it: half a patch could still apply.
func (s shadow) writePatch(ctx context.Context, patch, from, to string) error {
	if patch == "" {
		return nil
	}
	file, err := os.OpenFile(filepath.Join(s.gitDir, "patch"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(s.stream(ctx, nil, file, "diff-tree", "-r", "--patch", "--binary", from, to),
		file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), patch)
}
