package bridge

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// changesTimeout bounds the last snapshot, which a cancel must not stop: it is what makes an undo possible.
const changesTimeout = 5 * time.Minute

// edits follows what a call changes. The zero value is for a call that may not edit.
type edits struct {
	cwd     string
	watched []watchedTree
	// unwatched says why writes by commands may be missed somewhere, if they may.
	unwatched string
	copy      *workspace.Copy
}

// watchedTree is a repository whose changes can be listed.
type watchedTree struct {
	// root is the repository's, and seenAt is where the agent sees it.
	root, seenAt string
	hasPatch     bool
	changes      func(ctx context.Context, patch string, written []string) (workspace.Changes, error)
}

// track takes the first snapshots of a call that edits the workspace itself.
func (c *call) track(ctx context.Context) edits {
	e := edits{cwd: c.plan.spec.Dirs[0]}
	for i, t := range c.plan.trees {
		if t.repository == nil {
			e.unwatched = fmt.Sprintf("editedFiles does not list what commands wrote in %s, because %v", t.dir, t.whyNot)
			continue
		}
		tracker, err := t.repository.Track(ctx, filepath.Join(c.run.claim.Scratch(), "tree-"+strconv.Itoa(i)))
		if err == nil {
			e.watched = append(e.watched, watchedTree{t.dir, t.dir, i == 0, tracker.Changes})
		} else if ctx.Err() == nil {
			c.warnings = append(c.warnings, untrackedWarning(t.dir, err))
		}
	}
	return e
}

func untrackedWarning(root string, err error) string {
	return fmt.Sprintf("there is no patch for %s, and editedFiles lists only what file tools wrote there: %v", root, err)
}

// isolate makes the call's copy, or carries on from its conversation's. It returns spec as it applies there.
func (c *call) isolate(ctx context.Context, spec agent.Spec) (edits, agent.Spec, *fault.Error) {
	repository, store := c.plan.trees[0].repository, c.bridge.store()
	if c.note.Copy != "" && (c.note.Root != repository.Root || !paths.Exists(store.CopyDir(c.note.Copy))) {
		c.warnings = append(c.warnings, "the conversation's earlier copy has expired or is of another repository, so this call began from a new one")
		c.note.Copy = ""
	}
	hint := "Nothing ran. Check the free space in " + store.Dir() + "."
	if c.note.Copy == "" {
		c.note.Copy, c.note.Root = c.run.claim.ID, repository.Root
	} else {
		hint += " If the copy cannot be made again, apply the earlier call's patch and start a new conversation."
		if c.request.Diff != "" {
			c.warnings = append(c.warnings, "the diff is of the workspace, and does not show what this conversation has changed in its copy")
		}
	}
	c.run.setActivity("copying the working files")
	c.run.saveSummary(func(s *runs.Run) { s.Copy, s.Root = c.note.Copy, c.note.Root })

	var made *workspace.Copy
	var e edits
	err := c.run.claim.KeepCopy(c.note.Copy)
	if err == nil {
		made, err = repository.Isolate(ctx, paths.Resolve(store.CopyDir(c.note.Copy)), c.plan.denied)
	}
	if err == nil {
		e = editsIn(made, repository.Root, spec.Dirs[0])
		spec.Dirs = []string{e.cwd}
		err = os.MkdirAll(spec.Dirs[0], 0o700) // git knows of no empty folders.
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return edits{}, spec, fault.Stopped()
	case err != nil:
		return edits{}, spec, fault.New(fault.AgyFailed, "cannot make the private copy: %v", err).WithHint("%s", hint)
	}
	spec.Readable = append(spec.Readable, repository.Objects) // The copy's history is there.
	return e, spec, nil
}

// editsIn follows a copy of the repository root, for a call whose working directory is cwd.
func editsIn(made *workspace.Copy, root, cwd string) edits {
	inside, _ := paths.Relative(root, cwd)
	return edits{cwd: filepath.Join(made.Root, inside), copy: made, watched: []watchedTree{{root, made.Root, true, made.Changes}}}
}

// whereabouts tells the agent where the repository is, when the message's paths depend on that.
func whereabouts(p *plan, e edits) string {
	switch {
	case e.copy != nil:
		return fmt.Sprintf("\n\nYou work in %s, a private copy of the repository %s. Use the copy for any path in that repository.", e.copy.Root, e.watched[0].root)
	case p.request.Diff != "":
		return "\n\nThe repository's root is " + p.trees[0].dir
	default:
		return ""
	}
}

// inWorkspace turns a path in the copy into the workspace's own.
func (e edits) inWorkspace(path string) string {
	if e.copy != nil {
		if name, inside := paths.Relative(e.copy.Root, path); inside {
			return filepath.Join(e.watched[0].root, name)
		}
	}
	return path
}

// addChanges replaces r's list of the files that tools wrote with all that changed, and
// writes the patch. It returns the clean-up, which need not delay the result.
func (e edits) addChanges(ctx context.Context, r *Result, patch string, turns []agent.Turn) (cleanUp func()) {
	ranCommand := slices.ContainsFunc(toolsOf(turns), func(call agent.ToolCall) bool { return call.Kind == agent.Command && !didNotWork(call) })
	if e.unwatched != "" && ranCommand {
		r.warn(e.unwatched)
	}
	if e.watched == nil {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), changesTimeout)
	defer cancel()

	elsewhere, allInPatch := r.EditedFiles, true
	r.EditedFiles = nil
	for _, tree := range e.watched {
		var written []string
		elsewhere = slices.DeleteFunc(elsewhere, func(path string) bool {
			if !filepath.IsAbs(path) {
				path = filepath.Join(e.cwd, path)
			}
			name, inside := paths.Relative(tree.seenAt, paths.Resolve(path))
			if inside {
				written = append(written, name)
			}
			return inside
		})
		allInPatch = tree.addChanges(ctx, r, patch, written) && allInPatch
	}
	if len(elsewhere) > 0 {
		r.warn("the patch leaves out files that were written outside the tracked files: " + text.List(elsewhere))
	}
	r.EditedFiles = append(r.EditedFiles, elsewhere...)
	if len(r.EditedFiles) > maxEditedFiles {
		r.EditedFiles = r.EditedFiles[:maxEditedFiles]
		r.warn(cutShortWarning)
	}

	if e.copy == nil {
		return func() {}
	}
	if !allInPatch {
		r.warn(keptWarning(e.copy))
		return func() {}
	}
	return func() { _ = e.copy.RemoveFiles() } // What stays goes when the record expires.
}

func keptWarning(made *workspace.Copy) string {
	return "the copy is kept until this run's record expires, since the patch does not hold all of its changes: " + made.Root
}

// addChanges adds the tree's changes to r, and reports whether the patch holds them all.
func (t watchedTree) addChanges(ctx context.Context, r *Result, patch string, written []string) bool {
	if !t.hasPatch {
		patch = ""
	}
	changes, err := t.changes(ctx, patch, written)
	names := slices.Concat(changes.Patched, changes.LeftOut)
	r.warn(changes.Warnings...)
	switch {
	case err != nil:
		names = written
		r.warn(untrackedWarning(t.root, err))
	case len(changes.Patched) > 0 && t.hasPatch:
		r.Patch = patch
	case len(changes.Patched) > 0:
		r.warn("the patch covers only cwd's repository, and not the changes in " + t.root)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		r.EditedFiles = append(r.EditedFiles, filepath.Join(t.root, name))
	}
	return err == nil && len(changes.LeftOut) == 0
}
