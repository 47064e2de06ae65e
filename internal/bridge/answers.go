package bridge

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/items"
	"agy-bridge/internal/runs"
)

// LastRun stands, on the command line, for the id of the newest run that fits.
const LastRun = "last"

// openAnswers gives a job its store, with the answers of any run or output that it resumes.
func (b *Bridge) openAnswers(ctx context.Context, r Request, job *items.Job, run *runs.Run) (err error) {
	var earlier io.Reader
	if r.Stream != nil {
		earlier = r.Stream.Earlier
	}
	if r.RunID != "" {
		id, err := b.findResumed(ctx, r.RunID, job.Question)
		if err != nil {
			return err
		}
		stored, err := items.OpenStored(storePaths(b.store(), id))
		if errors.Is(err, fs.ErrNotExist) {
			return fault.New(fault.InvalidArgument, "the run %s stored no answers", id).
				WithHint("Only a run with a file of items, or one of `agy-bridge each`, can be resumed.")
		}
		if err != nil {
			return err
		}
		defer stored.Close()
		earlier = stored
	}

	job.Store, err = items.CreateStore(storePaths(b.store(), run.ID), filepath.Join(run.Scratch(), "answers"))
	switch {
	case err != nil && r.Stream != nil && earlier == nil: // The command line has its output all the same.
		run.Warn(fault.From(cannotStore(err)).Message)
		return nil
	case err != nil:
		return cannotStore(err)
	case earlier != nil:
		found, err := job.Resume(ctx, earlier)
		if err != nil {
			_ = job.Store.Close(false) // The first error is the one to tell.
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return fault.New(fault.InvalidArgument, "cannot resume: %v", err)
		}
		if found == 0 {
			run.Warn("the earlier run or output has no answer to this prompt and schema, so every item is asked")
		}
	}
	// Only now may a later run resume this one, since it has all that the earlier one had.
	run.Describe(func(s *runs.Summary) { s.Question = job.Question })
	return nil
}

func storePaths(store *runs.Store, id string) items.StorePaths {
	return items.StorePaths{Answers: store.AnswersPath(id), Inherited: store.InheritedPath(id)}
}

// findResumed returns the id of the run that a job is to resume, which must have ended.
func (b *Bridge) findResumed(ctx context.Context, id, question string) (string, error) {
	if id == LastRun && b.config.ForUser {
		for s, err := range b.Runs() {
			if err == nil && s.Question == question {
				return b.findResumed(ctx, s.ID, question)
			}
		}
		return "", fault.New(fault.InvalidArgument, "no run on record has this prompt, schema and model").
			WithHint("Ask just as before, or leave out --resume.")
	}
	s, err := b.Summary(id)
	if err == nil && s.Status == runs.Running && b.isAtWork(ctx, id) {
		err = fault.New(fault.Busy, "the run %s has not ended", id).WithHint("Wait for it, or cancel it.")
	}
	return id, err
}

// isAtWork tells a run that is going on from one that a sweep is just recovering, which takes a moment.
func (b *Bridge) isAtWork(ctx context.Context, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return awaitRecovery(ctx, b.store(), id) != nil
}

// closeAnswers ends a job's store. isComplete says that every item has had its line.
func closeAnswers(r Request, job *items.Job, run *runs.Run, isComplete bool) error {
	if job.Store == nil {
		return nil
	}
	err := job.Store.Close(isComplete)
	if err != nil && r.Stream != nil {
		run.Warn(fault.From(cannotStore(err)).Message)
		return nil
	}
	if err != nil {
		return cannotStore(err)
	}
	return nil
}

func cannotStore(err error) error {
	return fault.New(fault.AgyFailed, "cannot store the job's items and answers: %v", err).
		WithHint("Ask the user to free some space in the state folder.")
}
