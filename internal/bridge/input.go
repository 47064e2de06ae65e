package bridge

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// input is what the agent is told at first: the prompt, with any piped text and diff.
type input struct {
	message agent.Message
	diff    *workspace.Diff
	// attachment is the file that holds what did not fit in the message, if there is one.
	attachment string
	// reads is the least number of reads that could show all of the attachment.
	reads int
}

// One read by a file tool shows no more than this, though its step gives the whole file's size.
const linesPerRead, bytesPerRead = 800, 46_080

// gatherInput takes the diff, and keeps its files in the run's scratch folder.
func gatherInput(ctx context.Context, p *plan, run *runs.Run) (in input, err error) {
	r := p.request
	var change string
	if r.Diff != "" {
		in.diff, err = p.trees[0].Repository.Diff(ctx, r.Diff, filepath.Join(run.Scratch(), "diff"), p.rules.Denies)
		if err != nil {
			return in, diffError(ctx, r.Diff, err)
		}
		run.Warn(in.diff.Warnings()...)
		change = review.Describe(in.diff)
	}
	in.message = agent.Message{Text: text.Paragraphs(r.Prompt, r.Input), Data: change, HasInput: r.Input+change != ""}
	if !in.message.HasInput || len(in.message.Text)+len(change) <= p.backend.Traits().Room(p.spec.Schema) {
		return in, nil
	}

	// The random part keeps a command that names some other file from counting as a read of this one.
	in.attachment = filepath.Join(run.Scratch(), "attachment", "input-"+strings.ToLower(rand.Text()[:8])+".txt")
	content := text.Paragraphs(r.Input, change)
	err = errors.Join(os.MkdirAll(filepath.Dir(in.attachment), 0o700),
		os.WriteFile(in.attachment, []byte(content), 0o600))
	if err != nil {
		return in, fmt.Errorf("cannot write the input, which is too large for a message, to a file: %w", err)
	}
	lines := strings.Count(content, "\n") + 1
	in.reads = 1 + max((lines-2)/linesPerRead, (len(content)-1)/bytesPerRead)
	in.message.Text = cmp.Or(r.Prompt, "Do what the input asks.")
	in.message.Data = fmt.Sprintf("The input for this task is too large for a message, "+
		"so it is in the file %s (%d lines). "+
		"Read all of it before you answer: one read shows at most %d lines.", in.attachment, lines, linesPerRead)
	return in, nil
}

func (in input) showsDiff() bool {
	return in.diff != nil && len(in.diff.Text) > 0 && in.attachment == ""
}

// readable lists the folders that the agent needs for its input.
func (in input) readable() []string {
	if in.attachment == "" {
		return nil
	}
	return []string{filepath.Dir(in.attachment)}
}

// wasRead is the condition that the agent read the attachment often enough to have seen all of it.
func (in input) wasRead(_ context.Context, turns []agent.Turn) error {
	missing := in.reads
	for _, call := range agent.Tools(turns) {
		failed := call.Outcome != agent.Succeeded || call.ExitCode != nil && *call.ExitCode != 0
		if !failed && slices.Contains(call.Paths, in.attachment) {
			missing--
		}
	}
	if missing <= 0 {
		return nil
	}
	return fault.New(fault.ToolsFailed,
		"the input was too large for a message, and the agent answered without reading all of the file that held it").
		WithHint("Do not act on the response. Try again with a smaller input, " +
			"or tell the agent to read the whole file first.")
}

func diffError(ctx context.Context, revision string, err error) error {
	failure := fault.BadArgument("diff", "%q: %v", revision, err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, workspace.ErrUnknownRevision), errors.Is(err, workspace.ErrNoMergeBase):
		return failure.WithHint("Check the name. A shallow clone, as CI makes, lacks other branches and their " +
			"history: fetch them, as with `git fetch --unshallow`.")
	case errors.Is(err, workspace.ErrEmptyDiff):
		return failure.WithHint("HEAD means the uncommitted work. " +
			"For committed work, name the base branch, which a shallow clone must fetch first.")
	case errors.Is(err, workspace.ErrDiffTooLarge):
		return failure.WithHint("Name a smaller range.")
	default:
		return fault.New(fault.AgyFailed, "cannot gather the diff: %v", err).
			WithHint("Correct what git says. A partial clone must have fetched the files of both sides.")
	}
}
