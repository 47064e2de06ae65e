package bridge

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/evidence"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/files"
	"agy-bridge/internal/review"
	"agy-bridge/internal/task"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// question is the task of one conversation, with all the conditions of its SUCCESS.
type question struct {
	task   task.Task
	answer *task.Answer
	// diffSuffices says that the agent has what it needs in its messages, even if its tools fail.
	diffSuffices bool
}

// newQuestion returns the call's question, or that of the review's part with this index.
func newQuestion(p *plan, in input, part int, w *workspace.Workspace, pr proof) (question, error) {
	data, quotable, err := in.load(p, part)
	if err != nil {
		return question{}, err
	}
	scope, isReview := p.scopeIn(w), p.request.isReview()
	if scope.Lent, err = in.missingFromCopy(scope); err != nil {
		return question{}, err
	}
	binaries := files.NewBinaries(scope, in.files)
	q := question{
		task:         task.Task{Spec: p.spec, SingleUse: p.isolate}, // A copy's files go with the run.
		answer:       &task.Answer{Schema: p.spec.Schema.With(evidence.NewSources(scope, quotable...).LookUp)},
		diffSuffices: in.diff != nil && (isReview || !p.mayEdit()),
	}
	t := &q.task
	t.Spec.Dirs, t.Spec.Relocation = w.Dirs, scope.Relocation
	notes := slices.Concat([]string{in.prompt(p), binaries.Note(), describeRoot(p, w)}, pr.notes())
	t.Lead, t.Message = task.Spread(text.Paragraphs(notes...), data, p.backend.Traits().Room(p.spec.Schema))
	if t.Lead != nil && !p.backend.Traits().TakesInputInParts {
		return question{}, fault.New(fault.InvalidArgument, "the input does not fit in one message beside the prompt").
			WithHint(tooLargeHint)
	}

	if !q.diffSuffices {
		t.Conditions = append(t.Conditions, task.ToolsWorked)
	}
	if isReview {
		t.Conditions = append(t.Conditions, review.SawWholeDiff)
		q.answer.Verify = func(ctx context.Context, value jsontext.Value) answer.Verdict {
			return review.Verify(ctx, in.diff, value)
		}
	}
	t.Conditions = append(t.Conditions, binaries.Check, q.answer.Check)
	t.Conditions = append(t.Conditions, pr.conditions()...)
	return q, nil
}

// warnings say which failures of the agent's tools did not fail its task, which ended with err.
func (q question) warnings(turns []agent.Turn, err error) (warnings []string) {
	tools := agent.Tools(turns)
	if failure := task.CheckTools(tools); q.diffSuffices && err == nil && failure != nil {
		warnings = append(warnings, fault.From(failure).Message+"; the answer rests on the diff alone")
	}
	if failed := task.FailedEdits(tools); failed != nil && q.task.Spec.Access != agent.ReadOnly {
		warnings = append(warnings,
			"an edit failed, and no later one is known to have made it good: "+text.List(failed))
	}
	return warnings
}

// describeRoot tells the agent where the repository is, when the message's paths depend on that.
func describeRoot(p *plan, w *workspace.Workspace) string {
	switch {
	case p.isolate:
		return fmt.Sprintf("You work in %s, a private copy of the repository %s. "+
			"Use the copy for any path in that repository. It lacks the files that git ignores, "+
			"unless .worktreeinclude lists them or a check needs them.", w.Relocation().To, p.next.Root)
	case p.request.Diff != "":
		return "The repository's root is " + p.trees[0].Dir
	default:
		return ""
	}
}
