// Package workspace knows the directories that an agent works in: what changed in
// them, how to copy them, and what a diff holds.
//
// A scan lists a working tree (scan.go), and a snapshot adds the bytes that git lacks
// (snapshot.go). A second scan shows what has changed (compare.go), which becomes a report,
// a patch and a set for package changes (report.go). A copy is made from a snapshot (copy.go).
//
// It never changes a user's files, index or refs, and never runs a program that a
// repository configures. All that git does with files' content goes through a shadow (shadow.go).
package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/paths"
)

// Tree is a working tree that a call's directories lie in, or a directory outside any.
type Tree struct {
	Dir string
	// Repository is nil if the tree is untracked, and then WhyNot says what stands in the way.
	Repository *Repository
	WhyNot     error
}

// Workspace is where one run's agent works: in the user's own trees, or in a copy of one. It must be closed.
type Workspace struct {
	// Dirs are the directories as the agent sees them. The first is its working directory.
	Dirs []string

	trees []Tree
	// snapshots are what changes are counted from, one for each tree that is a repository.
	snapshots []*snapshot
	copy      *Copy // It is nil for work in place.
}

// InPlace returns the workspace of an agent that works in dirs themselves. trees are
// those that it may edit, with that of dirs[0] first.
func InPlace(dirs []string, trees []Tree) *Workspace { return &Workspace{Dirs: dirs, trees: trees} }

// InCopy returns the workspace of an agent that works in a copy, for a call in cwd. It takes the copy over.
func InCopy(c *Copy, cwd string) *Workspace {
	inside, _ := paths.Relative(c.base.Root, cwd)
	return &Workspace{
		Dirs:      []string{filepath.Join(c.Root, inside)},
		trees:     []Tree{{Dir: c.base.Root}},
		snapshots: []*snapshot{c.base},
		copy:      c,
	}
}

// Close frees the workspace's open files.
func (w *Workspace) Close() {
	for _, s := range w.snapshots {
		s.close()
	}
}

// Relocation leads from the repository to its copy. It is zero for work in place.
func (w *Workspace) Relocation() agent.Relocation {
	if w.copy == nil {
		return agent.Relocation{}
	}
	return agent.Relocation{From: w.trees[0].Dir, To: w.copy.Root}
}

// snapshotsDir is the folder, in a run's scratch folder, that has one for each snapshot.
const snapshotsDir = "snapshots"

// Snapshot notes the state that changes are counted from, and keeps it in the folder scratch. It
// leaves out the folder stateDir. A copy has had its snapshot already.
func (w *Workspace) Snapshot(ctx context.Context, scratch, stateDir string) error {
	for i, t := range w.trees {
		if t.Repository == nil {
			continue
		}
		skipped := []string{stateDir}
		for _, other := range w.trees { // One that lies inside has a snapshot of its own.
			if other.Repository != nil && other.Dir != t.Dir {
				skipped = append(skipped, other.Dir)
			}
		}
		s, err := t.Repository.takeSnapshot(ctx, filepath.Join(scratch, snapshotsDir, strconv.Itoa(i)), skipped)
		if err != nil {
			return fmt.Errorf("%s: %w", t.Dir, err)
		}
		w.snapshots = append(w.snapshots, s)
	}
	return nil
}

// Reopen returns the workspace whose snapshots a process left in scratch when it died.
func Reopen(scratch string) (*Workspace, error) {
	w := &Workspace{}
	folders, _ := os.ReadDir(filepath.Join(scratch, snapshotsDir)) // It may have taken none.
	for _, folder := range folders {
		s, err := openSnapshot(filepath.Join(scratch, snapshotsDir, folder.Name()))
		if errors.Is(err, fs.ErrNotExist) { // It was not finished, so no message was sent.
			continue
		}
		if err != nil {
			w.Close()
			return nil, err
		}
		w.trees, w.snapshots = append(w.trees, Tree{Dir: s.Root}), append(w.snapshots, s)
	}
	return w, nil
}

// Original turns a path that the agent used into the one that the caller knows.
func (w *Workspace) Original(path string) string {
	if w.copy == nil {
		return path
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(w.Dirs[0], path)
	}
	if name, inside := paths.Relative(w.copy.Root, paths.Resolve(path)); inside {
		return filepath.Join(w.trees[0].Dir, name)
	}
	return path
}

// PathsInCopy is the reverse of Original.
func (w *Workspace) PathsInCopy(originals []string) (inCopy []string) {
	for _, path := range originals {
		inCopy = append(inCopy, w.Relocation().Path(path))
	}
	return inCopy
}
