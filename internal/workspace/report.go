package workspace

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"agy-bridge/internal/changes"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// Report is what a run changed.
type Report struct {
	// Files are named as the caller knows them.
	Files []string
	// Patch is the patch's path, if one was written.
	Patch    string
	Warnings []string
}

// Outputs are the places for what a run leaves.
type Outputs struct {
	// Patch is the file for the patch of the first tree, and Changes the folder for the set of all changes.
	Patch, Changes string
}

// reportTimeout bounds the last snapshot, which a cancel must not stop: it is what makes an undo possible.
const reportTimeout = 5 * time.Minute

// Report lists what has changed, and keeps it. No agent may be at work.
func (w *Workspace) Report(ctx context.Context, did *Activity, out Outputs) (r Report) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportTimeout)
	defer cancel()
	for _, t := range w.trees {
		if t.WhyNot != nil && did.ranCommand {
			r.warn("the list of edited files does not list what commands wrote in %s, because %v", t.Dir, t.WhyNot)
		}
	}

	written, elsewhere := w.sortByTree(did.Written)
	found := map[*snapshot]comparison{}
	var groups []changes.Group
	for _, s := range w.snapshots {
		c, err := w.compare(ctx, s, did, nil)
		if err != nil {
			r.warn("the changes in %s cannot be undone or applied, and the list of edited files lists only what "+
				"file tools wrote there: %v", s.Root, err)
			continue
		}
		found[s], groups = c, append(groups, changes.Group{Pack: s.pack, Files: filesOf(c.changes)})
	}
	// If space is short, an undo matters more than a patch.
	complete := groups != nil && r.keep(out.Changes, w.copy == nil, groups)
	for _, s := range w.snapshots {
		switch c, wasCompared := found[s]; {
		case !wasCompared:
			r.addFiles(s.Root, written[s])
		case s.Root == w.trees[0].Dir:
			complete = r.addTree(ctx, s, c, out.Patch) && complete
		default:
			r.addTree(ctx, s, c, "")
		}
	}
	r.Files = append(r.Files, elsewhere...)
	if len(elsewhere) > 0 && len(w.snapshots) > 0 {
		r.warn("files that were written outside the tracked ones are not in the patch, and cannot be undone: %s",
			text.List(elsewhere))
	}
	if w.copy != nil {
		r.Warnings = append(r.Warnings, w.copy.conclude(found[w.copy.base], complete)...)
	}
	return r
}

// compare finds the changes in one tree, and whose they are. wanted names new files that
// count even if git ignores them.
func (w *Workspace) compare(ctx context.Context, s *snapshot, did *Activity, wanted []string) (comparison, error) {
	written, _ := w.sortByTree(did.Written)
	tried, _ := w.sortByTree(did.tried)
	wanted = slices.Concat(wanted, written[s], tried[s], w.copy.changedBefore())
	c, err := s.compare(ctx, slices.DeleteFunc(wanted, w.copy.isBorrowed))
	if w.copy == nil { // Only the agent can write in a copy.
		markForeign(c.changes, did, written[s], tried[s], s.Time)
	}
	return c, err
}

// sortByTree gives each path, once, to the snapshot that holds it, under its name there.
func (w *Workspace) sortByTree(written []string) (byTree map[*snapshot][]string, elsewhere []string) {
	byTree = map[*snapshot][]string{}
	seen := map[string]bool{}
	for _, path := range written {
		if seen[path] {
			continue
		}
		seen[path] = true
		resolved := paths.Resolve(absolute(w.Dirs[0], path))
		i := slices.IndexFunc(w.snapshots, func(s *snapshot) bool { return s.covers(resolved) })
		if i < 0 {
			elsewhere = append(elsewhere, path)
			continue
		}
		name, _ := paths.Relative(w.snapshots[i].shadow.dir, resolved)
		byTree[w.snapshots[i]] = append(byTree[w.snapshots[i]], name)
	}
	return byTree, elsewhere
}

// covers reports whether a change at path, as the agent sees it, would show.
func (s *snapshot) covers(path string) bool {
	name, inside := paths.Relative(s.shadow.dir, path)
	return inside && !paths.InGitFolder(name) &&
		!slices.ContainsFunc(s.Skipped, func(folder string) bool { return paths.Inside(folder, name) })
}

// markForeign marks the changes that the agent cannot have made. written and tried are
// as in Activity, and start is the time of the snapshot.
func markForeign(all []change, did *Activity, written, tried []string, start time.Time) {
	wasWritten, wasTried := withFolders(written), withFolders(tried)
	for i := range all {
		c := &all[i]
		isWithinReach := did.ranProgram || wasTried[c.Name]
		c.Foreign = !wasWritten[c.Name] && (!isWithinReach || !did.mayHaveMade(c.is.Stamp, start))
	}
}

// addTree adds one tree's changes, and writes their patch unless its path is empty. It
// reports whether all that the run did there is kept.
func (r *Report) addTree(ctx context.Context, s *snapshot, found comparison, patch string) (complete bool) {
	if found.shortfall != nil {
		r.warn("not all of the changes in %s could be kept: %v", s.Root, found.shortfall)
	}
	var own, foreign, unkept []string
	var kept []change
	for _, c := range found.changes {
		switch {
		case c.IsDir():
		case c.Foreign:
			foreign = append(foreign, c.Name)
		case !c.IsKept():
			own, unkept = append(own, c.Name), append(unkept, c.Name)
		default:
			own, kept = append(own, c.Name), append(kept, c)
		}
	}
	r.addFiles(s.Root, own)
	if foreign != nil {
		r.warn("these changed during the run and may be someone else's work, so the list of edited files, the "+
			"patch and undo leave them out: %s", text.List(foreign))
	}
	if unkept != nil {
		r.warn("the patch, apply and undo leave out files whose bytes could not be kept, being too large, "+
			"filtered (as by LFS) or unreadable, and where those were moved to: %s", text.List(unkept))
	}

	patched, leftOut, err := s.sortForPatch(ctx, kept)
	if leftOut != nil {
		r.warn("apply and undo cover these, but the patch does not, since they are ignored, filtered, "+
			"over %d MiB or in another repository: %s", maxFileBytes>>20, text.List(leftOut))
	}
	switch {
	case err != nil || patched == nil:
	case patch == "":
		r.warn("the patch covers only cwd's repository, and not the changes in %s", s.Root)
	default:
		if err = s.writePatch(ctx, patch, patched); err == nil {
			r.Patch = patch
		}
	}
	if err != nil {
		r.warn("there is no patch: %v", err)
	}
	return unkept == nil && err == nil
}

// keep stores the changes in dir, and reports whether all of them fitted.
func (r *Report) keep(dir string, inPlace bool, groups []changes.Group) (complete bool) {
	state := changes.Out
	if inPlace {
		state = changes.In
	}
	unkept, err := changes.Create(dir, state, groups)
	if err != nil {
		r.warn("the changes cannot be undone or applied, because they could not be kept: %v", err)
	} else if unkept != nil {
		r.warn("apply and undo leave out files that the state folder had no room for: %s", text.List(unkept))
	}
	return err == nil && unkept == nil
}

func filesOf(all []change) (files []changes.File) {
	for _, c := range all {
		files = append(files, c.File)
	}
	return files
}

func (r *Report) addFiles(root string, names []string) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		r.Files = append(r.Files, filepath.Join(root, name))
	}
}

func (r *Report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}
