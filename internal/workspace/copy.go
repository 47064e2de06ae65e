package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"agy-bridge/internal/changes"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// Copy is a private copy of a repository's working files.
//
// Its folder outlives the files. What stays there is the snapshot that they were made from and
// what the agent has changed, which is enough to make them again at the same path.
type Copy struct {
	// Root is the copy's counterpart of the repository's root.
	Root string

	dir string
	// base has the stamps of the copy's own files, and original looks at the workspace.
	base     *snapshot
	original shadow
	state    copyState
	// isReused says that an earlier run has worked in the copy.
	isReused bool
}

// copyState is what lets another process take a copy over.
type copyState struct {
	Base listing
	// Sources has the stamp that each file had in the workspace. While it has that still, it can be copied from there.
	Sources map[string]stamp
	// Left has the paths that differ from Base, as the last run left them.
	Left entries
	// Dependencies has a digest of each folder of packages that the files have borrowed, as it came.
	Dependencies map[string]string
	// Saved says that the last run's changes hold all that the files do, so that those may go.
	Saved bool
}

// The parts of a copy's folder, besides a snapshot's. Files are made and removed under other
// names, so that a crash never leaves a partial set that would read as deletions.
const (
	stateFile  = "state"
	filesDir   = "files"
	partialDir = "partial"
	// historyDir holds the copy's own .git while its files are gone.
	historyDir = "history"
	// asideDir holds the ignored files that the agent made, between runs.
	asideDir = "ignored"

	stateVersion = 1
)

// includeFile lists the ignored paths that a copy gets all the same.
const includeFile = ".worktreeinclude"

func copyRoot(dir, root string) string { return filepath.Join(dir, filesDir, filepath.Base(root)) }

// OpenCopy returns the copy in dir of the repository at root, for InCopy to take over. The
// error is fs.ErrNotExist if there never was one.
func OpenCopy(ctx context.Context, dir, root string) (_ *Copy, err error) {
	c := &Copy{Root: copyRoot(dir, root), dir: dir, isReused: true}
	err = changes.Load(filepath.Join(dir, stateFile), stateVersion, &c.state)
	if errors.Is(err, fs.ErrNotExist) {
		return migrateCopy(ctx, dir, root)
	}
	if err != nil {
		return nil, err
	}
	return c, c.openBase()
}

// openBase sets the copy's snapshot up from its state.
func (c *Copy) openBase() (err error) {
	c.base = &snapshot{shadow: openShadow(filepath.Join(c.dir, shadowDir), c.Root), listing: c.state.Base}
	c.original = openShadow(c.base.shadow.gitDir, c.base.Root)
	if c.base.Entries == nil { // gob drops an empty map.
		c.base.Entries = entries{}
	}
	c.base.pack, err = changes.OpenPack(filepath.Join(c.dir, packFile))
	return err
}

func (c *Copy) save() error {
	c.state.Base = c.base.listing
	return changes.Save(filepath.Join(c.dir, stateFile), stateVersion, c.state)
}

// HasFiles reports whether the copy's files are on disk.
func (c *Copy) HasFiles() bool { return paths.Exists(c.Root) }

// Isolate makes a copy of the working files in dir, or carries on from the one that was there. The
// folder stateDir is left out, and so are the paths that denied picks. InCopy takes the copy over.
func (r *Repository) Isolate(ctx context.Context, dir, stateDir string, denied func(path string) bool) (*Copy, error) {
	isDenied := func(name string) bool { return denied(filepath.Join(r.Root, name)) }
	c, err := OpenCopy(ctx, dir, r.Root)
	if errors.Is(err, fs.ErrNotExist) {
		c, err = r.newCopy(ctx, dir, stateDir, isDenied)
	}
	if err != nil {
		return nil, err
	}
	c.state.Saved = false
	if c.HasFiles() {
		err = c.save()
	} else {
		err = c.build(ctx, r, isDenied)
	}
	if err == nil {
		err = moveInto(filepath.Join(dir, asideDir), c.Root)
	}
	if err != nil {
		c.base.close()
		return nil, err
	}
	return c, nil
}

