package workspace

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"agy-bridge/internal/changes"
	"agy-bridge/internal/paths"
)

// Limits on the bytes that one snapshot keeps. What git has costs nothing.
const (
	maxTrackedBytes   = 256 << 20
	maxUntrackedBytes = 64 << 20
)

// snapshot is a working tree as it was at one time: a stamp of each path, and the bytes of the files that git lacks.
type snapshot struct {
	// shadow looks at the tree that is compared with the snapshot, which is Root or a copy of it.
	shadow shadow
	pack   *changes.Pack
	listing
}

// listing is the part of a snapshot that is saved.
type listing struct {
	Root string
	// Time is just before the first file was looked at, and Made when the last of them had been made. The
	// two differ for a copy.
	Time, Made time.Time
	Entries    entries
	Skipped    []string
	// Private names the files of a copy that an earlier run filled from an ignored one.
	Private map[string]bool
}

func (s *snapshot) isOfCopy() bool { return s.shadow.dir != s.Root }

// The files in a snapshot's folder.
const (
	shadowDir   = "git"
	packFile    = "bytes"
	listingFile = "listing"

	listingVersion = 1
)

// list begins a snapshot in dir, with no bytes yet. It leaves out the folders in skipped, and the caller must close it.
func (r *Repository) list(ctx context.Context, dir string, skipped []string) (_ *snapshot, err error) {
	now := time.Now()
	s := &snapshot{listing: listing{Root: r.Root, Time: now, Made: now}}
	for _, folder := range append(slices.Clip(skipped), r.gitDir, r.commonDir) {
		if name, inside := paths.Relative(r.Root, paths.Resolve(folder)); inside && name != "." {
			s.Skipped = append(s.Skipped, name)
		}
	}
	if s.shadow, err = r.newShadow(ctx, filepath.Join(dir, shadowDir)); err != nil {
		return nil, err
	}
	var x index
	var both errgroup.Group
	both.Go(func() (err error) {
		s.Entries, err = (&scanner{shadow: s.shadow, rules: "--exclude-standard", skipped: s.Skipped}).scan(ctx)
		return err
	})
	both.Go(func() (err error) {
		if x, err = s.shadow.readIndex(ctx); err != nil {
			return err
		}
		return s.shadow.freezeRules(ctx, x.files)
	})
	if err := both.Wait(); err != nil {
		return nil, err
	}
	s.noteIndex("", x)
	for _, name := range x.submodules {
		s.noteSubmodule(ctx, name)
	}
	s.pack, err = changes.OpenPack(filepath.Join(dir, packFile))
	return s, err
}

// noteIndex takes in what git knows of the files in the folder dir.
func (s *snapshot) noteIndex(dir string, x index) {
	for _, file := range x.files {
		name := path.Join(dir, file)
		e := s.Entries[name]
		if !e.Stamp.hasBytes() {
			continue
		}
		e.Tracked, e.Ignored, e.Nested = true, false, dir != ""
		if e.Stamp.isOlderThan(s.Time) { // A newer file may have changed since git looked.
			e.Object = x.unchanged[file]
		}
		s.Entries[name] = e
	}
}

// noteSubmodule leaves a submodule's unchanged files to git too. Its objects must lie outside
// it, where they outlast its removal. If this fails, its files are kept like untracked ones.
func (s *snapshot) noteSubmodule(ctx context.Context, dir string) {
	if !s.Entries[dir].Repository {
		return
	}
	inner, err := Find(ctx, s.shadow.path(dir))
	if err != nil || inner.Root != s.shadow.path(dir) || inner.SharedGitDir() == "" {
		return
	}
	gitDir := filepath.Join(s.shadow.gitDir, "submodule")
	defer os.RemoveAll(gitDir)
	view, err := inner.newShadow(ctx, gitDir)
	if err != nil {
		return
	}
	x, err := view.readIndex(ctx)
	alternates := filepath.Join(s.shadow.gitDir, "objects", "info", "alternates")
	if err != nil || writeFile(alternates, append(readRules(alternates), filepath.ToSlash(inner.Objects)...)) != nil {
		return
	}
	s.noteIndex(dir, x)
	for _, name := range x.submodules {
		s.noteSubmodule(ctx, path.Join(dir, name))
	}
}

