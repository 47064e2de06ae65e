// Package workspace knows the directories that an agent works in: what changed in
// them, how to copy them, and what a diff holds.
//
// It never changes a user's files, index or refs, and never runs a program that a
// repository configures. All that touches files goes through a shadow (shadow.go).
package workspace

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// Tree is a working tree that a call's directories lie in, or a directory outside any.
type Tree struct {
	Dir string
	// Repository is nil if the tree is untracked, and then WhyNot says what stands in the way.
	Repository *Repository
	WhyNot     error
}

// Workspace is where one run's agent works: in the user's own trees, or in a copy of one.
type Workspace struct {
	// Dirs are the directories as the agent sees them. The first is its working directory.
	Dirs []string

	trees   []Tree
	tracked []trackedTree
	copy    *Copy // It is nil for work in place.
}

// trackedTree is a repository whose changes can be listed.
type trackedTree struct {
	// root is the repository's, and seenAt is where the agent sees it.
	root, seenAt string
	changes      func(ctx context.Context, patch string, written []string) (Changes, error)
}

// InPlace returns the workspace of an agent that works in dirs themselves. trees are
// those that it may edit, with that of dirs[0] first.
func InPlace(dirs []string, trees []Tree) *Workspace { return &Workspace{Dirs: dirs, trees: trees} }

// InCopy returns the workspace of an agent that works in a copy of the repository at root, for a call in cwd.
func InCopy(c *Copy, root, cwd string) *Workspace {
	inside, _ := paths.Relative(root, cwd)
	return &Workspace{
		Dirs:    []string{filepath.Join(c.Root, inside)},
		trees:   []Tree{{Dir: root}},
		tracked: []trackedTree{{root, c.Root, c.Changes}},
		copy:    c,
	}
}

// CopyRoot is where the agent sees the repository of an isolated call.
func (w *Workspace) CopyRoot() string { return w.copy.Root }

// Snapshot notes the state that changes are counted from, and keeps it in the folder
// scratch. A copy has had its snapshot already.
func (w *Workspace) Snapshot(ctx context.Context, scratch string) (warnings []string) {
	for i, t := range w.trees {
		if t.Repository == nil {
			continue
		}
		tracker, err := t.Repository.Track(ctx, filepath.Join(scratch, "tree-"+strconv.Itoa(i)))
		if err == nil {
			w.tracked = append(w.tracked, trackedTree{t.Dir, t.Dir, tracker.Changes})
		} else if ctx.Err() == nil {
			warnings = append(warnings, untrackedWarning(t.Dir, err))
		}
	}
	return warnings
}

func untrackedWarning(root string, err error) string {
	return fmt.Sprintf("there is no patch for %s, and editedFiles lists only what file tools wrote there: %v",
		root, err)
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

// InCopy is the reverse of Original, for the paths of an isolated run.
func (w *Workspace) InCopy(originals []string) (inCopy []string) {
	for _, path := range originals {
		if name, inside := paths.Relative(w.trees[0].Dir, path); inside {
			path = filepath.Join(w.copy.Root, name)
		}
		inCopy = append(inCopy, path)
	}
	return inCopy
}

// Report is what a run changed.
type Report struct {
	// Files are named as the caller knows them.
	Files []string
	// Patch is the patch's path, if one was written.
	Patch    string
	Warnings []string
}

// reportTimeout bounds the last snapshot, which a cancel must not stop: it is what makes an undo possible.
const reportTimeout = 5 * time.Minute

// Report lists what has changed, and writes the patch of the first tree to the file patch.
// written are the paths that the agent's file tools wrote, which is all that is known of an untracked tree.
func (w *Workspace) Report(ctx context.Context, patch string, written []string, ranCommand bool) (r Report) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportTimeout)
	defer cancel()
	for _, t := range w.trees {
		if t.WhyNot != nil && ranCommand {
			r.warn("editedFiles does not list what commands wrote in %s, because %v", t.Dir, t.WhyNot)
		}
	}

	byTree, elsewhere := w.sortByTree(written)
	for _, t := range w.tracked {
		if t.root == w.trees[0].Dir {
			r.addTree(ctx, t, patch, byTree[t.root])
		} else {
			r.addTree(ctx, t, "", byTree[t.root])
		}
	}
	r.Files = append(r.Files, elsewhere...)
	if len(elsewhere) > 0 && len(w.tracked) > 0 {
		r.warn("the patch leaves out files that were written outside the tracked files: %s", text.List(elsewhere))
	}
	if w.copy != nil && !w.copy.patched {
		r.warn("the copy is kept until this run's record expires, since the patch does not hold all of its changes: %s",
			w.copy.Root)
	}
	return r
}

// sortByTree gives each path, once, to the tracked tree that holds it, under its name there.
func (w *Workspace) sortByTree(written []string) (byTree map[string][]string, elsewhere []string) {
	byTree = map[string][]string{}
	seen := map[string]bool{}
	for _, path := range written {
		if seen[path] {
			continue
		}
		seen[path] = true
		resolved := paths.Resolve(absolute(w.Dirs[0], path))
		i := slices.IndexFunc(w.tracked, func(t trackedTree) bool { return paths.Inside(t.seenAt, resolved) })
		if i < 0 {
			elsewhere = append(elsewhere, path)
			continue
		}
		root := w.tracked[i].root
		name, _ := paths.Relative(w.tracked[i].seenAt, resolved)
		byTree[root] = append(byTree[root], name)
	}
	return byTree, elsewhere
}

// addTree adds one tree's changes. patch is empty for a tree that gets none.
func (r *Report) addTree(ctx context.Context, t trackedTree, patch string, written []string) {
	changes, err := t.changes(ctx, patch, written)
	names := slices.Concat(changes.Patched, changes.LeftOut)
	r.Warnings = append(r.Warnings, changes.Warnings...)
	switch {
	case err != nil:
		names = written
		r.Warnings = append(r.Warnings, untrackedWarning(t.root, err))
	case len(changes.Patched) > 0 && patch != "":
		r.Patch = patch
	case len(changes.Patched) > 0:
		r.warn("the patch covers only cwd's repository, and not the changes in %s", t.root)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		r.Files = append(r.Files, filepath.Join(t.root, name))
	}
}

func (r *Report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}
