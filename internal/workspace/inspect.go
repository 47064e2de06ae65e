package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/changes"
	"agy-bridge/internal/paths"
)

// This file lets a run's conditions look at the workspace between turns. Paths are as the caller knows them.

// Change is a file that differs from the snapshot.
type Change struct {
	Path string
	// Before and After are equal only if git would take the two sides for the same. Each is empty for no file.
	Before, After string
	// Ignored, Foreign and Cached say that git ignores it, that it may be someone else's, and that it is in a cache.
	Ignored, Foreign, Cached bool
}

// Changes lists the files that differ from the snapshots now, in order. It includes those of
// watched that are new, even if git ignores them.
func (w *Workspace) Changes(ctx context.Context, did *Activity, watched []string) (all []Change, _ error) {
	alsoWanted, _ := w.sortByTree(w.PathsInCopy(watched))
	for _, s := range w.snapshots {
		found, err := w.compare(ctx, s, did, alsoWanted[s])
		if err != nil {
			return nil, err
		}
		for _, c := range found.changes {
			before, after := fingerprint(c.Before, c.was.Stamp), fingerprint(c.After, c.is.Stamp)
			if before != after {
				isCached := !c.was.Tracked && s.isInCache(c.Name)
				all = append(all, Change{c.Path(), before, after, c.Ignored, c.Foreign, isCached})
			}
		}
	}
	return all, nil
}

func fingerprint(c changes.Content, s stamp) string {
	switch {
	case c.Kind == changes.Unknown:
		return fmt.Sprint("unknown ", s)
	case c.HasBytes():
		return fmt.Sprintf("%s %x", gitMode(c), c.Sum)
	default:
		return ""
	}
}

// isInCache reports whether a file lies in a cache. A folder does not become one by getting a tag during the run.
func (s *snapshot) isInCache(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		existed := s.Entries[dir].Stamp.exists()
		wasCache := isCache(dir, func(child string) bool { return s.Entries[dir+"/"+child].Stamp.exists() })
		if wasCache || !existed && isCacheDir(s.shadow.path(dir)) {
			return true
		}
	}
	return false
}

// Fingerprint returns what a Change would have as After for a file now.
func (w *Workspace) Fingerprint(file string) string {
	view, root := shadow{git: git{dir: filepath.Dir(file)}}, filepath.Dir(file)
	if w.copy != nil {
		view, root = w.copy.base.shadow, w.copy.base.Root
	}
	name, _ := paths.Relative(root, file)
	now := view.stamp(name)
	if !now.hasBytes() {
		return ""
	}
	content := changes.Describe(now.Mode)
	source, err := view.open(name, now, root)
	if err == nil {
		defer source.Close()
		content.Sum, err = changes.Sum(source)
	}
	if err != nil {
		content.Kind = changes.Unknown
	}
	return fingerprint(content, now)
}

// File is a file of a snapshot.
type File struct {
	Path            string
	Ignored, IsLink bool
}

// Files yields each file of the snapshots.
func (w *Workspace) Files() iter.Seq[File] {
	return func(yield func(File) bool) {
		for _, s := range w.snapshots {
			for name, e := range s.Entries {
				file := s.Root + string(os.PathSeparator) + filepath.FromSlash(name)
				if e.Stamp.hasBytes() && !yield(File{file, e.Ignored, e.Stamp.Mode&fs.ModeSymlink != 0}) {
					return
				}
			}
		}
	}
}

// IsTracked reports whether changes can be seen in all of the workspace.
func (w *Workspace) IsTracked() bool {
	return !slices.ContainsFunc(w.trees, func(t Tree) bool { return t.WhyNot != nil })
}

// HasHistory reports whether earlier runs may have changed the workspace since its snapshot, as in a copy.
func (w *Workspace) HasHistory() bool { return w.copy != nil && w.copy.isReused }

// GitFolders lists the places, as the agent sees them, where the repositories in the workspace keep git's own files.
func (w *Workspace) GitFolders() (all []string) {
	for _, s := range w.snapshots {
		all = append(all, s.shadow.path(".git"))
		for name, e := range s.Entries {
			if e.Repository {
				all = append(all, s.shadow.path(name+"/.git"))
			}
		}
	}
	return all
}

// StoredChanges lists the changes in the set in dir, as far as they can be told afterwards.
func StoredChanges(dir string) (all []Change, _ error) {
	set, err := changes.Open(dir)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	for _, f := range set.Files() {
		isCached := strings.Contains("/"+f.Name, "/__pycache__/")
		all = append(all, Change{f.Path(), fingerprint(f.Before, stamp{}), fingerprint(f.After, stamp{}),
			f.Ignored, f.Foreign, isCached})
	}
	return all, nil
}