// takeSnapshot keeps a snapshot in dir, where openSnapshot finds it if this process dies. The caller must close it.
func (r *Repository) takeSnapshot(ctx context.Context, dir string, skipped []string) (*snapshot, error) {
	s, err := r.list(ctx, dir, skipped)
	if err != nil {
		return nil, err
	}
	if err = s.keep(ctx, s.Entries); err == nil {
		err = changes.Save(filepath.Join(dir, listingFile), listingVersion, s.listing)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// openSnapshot returns the snapshot that takeSnapshot left in dir. The caller must close it.
func openSnapshot(dir string) (_ *snapshot, err error) {
	s := &snapshot{}
	if err := changes.Load(filepath.Join(dir, listingFile), listingVersion, &s.listing); err != nil {
		return nil, err
	}
	s.shadow = openShadow(filepath.Join(dir, shadowDir), s.Root)
	s.pack, err = changes.OpenPack(filepath.Join(dir, packFile))
	return s, err
}

func (s *snapshot) close() { _ = s.pack.Close() } // Each write has been checked.

// keep adds to the pack the files among all that git lacks, as far as the limits allow. It stops
// and fails only if the pack cannot be written: a file that cannot be read is just not kept.
func (s *snapshot) keep(ctx context.Context, all entries) error {
	var names []string
	for name, e := range all {
		if e.Stamp.hasBytes() && e.Object == "" {
			names = append(names, name)
		}
	}
	// The smallest go first, to keep the most. Another repository's go last, since it has most of them itself.
	rank := func(e entry) int64 {
		if e.Nested {
			return e.Stamp.Size + maxUntrackedBytes
		}
		return e.Stamp.Size
	}
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(all[a]), rank(all[b])), cmp.Compare(a, b))
	})

	tracked, untracked, ignored := int64(maxTrackedBytes), int64(maxUntrackedBytes), maxIgnored
	for _, name := range names {
		e, room := all[name], &untracked
		if e.Tracked {
			room = &tracked
		}
		if e.Stamp.Size > *room || e.Ignored && ignored == 0 {
			continue
		}
		source, err := s.shadow.open(name, e.Stamp, s.Root)
		if err != nil {
			continue
		}
		e.Span, err = s.pack.Add(io.LimitReader(source, *room)) // A log may be growing.
		if err := errors.Join(ctx.Err(), err, source.Close()); err != nil {
			return err
		}
		e.Kept = e.Span.Size < *room || e.Span.Size == e.Stamp.Size
		all[name], *room = e, *room-e.Span.Size
		if e.Ignored {
			ignored--
		}
	}
	return nil
}

// open returns the bytes of a file, or the target of a link. A link into a copy reads as
// one into the workspace at root.
func (s shadow) open(name string, found stamp, root string) (io.ReadCloser, error) {
	if found.Mode.Type() != fs.ModeSymlink {
		return openRegular(s.path(name))
	}
	target, err := os.Readlink(s.path(name))
	return io.NopCloser(strings.NewReader(relocate(target, s.dir, root))), err
}

// openRegular opens a file that was regular a moment ago. It does not hang if a pipe has taken its place.
func openRegular(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(errors.New("not a regular file"), file.Close())
	}
	return file, nil
}

// relocate returns a link's target with the folder from, if it starts with that, changed to the folder to.
func relocate(target, from, to string) string {
	if rest, found := strings.CutPrefix(target, from); found && (rest == "" || os.IsPathSeparator(rest[0])) {
		return to + rest
	}
	return target
}

// content describes an entry whose bytes, if they were kept, are in the snapshot's pack.
func (s *snapshot) content(e entry) (c changes.Content, err error) {
	if !e.Stamp.exists() {
		return c, nil
	}
	c = changes.Describe(e.Stamp.Mode)
	switch {
	case c.HasBytes() && e.Kept:
		c.Span = e.Span
		c.Sum, err = changes.Sum(s.pack.Read(e.Span))
	case c.HasBytes():
		c = changes.Content{Kind: changes.Unknown}
	}
	return c, err
}

// names lists the entries, with each folder before what it holds.
func (all entries) names() []string { return slices.Sorted(maps.Keys(all)) }
