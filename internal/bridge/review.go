package bridge

import (
	"context"
	"fmt"
	"os"
	"sync"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/task"
	"agy-bridge/internal/workspace"
)

// splitReview cuts a review's diff into parts. It returns none if one conversation must take it all, or can.
func splitReview(p *plan, in input) ([]review.Part, error) {
	r := p.request
	continues := r.ConversationID != "" || p.backend.Traits().JoinsLatest
	if continues || p.editedTrees() != nil || r.Check != "" || len(r.Protect) > 0 {
		return nil, nil
	}
	room := in.room(p, review.MaxPartBytes) - len(r.Input)
	if in.diff.Size <= room || room < review.MinRoom {
		return nil, nil
	}
	file, err := os.Open(in.diff.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return review.Split(file, room)
}

// askParts is the job of a review that is split: each part is a conversation, and their findings are merged.
func askParts(ctx context.Context, p *plan, in input, run *runs.Run, runner *task.Runner) (runs.Outcome, error) {
	release, err := runner.Slot(ctx) // Reviews that are waiting must not each make a copy.
	if err != nil {
		return runs.Outcome{}, err
	}
	w, err := openWorkspace(ctx, p, run)
	release()
	if err != nil {
		return runs.Outcome{}, err
	}
	defer w.Close()
	run.Begin(fmt.Sprintf("0 of %d parts", len(in.parts)))

	// One part that fails settles the review, so the others stop spending quota.
	asking, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var mu sync.Mutex
	var did workspace.Activity
	finished := 0
	runner.Emit = func(e agent.Event) {
		mu.Lock()
		defer mu.Unlock()
		did.Observe(e)
		run.Emit(e)
	}
	parts := func(yield func(task.Part[review.Review]) bool) {
		for i := range in.parts {
			part := func(ctx context.Context, runTask task.RunFunc) (review.Review, error) {
				found, err := askPart(ctx, p, in, i, w, run, runTask)
				if err != nil {
					failure := fault.From(err)
					failure.Message = fmt.Sprintf("part %d of %d: %s", i+1, len(in.parts), failure.Message)
					fail(failure)
					return found, err
				}
				mu.Lock()
				defer mu.Unlock()
				finished++
				run.SetStatus("%d of %d parts", finished, len(in.parts))
				return found, nil
			}
			if asking.Err() != nil || !yield(part) {
				return
			}
		}
	}
	var reviews []review.Review
	for found, err := range task.Map(asking, runner, parts) {
		if err != nil {
			fail(err)
		}
		reviews = append(reviews, found)
	}

	report := w.Report(ctx, &did, outputs(run.Claim))
	run.Warn(report.Warnings...)
	return runs.Outcome{Answer: review.Merge(reviews).JSON(), EditedFiles: report.Files, Patch: report.Patch},
		context.Cause(asking)
}

func askPart(
	ctx context.Context, p *plan, in input, part int, w *workspace.Workspace, run *runs.Run, runTask task.RunFunc,
) (review.Review, error) {
	var q question
	turns, err := runTask(ctx, func() (_ task.Task, err error) {
		q, err = newQuestion(p, in, part, w, proof{})
		return q.task, err
	})
	run.Warn(q.warnings(turns, err)...)
	if err != nil {
		return review.Review{}, err
	}
	value, _ := q.answer.Result(turns, nil)
	return review.Parse(value)
}
