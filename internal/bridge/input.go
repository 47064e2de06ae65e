package bridge

import (
	"context"
	"fmt"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/files"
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

const tooLargeHint = "Send less. The agent can search a large file that is in the workspace, " +
	"and items take many pieces one by one."

// checkSize refuses an input that the agent could not be sent whole.
func (in input) checkSize(p *plan) error {
	size, limit := len(p.request.Input), in.limit(p)
	for _, f := range in.files {
		size += len(f.Text)
	}
	if in.diff != nil {
		size += in.diff.Size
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

// limit is how much piped text, files and diff one conversation can be sent.
func (in input) limit(p *plan) int {
	if p.backend.Traits().TakesInputInParts {
		return MaxInputBytes
	}
	return max(0, in.room(p, MaxInputBytes))
}

// room is how much piped text, files and diff a message has room for, if it may have most bytes in all.
func (in input) room(p *plan, most int) int {
	const notes = 1500 // These are the headings, and where the repository is.
	return min(p.backend.Traits().Room(p.spec.Schema), most) - notes - len(in.prompt(p)) - len(in.introduction())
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

// load returns the data of a conversation, and the texts in it that an answer may quote. part is the index
// of the review's part, if it has any.
func (in input) load(p *plan, part int) (data string, quotable []string, _ error) {
	quotable = []string{p.request.Prompt, p.request.Input}
	if in.diff == nil {
		for _, f := range in.files {
			quotable = append(quotable, f.Text)
		}
		// Numbers on the lines help an agent to cite them, but must not make its input too large.
		shown := files.Show(in.files, p.spec.Schema.Uses(answer.CitationFormat))
		if len(shown) > in.limit(p) {
			shown = files.Show(in.files, false)
		}
		return text.Paragraphs(p.piped(), shown), quotable, nil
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
