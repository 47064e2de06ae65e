package bridge

import (
	"context"
	"errors"
	"path/filepath"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/pattern"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// readDiff gathers the call's change, and for a review its rules and its parts.
func (in *input) readDiff(ctx context.Context, p *plan, run *runs.Run) (err error) {
	r := p.request
	options := workspace.DiffOptions{Revision: r.Diff, Dir: filepath.Join(run.Scratch(), "diff"),
		Picks: func(string) bool { return true }, Denies: p.rules.Denies}
	if len(r.Files) > 0 {
		if options.Picks, err = pattern.ForChange(r.Files, r.Cwd, p.trees[0].Dir); err != nil {
			return fault.BadArgument("files", "%v", err)
		}
	}
	if in.diff, err = p.trees[0].Repository.Diff(ctx, options); err != nil {
		return diffError(ctx, p, err)
	}
	run.Warn(in.diff.Warnings()...)
	if !r.isReview() {
		return nil
	}
	in.rules, err = review.Rules(ctx, in.diff)
	if errors.Is(err, workspace.ErrMissingObject) {
		return diffError(ctx, p, err)
	}
	if err != nil {
		return err
	}
	in.parts, err = splitReview(p, *in)
	return err
}

func diffError(ctx context.Context, p *plan, err error) error {
	r := p.request
	failure := fault.BadArgument("diff", "%q: %v", r.Diff, err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, workspace.ErrUnknownRevision), errors.Is(err, workspace.ErrNoMergeBase):
		return failure.WithHint("Check the name. A shallow clone, as CI makes, lacks other branches and their " +
			"history: fetch them, as with `git fetch --unshallow`.")
	case errors.Is(err, workspace.ErrEmptyDiff) && r.AllowEmpty:
		return err
	case errors.Is(err, workspace.ErrEmptyDiff) && len(r.Files) > 0:
		return failure.WithHint("Check the revision, and that `files` matches a changed path, from `cwd`.")
	case errors.Is(err, workspace.ErrEmptyDiff):
		return failure.WithHint("HEAD means the uncommitted work. " +
			"For committed work, name the base branch, which a shallow clone must fetch first.")
	case errors.Is(err, workspace.ErrDiffTooLarge):
		return failure.WithHint("Name a smaller range, or narrow it with `files`.")
	}
	failure = fault.New(fault.AgyFailed, "cannot gather the diff: %v", err)
	if remote := p.trees[0].Repository.PromisorRemote(ctx); remote != "" {
		return failure.WithHint("This is a partial clone, and the bridge fetches nothing. Fetch what it lacks, "+
			"with `git fetch --refetch --no-filter %s`.", text.ShellWord(remote))
	}
	return failure.WithHint("Correct what git says.")
}
