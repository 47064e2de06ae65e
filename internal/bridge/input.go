package bridge

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/files"
	"agy-bridge/internal/pattern"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// MaxInputBytes bounds what one conversation is sent besides its prompt: piped text, files and a diff.
const MaxInputBytes = 1_000_000

// input is what the bridge shows the agent of the workspace: a change, or some files, or neither.
type input struct {
	diff *workspace.Diff
	// rules are the team's, for a review. parts are set if that takes several conversations.
	rules string
	parts []review.Part

	files []files.File
}

// gatherInput reads the input, or refuses the call. A diff stays in the run's scratch folder.
func gatherInput(ctx context.Context, p *plan, run *runs.Run) (in input, err error) {
	switch {
	case p.request.Diff != "":
		err = in.readDiff(ctx, p, run)
	case len(p.request.Files) > 0 && !p.continuesCopy(): // A copy's files can be read only when it is open.
		err = in.readFiles(ctx, p, p.scope(), run)
	}
	if err == nil && in.parts == nil {
		err = in.checkSize(p)
	}
	return in, err
}

// refresh reads the files as the agent will find them: in its conversation's copy, or after the editors ahead of it.
func (in *input) refresh(ctx context.Context, p *plan, w *workspace.Workspace, hasWaited bool, run *runs.Run) error {
	if in.diff != nil || len(p.request.Files) == 0 || !hasWaited && !p.continuesCopy() {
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

func (in *input) readDiff(ctx context.Context, p *plan, run *runs.Run) (err error) {
	r := p.request
	options := workspace.DiffOptions{Revision: r.Diff, Dir: filepath.Join(run.Scratch(), "diff"),
		Picks: func(string) bool { return true }, Denies: p.rules.Denies}
	if len(r.Files) > 0 {
		set, err := pattern.Compile(r.Files, r.Cwd, nil)
		if err != nil {
			return fault.BadArgument("files", "%v", err)
		}
		options.Picks = func(path string) bool { return set.Match(path, false) }
	}
	if in.diff, err = p.trees[0].Repository.Diff(ctx, options); err != nil {
		return diffError(ctx, r, err)
	}
	run.Warn(in.diff.Warnings()...)
	if !r.isReview() {
		return nil
	}
	if in.rules, err = review.Rules(ctx, in.diff); err != nil {
		return err
	}
	in.parts, err = splitReview(p, *in)
	return err
}

func (in *input) readFiles(ctx context.Context, p *plan, scope files.Scope, run *runs.Run) error {
	found, err := scope.Select(ctx, p.request.Files, MaxInputBytes)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, files.ErrTooLarge):
		return fault.BadArgument("files", "%v: together they may have %d bytes", err, MaxInputBytes).
			WithHint(tooLargeHint)
	case errors.Is(err, files.ErrDenied):
		return notAllowed("`files` %v", err).WithHint("Leave that file out.")
	case err != nil:
		return fault.BadArgument("files", "%v", err)
	}
	for _, f := range found.Files {
		if traits := p.backend.Traits(); f.IsBinary && !f.IsImage && traits.OpensOnlyImages {
			return fault.BadArgument("files", "matches %q, and %s reads no binary but an image", f.Name, traits.Name)
		}
	}
	if found.Skipped != nil {
		run.Warn("`files` leaves out what cannot be shown: " + text.ListWithin(found.Skipped, 4000))
	}
	in.files = found.Files
	return nil
}

const tooLargeHint = "Send less. The agent can search a large file that is in the workspace, " +
	"and items take many pieces one by one."

// checkSize refuses an input that the agent could not be sent whole.
func (in input) checkSize(p *plan) error {
	size, limit := len(p.request.Input)+len(in.showFiles(p)), MaxInputBytes
	if in.diff != nil {
		size += in.diff.Size
	}
	if traits := p.backend.Traits(); !traits.TakesInputInParts {
		limit = max(0, traits.Room(p.spec.Schema)-len(in.prompt(p))-len(in.introduction()))
	}
	if size <= limit {
		return nil
	}
	err := fault.New(fault.InvalidArgument, "the input has %d bytes, and at most %d can be sent", size, limit)
	if p.request.isReview() {
		return err.WithHint("A review of up to %d MiB is split into parts, if it has `readOnly` or `isolate`, "+
			"a short prompt, and no `conversationId`, `check` or `protect`.", workspace.MaxDiffBytes>>20)
	}
	return err.WithHint(tooLargeHint)
}

// prompt is the task, with all that tells the agent how to do it.
func (in input) prompt(p *plan) string {
	return text.Paragraphs(p.request.Prompt, in.rules, p.spec.Schema.EvidenceNote())
}

// introduction is what goes ahead of a diff, or of each part of one.
func (in input) introduction() string {
	if in.diff == nil {
		return ""
	}
	return review.Introduce(in.diff) + "\n\n"
}

// piped is what the command line was piped, as the agent is told it.
func (p *plan) piped() string {
	if p.request.isReview() {
		return review.Context(p.request.Input)
	}
	return p.request.Input
}

func (in input) showFiles(p *plan) string {
	return files.Show(in.files, p.spec.Schema.Uses(answer.CitationFormat))
}

// load returns the data of a conversation, and the texts in it that an answer may quote. part is the index
// of the review's part, if it has any.
func (in input) load(p *plan, part int) (data string, quotable []string, _ error) {
	quotable = []string{p.request.Prompt, p.request.Input}
	if in.diff == nil {
		for _, f := range in.files {
			quotable = append(quotable, f.Text)
		}
		return text.Paragraphs(p.piped(), in.showFiles(p)), quotable, nil
	}
	parts := in.parts
	if parts == nil {
		parts = []review.Part{review.Whole(in.diff.Size)}
	}
	change, err := parts[part].Text(in.diff.Path)
	if err != nil {
		return "", nil, fmt.Errorf("cannot read the diff back: %w", err)
	}
	data = text.Paragraphs(p.piped(), in.introduction()+review.Heading(part+1, len(parts))+change)
	return data, append(quotable, change), nil
}

// scope is the workspace, in the user's own directories.
func (p *plan) scope() files.Scope { return files.Scope{Dirs: p.spec.Dirs, Denies: p.rules.Denies} }

// scopeIn is the workspace as the agent sees it.
func (p *plan) scopeIn(w *workspace.Workspace) files.Scope {
	scope := files.Scope{Dirs: w.Dirs, Denies: p.rules.Denies}
	if p.isolate {
		scope.Relocation = agent.Relocation{From: p.next.Root, To: w.CopyRoot()}
	}
	return scope
}

func diffError(ctx context.Context, r Request, err error) error {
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
	default:
		return fault.New(fault.AgyFailed, "cannot gather the diff: %v", err).
			WithHint("Correct what git says. A partial clone must have fetched the files of both sides.")
	}
}
