package bridge

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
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
		file, err := b.answersOf(ctx, r.RunID, job.Question)
		if err != nil {
			return err
		}
		defer file.Close()
		earlier = file
	}

	if err = os.MkdirAll(run.Scratch(), 0o700); err == nil {
		job.Store, err = items.CreateStore(run.AnswersPath(), filepath.Join(run.Scratch(), "answers"))
	}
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
			return cmp.Or(ctx.Err(), error(fault.New(fault.InvalidArgument, "cannot resume: %v", err)))
		}
		if found == 0 {
			run.Warn("what is resumed holds no JSON line that answers this prompt and schema, so every item is asked")
		}
	}
	// Only now may a later run resume this one, since it has all that the earlier one had.
	run.Describe(func(s *runs.Summary) { s.Question = job.Question })
	return nil
}

// answersOf opens the answers of a run that has ended.
func (b *Bridge) answersOf(ctx context.Context, id, question string) (*os.File, error) {
	if id == LastRun && b.config.ForUser {
		for s, err := range b.Runs() {
			if err == nil && s.Question == question {
				return b.answersOf(ctx, s.ID, question)
			}
		}
		return nil, fault.New(fault.InvalidArgument, "no run on record has this prompt, schema and model").
			WithHint("Ask just as before, or leave out --resume.")
	}
	s, err := b.Summary(id)
	if err != nil {
		return nil, err
	}
	if s.Status == runs.Running && b.isAtWork(ctx, id) {
		return nil, fault.New(fault.Busy, "the run %s has not ended", id).WithHint("Wait for it, or cancel it.")
	}
	file, err := os.Open(b.store().AnswersPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(fault.InvalidArgument, "the run %s stored no answers", id).
			WithHint("Only a run with a file of items, or one of `agy-bridge each`, can be resumed.")
	}
	return file, err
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
