package bridge

import (
	"context"
	"errors"
	"time"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/items"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/workspace"
)

// recoverRun completes the record of a run whose process died, and clears up after it. It
// fails with runs.ErrAlive, having done nothing, if some process is at work on the run.
func recoverRun(ctx context.Context, store *runs.Store, id string) (err error) {
	defer fault.Recover(&err)
	claim, err := store.Adopt(ctx, id)
	if err != nil {
		return err
	}
	defer claim.Release()
	record, err := store.Load(id)
	if errors.Is(err, runs.ErrUnknown) {
		claim.Discard()
	}
	if err != nil {
		return err
	}
	s := record.Summary
	defer tidyCopy(store, s)
	if s.Status != runs.Running {
		return nil
	}

	var stop error = fault.New(fault.Cancelled, "the server that had this run ended before the run did")
	outcome := runs.Outcome{EditedFiles: record.Result.EditedFiles}
	var warnings []string
	switch {
	case record.Result.Items != nil:
		outcome.Items, stop = withGapsFilled(record.Result.Items, stop)
	case s.Options.Isolate:
		// Only the agent could write in a copy, so its patch can still be made.
		made, err := workspace.OpenCopy(store.CopyDir(s.Copy))
		if err == nil && store.CopyOwner(s.Copy) == id && made.HasFiles() {
			w := workspace.InCopy(made, s.Root, s.Options.Cwd)
			report := w.Report(ctx, claim.PatchPath(), w.InCopy(outcome.EditedFiles), false)
			outcome.EditedFiles, outcome.Patch, warnings = report.Files, report.Patch, report.Warnings
		}
	case !s.Options.ReadOnly:
		warnings = []string{"there is no patch, and editedFiles may be incomplete: " +
			"the server died, and later changes cannot be told from the agent's"}
	}
	_ = claim.Conclude(record, outcome, stop, warnings) // After a failure, this process can still load it.
	return nil
}

// withGapsFilled gives an error to each item that had no outcome when stop ended its run.
func withGapsFilled(all []runs.Item, stop error) ([]runs.Item, error) {
	counts := items.Counts{Stop: stop}
	for i, item := range all {
		if item.IsOpen() {
			all[i].Error = items.Unasked(stop)
		}
		counts.Add(all[i].Error)
	}
	return all, counts.Err()
}

// awaitRecovery returns once a run has its result, and nobody is clearing up after it. The id may be empty.
func awaitRecovery(ctx context.Context, store *runs.Store, id string) error {
	for id != "" && errors.Is(recoverRun(ctx, store, id), runs.ErrAlive) && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	return ctx.Err()
}

// tidyCopy frees the space of a finished run's copy, unless a later run has taken it over.
func tidyCopy(store *runs.Store, s runs.Summary) {
	if s.Copy != "" && store.CopyOwner(s.Copy) == s.ID {
		workspace.TidyCopy(store.CopyDir(s.Copy))
	}
}
