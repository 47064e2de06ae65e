package workspace

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/paths"
)

// Copy is a private copy of a repository's working files.
//
// Its folder outlives the files. What stays there is small, and is enough to make
// them again as the agent left them, at the same path.
type Copy struct {
	// Root is the copy's counterpart of the repository's root.
	Root string

	dir     string
	tracker Tracker
	// end is the tree that the last call left, once there has been one.
	end string
	// leftOut is what the last patch could not hold. An ignored file would otherwise be forgotten by the next.
	leftOut []string
	// patched says that a patch holds all that the files do, so that they may go.
	patched bool
}

// savedCopy is the file that lets another process take a copy over.
type savedCopy struct {
	Name    string
	Start   start
	End     string
	LeftOut []string
	Patched bool
}

// The parts of a copy's folder. Files are made and removed under other names, so
// that a crash never leaves a partial set that would read as deletions.
const (
	stateFile  = "state.gob"
	shadowDir  = "git"
	filesDir   = "files"
	partialDir = "partial"
	// historyDir holds the copy's own .git while its files are gone.
	historyDir = "history"
)

func copyIn(dir, name string) *Copy {
	c := &Copy{Root: filepath.Join(dir, filesDir, name), dir: dir}
	c.tracker = Tracker{shadow: openShadow(filepath.Join(dir, shadowDir), c.Root), inCopy: true}
	return c
}

// OpenCopy returns the copy in dir. The error is fs.ErrNotExist if there never was one.
func OpenCopy(dir string) (*Copy, error) {
	encoded, err := os.ReadFile(filepath.Join(dir, stateFile))
	var saved savedCopy
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(&saved) // JSON would alter names that are not UTF-8.
	}
	if err != nil {
		return nil, err
	}
	c := copyIn(dir, saved.Name)
	c.tracker.start, c.end, c.leftOut = saved.Start, saved.End, saved.LeftOut
	c.patched = saved.Patched
	return c, nil
}

