package bridge

import (
	"context"
	"errors"
	"iter"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/workspace"
)

const (
	// pollEvery is how often the record of another process's run is read again.
	pollEvery  = 50 * time.Millisecond
	sweepEvery = time.Minute
)

// collect answers a request that names a run, whichever process began it.
func (b *Bridge) collect(ctx context.Context, request Request, progress func(string)) Result {
	if found, ok := b.live.Load(request.RunID); ok {
		r := found.(*run)
		if request.Cancel {
			return r.stop()
		}
		return r.await(ctx, request.Wait, r.watch(), progress)
	}
	if request.Cancel {
		request.Wait = nil
	}
	waiting, cancel := withWait(ctx, request.Wait)
	defer cancel()
	for lastSaid, lastBeat := "", time.Now(); ; {
		result, err := b.load(request.RunID)
		if err == nil && result.Status == Running && !b.store().Alive(request.RunID) {
			b.recoverRun(ctx, request.RunID)
			result, err = b.load(request.RunID)
		}
		switch {
		case err != nil:
			return Failure(err)
		case result.Status != Running:
			return result
		case request.Cancel:
			if err := b.store().AskToCancel(request.RunID); err != nil {
				return Failure(fault.New(fault.AgyFailed, "cannot ask the server that has the run to cancel it: %v", err))
			}
		case result.Activity != lastSaid:
			lastSaid = result.Activity
			progress(lastSaid)
		case time.Since(lastBeat) >= heartbeat:
			lastBeat = time.Now()
			progress(pulse(result))
		}
		select {
		case <-waiting.Done():
			result.Items = nil
			return result
		case <-time.After(pollEvery):
		}
	}
}

// load reads the record of a run that this server may see.
func (b *Bridge) load(id string) (Result, *fault.Error) {
	record, result, err := b.read(id)
	switch {
	case errors.Is(err, runs.ErrUnknown) || err == nil && !b.maySee(record):
		return Result{}, badArgument("runId", "is unknown: %v", runs.ErrUnknown).WithHint("Check runId against agy://runs.")
	case err != nil:
		return Result{}, fault.New(fault.AgyFailed, "%v", err).WithHint("Other runs are not affected. If a newer agy-bridge wrote it, use that one.")
	}
	return result, nil
}

func (b *Bridge) read(id string) (_ runs.Run, result Result, _ error) {
	record, err := b.store().Load(id)
	if err != nil {
		return runs.Run{}, result, err
	}
	if err := json.Unmarshal(record.Result, &result); err != nil || !slices.Contains([]Status{Success, Error, Running}, result.Status) {
		return runs.Run{}, Result{}, errors.Join(errors.New("the record of "+id+" holds no result that can be read"), err)
	}
	if result.Status == Running {
		result.DurationSeconds = secondsSince(record.Run.Started)
	}
	return record.Run, result, nil
}

func (b *Bridge) maySee(r runs.Run) bool {
	return b.config.inRoots(r.Options.Cwd) && b.config.inRoots(r.Options.AddDirs...)
}

// recoverRun completes the record of a run whose process died, and clears up after it.
// It reports false, having done nothing, if some process is at work on the run.
func (b *Bridge) recoverRun(ctx context.Context, id string) bool {
	store := b.store()
	claim, err := store.Adopt(ctx, id)
	if claim == nil {
		return err != nil // Whoever looks at the run next tries again.
	}
	defer claim.Release()
	record, result, err := b.read(id)
	if err != nil {
		return true
	}
	made, err := workspace.OpenCopy(paths.Resolve(store.CopyDir(record.Copy)))
	hasCopy := err == nil && store.OwnsCopy(id, record.Copy) && made.HasFiles()
	if result.Status != Running {
		if hasCopy && !slices.Contains(result.Warnings, keptWarning(made)) {
			_ = made.RemoveFiles() // What stays goes when the record expires.
		}
		return true
	}

	// Only the agent could write in a copy, so its patch can still be made. The workspace itself may have moved on.
	result = asCancelled(record, result)
	if hasCopy {
		for i, path := range result.EditedFiles {
			if name, inside := paths.Relative(record.Root, path); inside {
				result.EditedFiles[i] = filepath.Join(made.Root, name)
			}
		}
		cleanUp := editsIn(made, record.Root, record.Options.Cwd).addChanges(ctx, &result, claim.PatchPath(), nil)
		defer cleanUp()
	} else if !record.Options.ReadOnly && !record.Options.Isolate {
		result.warn("there is no patch, and editedFiles may be incomplete: the server died, and later changes cannot be told from the agent's")
	}
	_ = claim.Save(describeRun(record, result), result.JSON()) // After a failure, this process can still load it.
	return true
}

// asCancelled turns the last progress of a run whose process died into its result.
func asCancelled(record runs.Run, result Result) Result {
	cause := fault.New(fault.Cancelled, "the server that had this run ended before the run did")
	result.DurationSeconds = record.Seconds
	if result.Items != nil {
		return concludeItems(result, cause)
	}
	return result.failedAfter(cause, true, !record.Options.ReadOnly)
}

// awaitRecovery returns once a run has its result, and nobody is clearing up after it.
func (b *Bridge) awaitRecovery(ctx context.Context, id string) {
	for !b.recoverRun(ctx, id) && ctx.Err() == nil {
		time.Sleep(pollEvery)
	}
}

// sweepIfDue recovers the runs whose processes died, and removes what has expired. It works
// in the background, at most once a minute.
func (b *Bridge) sweepIfDue() {
	now, last := time.Now().UnixNano(), b.lastSweep.Load()
	if time.Duration(now-last) < min(sweepEvery, b.config.KeepRuns) || !b.lastSweep.CompareAndSwap(last, now) {
		return
	}
	b.inBackground(func() {
		for _, id := range b.store().Abandoned() {
			b.inBackground(func() { b.recoverRun(b.lifetime, id) })
		}
		b.store().Sweep(b.lifetime)
	})
}

// inBackground does work that no caller waits for, so a panic in it is only logged.
func (b *Bridge) inBackground(work func()) {
	b.working.Go(func() {
		defer b.recoverPanic(func(*fault.Error) {})
		work()
	})
}

// Runs yields the runs that this server may see, newest first, and an error for each record that cannot be read.
func (b *Bridge) Runs() iter.Seq2[runs.Run, error] {
	return func(yield func(runs.Run, error) bool) {
		for r, err := range b.store().List() {
			if r.Status == runs.Running && !b.store().Alive(r.ID) {
				if again, _, err := b.read(r.ID); err == nil && again.Status != runs.Running { // It finished just now.
					r = again
				} else {
					r.Status, r.Code = string(Error), string(fault.Cancelled)
				}
			}
			if (err != nil || b.maySee(r)) && !yield(r, err) {
				return
			}
		}
	}
}
