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
	case s.Question != "":
		stop = fault.From(stop).WithHint("answersFile has the answers so far, in no order. " +
			"To ask only for what is missing, make the same call again with this `runId`.")
	case s.Options.Isolate:
		outcome, warnings = recoverCopy(ctx, store, claim, record)
	case !s.Options.ReadOnly:
		warnings = recoverInPlace(ctx, claim)
	}
	_ = claim.Conclude(record, outcome, stop, warnings) // After a failure, this process can still load it.
	return nil
}

// recoverCopy reports on an isolated run as usual, since only the agent could write in its copy.
func recoverCopy(ctx context.Context, store *runs.Store, claim *runs.Claim, r runs.Record) (runs.Outcome, []string) {
	s, written := r.Summary, r.Result.EditedFiles
	if store.CopyOwner(s.Copy) != s.ID {
		return runs.Outcome{EditedFiles: written}, nil
	}
	made, err := workspace.OpenCopy(context.WithoutCancel(ctx), store.CopyDir(s.Copy), s.Root)
	if err != nil {
		return runs.Outcome{EditedFiles: written}, nil
	}
	w := workspace.InCopy(made, s.Options.Cwd)
	defer w.Close()
	if !made.HasFiles() {
		return runs.Outcome{EditedFiles: written}, nil
	}
	report := w.Report(ctx, &workspace.Activity{Written: w.PathsInCopy(written)}, outputs(claim))
	return runs.Outcome{EditedFiles: report.Files, Patch: report.Patch}, report.Warnings
}

// recoverInPlace keeps all that has changed since the run's snapshots, as changes that may be anyone's.
func recoverInPlace(ctx context.Context, claim *runs.Claim) (warnings []string) {
	warnings = []string{"there is no patch, and the list of edited files may be incomplete: the server died, and " +
		"later changes cannot be told from the agent's; `agy-bridge undo --all` takes out both"}
	w, err := workspace.Reopen(claim.Scratch())
	if err != nil {
		return append(warnings, "the run's snapshot cannot be read, so it cannot be undone: "+err.Error())
	}
	defer w.Close()
	return append(warnings, w.Report(ctx, &workspace.Activity{}, outputs(claim)).Warnings...)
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