func (c *Copy) save() error {
	var encoded bytes.Buffer
	path := filepath.Join(c.dir, stateFile)
	err := gob.NewEncoder(&encoded).Encode(savedCopy{filepath.Base(c.Root), c.tracker.start,
		c.end, c.leftOut, c.patched})
	if err = errors.Join(err, writeFile(path+".new", encoded.Bytes())); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Isolate makes a copy of the working files in dir, or carries on from the one that was there.
// The paths that denied picks are left out.
func (r *Repository) Isolate(ctx context.Context, dir string, denied func(path string) bool) (*Copy, error) {
	c, err := OpenCopy(dir)
	switch {
	case errors.Is(err, os.ErrNotExist):
		c = copyIn(dir, filepath.Base(r.Root))
	case err != nil:
		return nil, err
	}
	c.patched = false
	if c.HasFiles() {
		return c, c.save()
	}
	partial := filepath.Join(dir, partialDir)
	defer func() { _ = paths.RemoveAll(partial) }()
	if err := paths.RemoveAll(partial); err != nil {
		return nil, err
	}
	if err := c.build(ctx, r, filepath.Join(partial, filepath.Base(c.Root)), denied); err != nil {
		return nil, err
	}
	if err := c.save(); err != nil {
		return nil, err
	}
	return c, os.Rename(partial, filepath.Dir(c.Root))
}

// build makes the files in root, which will then be renamed to c.Root.
func (c *Copy) build(ctx context.Context, r *Repository, root string, denied func(string) bool) error {
	source, err := r.newShadow(ctx, c.tracker.shadow.gitDir)
	if err != nil {
		return err
	}
	x, indexErr := source.readIndex(ctx)
	untracked, repositories, untrackedErr := source.untracked(ctx, "--exclude-standard")
	x.submodules = append(x.submodules, repositories...)
	nested, nestedErr := source.nestedFiles(ctx, x.submodules)
	if err := errors.Join(indexErr, untrackedErr, nestedErr); err != nil {
		return err
	}
	isDenied := func(name string) bool { return denied(source.path(name)) }
	names := slices.DeleteFunc(slices.Concat(x.files, untracked, nested), isDenied)
	if err := copyFiles(ctx, r.Root, root, c.Root, names); err != nil {
		return err
	}
	// Under the user's later commits, the files that the agent left would look like a revert of them.
	gitDir := filepath.Join(root, ".git")
	if os.Rename(filepath.Join(c.dir, historyDir), gitDir) != nil {
		if err := r.cloneHistory(ctx, gitDir, source.settings); err != nil {
			return err
		}
	}
	// An agent may have written the configuration in that .git, so git gets a folder of
	// ours with only the index from there.
	if denied := slices.DeleteFunc(slices.Clone(x.files),
		func(name string) bool { return !isDenied(name) }); len(denied) > 0 {
		if err := r.unstageAndHide(ctx, source, filepath.Join(gitDir, "index"), denied); err != nil {
			return err
		}
	}

	// The snapshot is of the copy, not of the workspace, which someone may be editing.
	fresh := Tracker{shadow: openShadow(source.gitDir, root)}
	if c.end == "" {
		if err := source.freezeRules(ctx, x.files); err != nil {
			return err
		}
	}
	if err := fresh.begin(ctx, x); err != nil {
		return err
	}
	for _, name := range nested { // In the copy, their repositories' own ignore rules could hide them.
		fresh.start.Base.Stamps[name] = fresh.shadow.stamp(name)
	}
	now := fresh.start.Base
	if c.end == "" {
		c.tracker.start = fresh.start
		return nil
	}
	c.tracker.start.Base.Stamps, c.tracker.start.Nested = now.Stamps, x.submodules
	return fresh.shadow.restore(ctx, now, c.end, isDenied)
}

// unstageAndHide keeps a copy's index from showing a denied file, whether as deleted or as it was staged.
func (r *Repository) unstageAndHide(ctx context.Context, s shadow, index string, denied []string) error {
	s.git = s.with("GIT_INDEX_FILE=" + index)
	head, err := r.commit(ctx, "HEAD")
	if err == nil {
		err = s.stream(ctx, denied, nil, "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", head)
	} else if errors.Is(err, ErrUnknownRevision) { // There is no commit yet.
		err = s.updateIndex(ctx, denied, "--force-remove")
	}
	if err != nil {
		return err
	}
	return s.hide(ctx, func(name string) bool {
		_, found := slices.BinarySearch(denied, name)
		return found
	})
}

// hide has git take the denied files of its index for unchanged, although they are absent.
func (s shadow) hide(ctx context.Context, isDenied func(string) bool) error {
	names, err := s.list(ctx, nil, "ls-files", "-z")
	if err != nil {
		return err
	}
	return s.updateIndex(ctx, slices.DeleteFunc(names, func(name string) bool { return !isDenied(name) }),
		"--skip-worktree")
}

// restore turns the files of a snapshot into those of a tree. Files that are only stamped stay as they are.
func (s shadow) restore(ctx context.Context, now snapshot, tree string, isDenied func(string) bool) error {
	statuses, err := s.list(ctx, nil, "diff-tree", "-r", "-z", "--name-status", "--ignore-submodules", now.Tree, tree)
	var wanted []string
	for pair := range slices.Chunk(statuses, 2) {
		switch _, isStamped := now.Stamps[pair[1]]; {
		case isStamped || isDenied(pair[1]):
		case pair[0] == "D":
			err = errors.Join(err, os.Remove(s.path(pair[1])))
		default:
			wanted = append(wanted, pair[1])
		}
	}
	if err = errors.Join(err, s.stream(ctx, nil, nil, "read-tree", "--reset", tree),
		s.hide(ctx, isDenied)); err != nil || wanted == nil {
		return err
	}
	return s.stream(ctx, wanted, nil, "checkout-index", "--force", "-z", "--stdin")
}

// cloneHistory gives a copy a .git of its own, with the repository's branches and index.
func (r *Repository) cloneHistory(ctx context.Context, gitDir string, s settings) error {
	user := usersGit(r.Root)
	refs, err := user.output(ctx, "for-each-ref", "--format=%(objectname) %(refname)",
		"refs/heads", "refs/remotes", "refs/tags")
	if err = errors.Join(err, r.fork(gitDir, s)); err != nil {
		return err
	}
	head, err := user.output(ctx, "symbolic-ref", "-q", "HEAD")
	if err == nil {
		head = "ref: " + head
	} else if head, err = user.output(ctx, "rev-parse", "HEAD"); err != nil { // HEAD is detached.
		return err
	}
	if shallow := filepath.Join(r.commonDir, "shallow"); paths.Exists(shallow) {
		err = copyFile(shallow, filepath.Join(gitDir, "shallow"), 0o600)
	}
	return errors.Join(err,
		writeFile(filepath.Join(gitDir, "HEAD"), []byte(head+"\n")),
		writeFile(filepath.Join(gitDir, "packed-refs"), []byte(strings.TrimPrefix(refs+"\n", "\n"))))
}

// HasFiles reports whether the copy's files are on disk.
func (c *Copy) HasFiles() bool { return paths.Exists(c.Root) }

// Changes is Tracker.Changes for all that has happened since the copy was first made.
// No agent may be running in it.
func (c *Copy) Changes(ctx context.Context, patch string, written []string) (Changes, error) {
	_ = os.Remove(filepath.Join(c.dir, shadowDir, "index.lock")) // A git that was killed leaves one.
	changes, err := c.tracker.Changes(ctx, patch, slices.Concat(written, c.leftOut))
	if err != nil {
		return changes, err
	}
	c.end, c.leftOut = changes.tree, changes.LeftOut
	c.patched = len(changes.LeftOut) == 0
	if err := c.save(); err != nil {
		c.patched = false
		return changes, err
	}
	return changes, nil
}

// TidyCopy frees the space of the copy in dir, which nobody may be using. It removes what is
// half made, and files that a patch holds. Whatever stays goes when its record expires.
func TidyCopy(dir string) {
	partial := filepath.Join(dir, partialDir)
	_ = paths.RemoveAll(partial)
	c, err := OpenCopy(dir)
	if errors.Is(err, os.ErrNotExist) { // No agent has ever been in it.
		_ = paths.RemoveAll(dir)
	}
	if err != nil || !c.patched || os.Rename(filepath.Dir(c.Root), partial) != nil {
		return
	}
	// If the history cannot be kept, a follow-up makes a new one.
	_ = os.Rename(filepath.Join(partial, filepath.Base(c.Root), ".git"), filepath.Join(dir, historyDir))
	_ = paths.RemoveAll(partial)
}
