package bridge

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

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
	r, repository := p.request, p.trees[0].Repository
	failure := fault.New(fault.InvalidArgument, "cannot take the diff %q: %v", r.Diff, err)
	lacksHistory := errors.Is(err, workspace.ErrUnknownRevision) || errors.Is(err, workspace.ErrNoMergeBase)
	switch isEmpty := errors.Is(err, workspace.ErrEmptyDiff); {
	case ctx.Err() != nil:
		return ctx.Err()
	case lacksHistory && repository.IsShallow():
		return failure.WithHint("This is a shallow clone, which lacks other branches and their history. Fetch them, " +
			"with `git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`.")
	case lacksHistory:
		return failure.WithHint("Check the name. A branch of a remote must be fetched first, " +
			"and a shallow clone needs its history.")
	case isEmpty && r.AllowEmpty:
		return err
	case isEmpty && len(r.Files) > 0:
		return failure.WithHint("Check the revision, and that `files` matches a changed path, from `cwd`.")
	case isEmpty && r.Diff == workspace.Staged:
		return failure.WithHint("Stage the change with `git add`.")
	case isEmpty:
		return failure.WithHint("HEAD means the uncommitted work. For committed work, name the base branch.")
	case errors.Is(err, workspace.ErrDiffTooLarge):
		return failure.WithHint("Name a smaller range, or narrow it with `files`.")
	}
	failure.Code = fault.AgyFailed
	if remote := repository.PromisorRemote(ctx); remote != "" {
		return failure.WithHint("This is a partial clone, and the bridge fetches nothing. `git diff --shortstat %s` "+
			"fetches the changed files. If that is not enough, `git fetch --refetch --no-filter %s` fetches all.",
			diffWords(r.Diff), text.ShellWord(remote))
	}
	return failure.WithHint("Correct what git says.")
}

// diffWords returns the arguments with which `git diff` compares the same two sides as a revision.
func diffWords(revision string) string {
	switch {
	case revision == workspace.Staged:
		return "--cached"
	case strings.Contains(revision, ".."):
		return text.ShellWord(revision)
	default:
		return "--merge-base " + text.ShellWord(revision)
	}
}
