package bridge

import (
	"context"
	"fmt"
	"sync"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/items"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/task"
)

// askItems is the job of a call with a list of items, or a stream of them.
func askItems(ctx context.Context, p *plan, run *runs.Run, runner *task.Runner, perTurn int) (runs.Outcome, error) {
	job := items.NewJob(p.request.Prompt, p.spec, p.backend.Traits(), perTurn)
	if p.request.Stream != nil {
		return runs.Outcome{}, askStream(ctx, job, *p.request.Stream, run, runner)
	}
	list := p.request.Items
	if err := job.Check(list); err != nil {
		return runs.Outcome{}, err
	}
	var mu sync.Mutex // It keeps the count from going backwards.
	job.Progress = func(first int, lines []items.Line) {
		mu.Lock()
		defer mu.Unlock()
		run.SetStatus("%d of %d items", run.KeepItems(first, toItems(lines)), len(list))
	}
	// The run begins only with its first slot, so that a full queue can still turn the call away.
	begin, slot := sync.OnceFunc(func() { run.Begin(fmt.Sprintf("0 of %d items", len(list))) }), runner.Slot
	runner.Slot = func(ctx context.Context) (release func(), err error) {
		if release, err = slot(ctx); err == nil {
			begin()
		}
		return release, err
	}
	lines, err := job.AskList(ctx, runner, list)
	return runs.Outcome{Items: toItems(lines)}, err
}

func askStream(ctx context.Context, job *items.Job, s items.Stream, run *runs.Run, runner *task.Runner) error {
	if s.Earlier != nil {
		found, err := job.Resume(ctx, s.Earlier)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return fault.New(fault.InvalidArgument, "cannot read the output to resume: %v", err)
		}
		if found == 0 {
			run.Warn("the output to resume holds no JSON line that answers this prompt and schema, " +
				"so every line is asked")
		}
	}
	run.Begin("asking about each line")
	return job.AskStream(ctx, runner, s)
}

func toItems(lines []items.Line) (all []runs.Item) {
	for _, line := range lines {
		all = append(all, runs.Item{StructuredOutput: line.StructuredOutput, Error: line.Error})
	}
	return all
}
