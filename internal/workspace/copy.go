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
}

// savedCopy is the file that lets another process take a copy over.
type savedCopy struct {
	Name    string
	Start   start
	End     string
	LeftOut []string
}

// The parts of a copy's folder. Files are made and removed under other names, so
// that a crash never leaves a partial set that would read as deletions.
const (
	stateFile  = "state.gob"
	shadowDir  = "git"
	filesDir   = "files"
	partialDir = "partial"
)

func copyIn(dir, name string) *Copy {
	c := &Copy{Root: filepath.Join(dir, filesDir, name), dir: dir}
	c.tracker.shadow = openShadow(filepath.Join(dir, shadowDir), c.Root)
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
	return c, nil
}

func (c *Copy) save() error {
	var encoded bytes.Buffer
	path := filepath.Join(c.dir, stateFile)
	err := gob.NewEncoder(&encoded).Encode(savedCopy{filepath.Base(c.Root), c.tracker.start, c.end, c.leftOut})
	if err = errors.Join(err, writeFile(path+".new", encoded.Bytes())); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// Isolate makes a copy of the working files in dir, or carries on from the one that was there.
func (r *Repository) Isolate(ctx context.Context, dir string) (*Copy, error) {
	c, err := OpenCopy(dir)
	switch {
	case errors.Is(err, os.ErrNotExist):
		c = copyIn(dir, filepath.Base(r.Root))
	case err != nil || c.HasFiles():
		return c, err
	}
	partial := filepath.Join(dir, partialDir)
	defer func() { _ = RemoveAll(partial) }()
	if err := RemoveAll(partial); err != nil {
		return nil, err
	}
	if err := c.build(ctx, r, filepath.Join(partial, filepath.Base(c.Root))); err != nil {
		return nil, err
	}
	if err := c.save(); err != nil {
		return nil, err
	}
	return c, os.Rename(partial, filepath.Dir(c.Root))
}

// build makes the files in root, which will then be renamed to c.Root.
func (c *Copy) build(ctx context.Context, r *Repository, root string) error {
	settings, err := r.readSettings(ctx)
	if err != nil {
		return err
	}
	source, err := r.newShadow(c.tracker.shadow.gitDir, settings)
	if err != nil {
		return err
	}
	x, indexErr := source.readIndex(ctx)
	untracked, repositories, untrackedErr := source.untracked(ctx, "--exclude-standard")
	nested, nestedErr := source.nestedFiles(ctx, append(repositories, x.submodules...))
	if err := errors.Join(indexErr, untrackedErr, nestedErr); err != nil {
		return err
	}
	if err := copyFiles(ctx, r.Root, root, c.Root, slices.Concat(x.files, untracked, nested)); err != nil {
		return err
	}
	if err := r.cloneHistory(ctx, filepath.Join(root, ".git"), settings); err != nil {
		return err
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
	if c.end == "" {
		c.tracker.start = fresh.start
		return nil
	}
	c.tracker.start.Base.Stamps, c.tracker.start.Submodules = fresh.start.Base.Stamps, x.submodules
	return fresh.shadow.stream(ctx, nil, nil, "read-tree", "-m", "-u", fresh.start.Base.Tree, c.end)
}

// cloneHistory gives a copy a .git of its own, with the repository's branches and index.
func (r *Repository) cloneHistory(ctx context.Context, gitDir string, s settings) error {
	user := usersGit(r.Root)
	refs, err := user.output(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags")
	if err = errors.Join(err, r.fork(gitDir, s)); err != nil {
		return err
	}
	head, err := user.output(ctx, "symbolic-ref", "-q", "HEAD")
	if head = "ref: " + head; err != nil {
		if head, err = user.output(ctx, "rev-parse", "HEAD"); err != nil {
			return err
		}
	}
	if shallow := filepath.Join(r.commonDir, "shallow"); Exists(shallow) {
		err = copyFile(shallow, filepath.Join(gitDir, "shallow"), 0o600)
	}
	return errors.Join(err,
		writeFile(filepath.Join(gitDir, "HEAD"), []byte(head+"\n")),
		writeFile(filepath.Join(gitDir, "packed-refs"), []byte(strings.TrimPrefix(refs+"\n", "\n"))))
}

// HasFiles reports whether the copy's files are on disk.
func (c *Copy) HasFiles() bool { return Exists(c.Root) }

// Changes is Tracker.Changes for all that has happened since the copy was first made.
// No agent may be running in it.
func (c *Copy) Changes(ctx context.Context, patch string, written []string) (Changes, error) {
	_ = os.Remove(filepath.Join(c.dir, shadowDir, "index.lock")) // A git that was killed leaves one.
	changes, err := c.tracker.Changes(ctx, patch, slices.Concat(written, c.leftOut))
	if err != nil {
		return changes, err
	}
	c.end, c.leftOut = changes.tree, changes.LeftOut
	return changes, c.save()
}

// RemoveFiles frees the copy's space. Call it only when Changes has left nothing out.
func (c *Copy) RemoveFiles() error {
	partial := filepath.Join(c.dir, partialDir)
	return errors.Join(RemoveAll(partial), os.Rename(filepath.Dir(c.Root), partial), RemoveAll(partial))
}
