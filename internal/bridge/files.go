package bridge

import (
	"context"
	"errors"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/files"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// readFiles reads what the call's `files` picks.
func (in *input) readFiles(ctx context.Context, p *plan, scope files.Scope, run *runs.Run) error {
	found, err := scope.Select(ctx, p.request.Files, MaxInputBytes)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, files.ErrTooLarge):
		return fault.BadArgument("files", "%v: they may have %d bytes, and their names a quarter of that", err,
			MaxInputBytes).
			WithHint(tooLargeHint)
	case errors.Is(err, files.ErrDenied):
		return notAllowed("`files` %v", err).WithHint("Leave that file out.")
	case err != nil:
		return fault.BadArgument("files", "%v", err)
	}
	traits := p.backend.Traits()
	for _, f := range found.Files {
		if f.IsBinary && !f.IsImage && traits.OpensOnlyImages {
			return fault.BadArgument("files", "matches %q, and %s reads no binary but an image", f.Name, traits.Name)
		}
	}
	if found.Skipped != nil {
		run.Warn("`files` leaves out what cannot be shown: " + text.ListWithin(found.Skipped, 4000))
	}
	in.files = found.Files
	return nil
}

// refresh reads the files as the agent will find them: in its conversation's copy, or after the editors ahead of it.
func (in *input) refresh(ctx context.Context, p *plan, w *workspace.Workspace, hasWaited bool, run *runs.Run) error {
	showsFiles, isCurrent := in.diff == nil && len(p.request.Files) > 0, !hasWaited && !p.continuesCopy()
	if !showsFiles || isCurrent {
		return nil
	}
	scope := p.scope() // This has the ignored files too, which a new copy lacks.
	if p.continuesCopy() {
		scope = p.scopeIn(w)
	}
	if err := in.readFiles(ctx, p, scope, run); err != nil {
		return err
	}
	return in.checkSize(p)
}

// missingFromCopy lists the files that are shown, and that git ignores, so that a copy lacks them.
func (in input) missingFromCopy(scope files.Scope) (missing []string, _ error) {
	for _, f := range in.files {
		if paths.Exists(scope.Relocation.Path(f.Path)) {
			continue
		}
		if f.IsBinary {
			return nil, fault.BadArgument("files", "matches %q, which the agent must open, and the private copy lacks",
				f.Name).WithHint("List that file in .worktreeinclude, or pass `readOnly` in place of `isolate`.")
		}
		missing = append(missing, f.Path)
	}
	return missing, nil
}

// scope is the workspace, in the user's own directories.
func (p *plan) scope() files.Scope { return files.Scope{Dirs: p.spec.Dirs, Denies: p.rules.Denies} }

// scopeIn is the workspace as the agent sees it.
func (p *plan) scopeIn(w *workspace.Workspace) files.Scope {
	return files.Scope{Dirs: w.Dirs, Denies: p.rules.Denies, Relocation: w.Relocation()}
}