// newCopy takes the snapshot that a copy is made from, each time.
func (r *Repository) newCopy(ctx context.Context, dir, stateDir string, isDenied func(string) bool) (*Copy, error) {
	s, err := r.list(ctx, dir, []string{stateDir})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(s.Entries, func(_ string, e entry) bool { return e.Ignored })
	err = s.include(ctx)
	maps.DeleteFunc(s.Entries, func(name string, _ entry) bool { return isDenied(name) })
	if err == nil {
		err = s.keep(ctx, s.Entries)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	c := &Copy{Root: copyRoot(dir, r.Root), dir: dir, base: s, state: copyState{Sources: map[string]stamp{}}}
	c.original, s.shadow = s.shadow, openShadow(s.shadow.gitDir, c.Root)
	for name, e := range s.Entries {
		c.state.Sources[name] = e.Stamp
		e.Unlisted, e.Repository = false, false // The copy has no more than is listed, and only one .git.
		s.Entries[name] = e
	}
	return c, nil
}

// include adds the ignored files that the repository's includeFile lists.
func (s *snapshot) include(ctx context.Context) error {
	rules, err := text.ReadFile(s.shadow.path(includeFile), 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", includeFile, err)
	}
	file := filepath.Join(s.shadow.gitDir, "include")
	if err := writeFile(file, rules); err != nil {
		return err
	}
	names, _, err := s.shadow.untracked(ctx, "--ignored", "--exclude-from="+file)
	scan := &scanner{shadow: s.shadow, skipped: s.Skipped, found: s.Entries}
	for _, name := range names {
		scan.lookUp(name)
	}
	return err
}

// build makes the copy's files, as the last run left them.
func (c *Copy) build(ctx context.Context, r *Repository, isDenied func(string) bool) error {
	partial := filepath.Join(c.dir, partialDir)
	defer func() { _ = paths.RemoveAll(partial) }()
	if err := paths.RemoveAll(partial); err != nil {
		return err
	}
	root := filepath.Join(partial, filepath.Base(c.Root))
	for _, all := range []entries{c.base.Entries, c.state.Left} { // A rule may have been added since.
		maps.DeleteFunc(all, func(name string, _ entry) bool { return isDenied(name) })
	}
	c.state.Dependencies = nil
	if err := c.makeFiles(ctx, root); err != nil {
		return err
	}
	// Under the user's later commits, the files that the agent left would look like a revert of them.
	gitDir := filepath.Join(root, ".git")
	if os.Rename(filepath.Join(c.dir, historyDir), gitDir) != nil {
		if err := r.cloneHistory(ctx, gitDir); err != nil {
			return err
		}
	}
	err := r.hideDenied(ctx, openShadow(c.base.shadow.gitDir, root), filepath.Join(gitDir, "index"), isDenied)
	if err := errors.Join(err, c.save()); err != nil {
		return err
	}
	return os.Rename(partial, filepath.Dir(c.Root))
}

// changedBefore names the paths that earlier runs changed, which an ignore rule must not now hide. c may be nil.
func (c *Copy) changedBefore() []string {
	if c == nil {
		return nil
	}
	return slices.Collect(maps.Keys(c.state.Left))
}

// conclude notes how a run has left the copy. complete says that all of its changes were kept.
func (c *Copy) conclude(last comparison, complete bool) (warnings []string) {
	if last.now != nil { // Otherwise the comparison failed.
		c.state.Left, c.base.Private = entries{}, map[string]bool{}
		for _, changed := range last.changes {
			c.state.Left[changed.Name], c.base.Private[changed.Name] = changed.is, changed.private
		}
	}
	if warning := c.dependencyWarning(); warning != "" {
		warnings = append(warnings, warning)
	}
	if complete {
		warning, err := c.setAside(last.now)
		c.state.Saved = err == nil
		if warning != "" {
			warnings = append(warnings, warning)
		}
	}
	if c.save() != nil || !c.state.Saved {
		warnings = append(warnings, "the copy is kept until this run's record expires, "+
			"since not all of its changes could be saved: "+c.Root)
	}
	return warnings
}

// TidyCopy frees the space of the copy in dir, which nobody may be using. It removes what is
// half made, and files whose changes are saved. Whatever stays goes when its record expires.
func TidyCopy(dir string) {
	partial := filepath.Join(dir, partialDir)
	_ = paths.RemoveAll(partial)
	var state copyState
	err := changes.Load(filepath.Join(dir, stateFile), stateVersion, &state)
	if errors.Is(err, fs.ErrNotExist) && !paths.Exists(filepath.Join(dir, oldStateFile)) { // No agent has been in it.
		_ = paths.RemoveAll(dir)
	}
	if err != nil || !state.Saved || os.Rename(filepath.Join(dir, filesDir), partial) != nil {
		return
	}
	// If the history cannot be kept, a follow-up makes a new one.
	_ = os.Rename(filepath.Join(partial, filepath.Base(state.Base.Root), ".git"), filepath.Join(dir, historyDir))
	_ = paths.RemoveAll(partial)
}
