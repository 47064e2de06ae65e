package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"agy-bridge/internal/text"
)

// Tracker tells what has changed in a working tree since it began.
type Tracker struct {
	shadow shadow
	start  start
}

// start is what a tracker noted at its beginning.
type start struct {
	Base       snapshot
	Submodules []string
	// Ignored lists the ignored files, and the folders that hold nothing else.
	Ignored []string
}

// Track takes a first snapshot, and keeps it in dir. The caller removes dir.
func (r *Repository) Track(ctx context.Context, dir string) (*Tracker, error) {
	settings, err := r.readSettings(ctx)
	if err != nil {
		return nil, err
	}
	s, err := r.newShadow(dir, settings)
	if err != nil {
		return nil, err
	}
	t := &Tracker{shadow: s}
	var both errgroup.Group
	both.Go(func() (err error) {
		t.start.Ignored, err = s.list(ctx, nil, "ls-files", "-z", "--others", "--ignored", "--directory", "--exclude-standard")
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
	t.start.Submodules = x.submodules
	t.start.Base, err = t.snapshot(ctx)
	return err
}

func (t *Tracker) snapshot(ctx context.Context) (snapshot, error) {
	return t.shadow.snapshot(ctx, scope{ignoring: t.shadow.frozenRules(), forPatch: true, submodules: t.start.Submodules, stamped: t.start.Base.Stamps})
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
		both.Go(func() (err error) {
			if c.Patched, err = s.list(ctx, nil, "diff-tree", "-r", "-z", "--name-only", base.Tree, end.Tree); err == nil {
				c.Warnings = s.lineEndingWarnings(ctx, c.Patched)
			}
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
	ignored, err := t.ignoredAmong(ctx, written, end)
	c.LeftOut = slices.Compact(slices.Sorted(slices.Values(append(c.LeftOut, ignored...))))
	if len(c.LeftOut) > 0 {
		c.Warnings = append(c.Warnings, fmt.Sprintf("the patch leaves out files that are ignored, filtered (as by LFS), over %d MiB or in another repository: %s",
			MaxFileBytes>>20, text.List(c.LeftOut)))
	}
	if vanished := slices.DeleteFunc(slices.Clone(t.start.Ignored), func(name string) bool { return Exists(s.path(name)) }); len(vanished) > 0 {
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
		return inIndex || stamped || !Exists(t.shadow.path(name))
	}), err
}

// writePatch writes the whole file or none of it: half a patch could still apply.
func (s shadow) writePatch(ctx context.Context, path, from, to string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(filepath.Join(s.gitDir, "patch"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(s.stream(ctx, nil, file, "diff-tree", "-r", "--patch", "--binary", from, to), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// lineEndingWarnings names the CRLF files that git stores with LF and would write back so.
func (s shadow) lineEndingWarnings(ctx context.Context, names []string) []string {
	const examined = 200 // More would not fit on a command line everywhere.
	crlf := slices.DeleteFunc(slices.Clone(names[:min(len(names), examined)]), func(name string) bool { return !startsWithCRLF(s.path(name)) })
	if len(crlf) == 0 {
		return nil
	}
	entries, _ := s.list(ctx, nil, append([]string{"ls-files", "-z", "--eol", "--"}, crlf...)...) // A failure only costs the warning.
	autocrlf, _ := s.output(ctx, "config", "--type=bool-or-str", "core.autocrlf")
	var converted []string
	for _, entry := range entries {
		if endings, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(endings, "i/lf") && !strings.Contains(endings, "eol=crlf") && autocrlf != "true" {
			converted = append(converted, name)
		}
	}
	if converted == nil {
		return nil
	}
	return []string{"git stores these files with LF, so applying or undoing the patch can replace their CRLF: " + text.List(converted)}
}

func startsWithCRLF(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 4096)
	n, _ := file.Read(head)
	return strings.Contains(string(head[:n]), "\r\n")
}
