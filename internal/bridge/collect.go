package bridge

import (
	"context"
	"errors"
	"iter"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
)

// collect answers a request that names a run, whichever process began it. If ctx ends
// first, the result is the run's progress.
func (b *Bridge) collect(ctx context.Context, request Request, hear agent.Observer) runs.Result {
	store, id := b.store(), request.RunID
	if _, err := b.Summary(id); err != nil {
		return runs.Failure(err, "")
	}
	if request.Cancel {
		if err := store.Cancel(id); err != nil {
			return runs.Failure(err, "")
		}
	}
	result, err := store.Await(ctx, id, hear)
	for errors.Is(err, runs.ErrAbandoned) && b.lifetime.Err() == nil {
		recoverErr := recoverRun(b.lifetime, store, id)
		if recoverErr != nil && !errors.Is(recoverErr, runs.ErrAlive) {
			return runs.Failure(recoverErr, "")
		}
		result, err = store.Await(ctx, id, hear)
	}
	if err != nil {
		return runs.Failure(recordError(err), "")
	}
	return result
}

// Summary describes a run that this server may see.
func (b *Bridge) Summary(id string) (runs.Summary, error) {
	s, err := b.store().Summary(id)
	if err == nil && !b.maySee(s) {
		err = runs.ErrUnknown
	}
	if err != nil {
		return runs.Summary{}, recordError(err)
	}
	return s, nil
}

func recordError(err error) error {
	if errors.Is(err, runs.ErrUnknown) {
		return fault.New(fault.InvalidArgument, "the run is unknown: %v", err).
			WithHint("Check its id. `agy-bridge runs` lists the runs.")
	}
	return fault.From(err).WithHint("Other runs are not affected. If a newer agy-bridge wrote it, use that one.")
}

func (b *Bridge) maySee(s runs.Summary) bool {
	return b.config.inRoots(s.Options.Cwd) && b.config.inRoots(s.Options.AddDirs...)
}

// Runs yields the runs that this server may see, newest first, and an error for each record that cannot be read.
func (b *Bridge) Runs() iter.Seq2[runs.Summary, error] {
	return func(yield func(runs.Summary, error) bool) {
		for s, err := range b.store().List() {
			if (err != nil || b.maySee(s)) && !yield(s, err) {
				return
			}
		}
	}
}

// Log yields the log of a run that Summary has found. With follow, it goes on until the run ends.
func (b *Bridge) Log(ctx context.Context, id string, follow bool) iter.Seq2[runs.LogEntry, error] {
	return b.store().Log(ctx, id, func() bool {
		// If its process has died, the recovery writes its last entry.
		isAlive := b.store().Alive(id) || errors.Is(recoverRun(ctx, b.store(), id), runs.ErrAlive)
		return follow && isAlive
	})
}

// sweepIfDue recovers the runs whose processes died, and removes what has expired. It works
// in the background, at most once a minute.
func (b *Bridge) sweepIfDue() {
	now, last := time.Now().UnixNano(), b.lastSweep.Load()
	if time.Duration(now-last) < min(time.Minute, b.config.KeepRuns) || !b.lastSweep.CompareAndSwap(last, now) {
		return
	}
	b.wg.Go(func() {
		for _, id := range b.store().Abandoned() {
			// Whoever looks at the run next tries again.
			b.wg.Go(func() { _ = recoverRun(b.lifetime, b.store(), id) })
		}
		b.store().Sweep(b.lifetime)
	})
}
