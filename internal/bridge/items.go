package bridge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/files"
	"agy-bridge/internal/items"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/task"
)

// Stream is the command line's end of a job with items. Reads and writes that can block must end
// when the job is cancelled.
type Stream struct {
	// Input has the items. Path names its file, and is empty for a pipe, which has an item on each line.
	Input io.Reader
	Path  string
	// Earlier, which may be nil, is an earlier output whose answers need not be asked for again.
	Earlier io.Reader
	// Begin is told the items' form, and the answer's properties, before any line is written.
	Begin func(_ context.Context, _ *items.Source, properties []string) error
	// Write is given every line once, in order.
	Write func(context.Context, []items.Line) error
}

// askItems is the job of a call with items.
func (b *Bridge) askItems(ctx context.Context, p *plan, run *runs.Run, runner *task.Runner) (runs.Outcome, error) {
	job := items.NewJob(p.request.Prompt, p.spec, p.backend.Traits(), p.scope(), b.config.ItemsPerTurn)
	job.Warn = run.Warn
	if p.request.Items != nil {
		return askList(ctx, job, p.request.Items, run, runner)
	}
	_ = os.MkdirAll(run.Scratch(), 0o700) // Whatever needs it will say why it is missing.
	source, closeSource, err := openSource(ctx, p, run)
	if err != nil {
		return runs.Outcome{}, err
	}
	defer closeSource()
	if err := b.openAnswers(ctx, p.request, job, run); err != nil {
		return runs.Outcome{}, err
	}
	counts, err := askSource(ctx, p, job, source, run, runner)
	if closeErr := closeAnswers(p.request, job, run, err == nil); err == nil {
		err = closeErr
	}
	if err != nil || counts.Failed == 0 {
		return runs.Outcome{}, err
	}
	failure := fault.From(counts.Err())
	if p.request.Stream == nil {
		failure.Hint += " To ask only for what is missing, make the same call again with this `runId`."
	}
	return runs.Outcome{}, failure
}

// askList keeps the outcomes in the run's record, and gives them in its result.
func askList(ctx context.Context, job *items.Job, list []string, run *runs.Run, r *task.Runner) (runs.Outcome, error) {
	if err := job.Check(list); err != nil {
		return runs.Outcome{}, err
	}
	count := countItems(len(list), run, r)
	job.Settled = func(lines []items.Line) {
		for _, line := range lines {
			run.KeepItem(line.Index, itemOf(line))
		}
		count(lines)
	}
	var all []runs.Item
	counts, err := job.Run(ctx, context.WithoutCancel(ctx), r, items.FromList(list), func(lines []items.Line) error {
		for _, line := range lines {
			all = append(all, itemOf(line))
		}
		return nil
	})
	if err != nil {
		return runs.Outcome{}, err
	}
	return runs.Outcome{Items: all}, counts.Err()
}

func itemOf(line items.Line) runs.Item {
	return runs.Item{StructuredOutput: line.StructuredOutput, Error: line.Error}
}

// askSource gives the lines to the job's store, and to the command line if there is one.
func askSource(
	ctx context.Context, p *plan, job *items.Job, source *items.Source, run *runs.Run, runner *task.Runner,
) (items.Counts, error) {
	job.Settled = countItems(source.Total, run, runner)
	stream := p.request.Stream
	if stream == nil {
		return job.Run(ctx, context.WithoutCancel(ctx), runner, source, job.Store.WriteInOrder)
	}
	run.Begin("reading the items") // A pipe may take its time.
	if err := stream.Begin(ctx, source, p.spec.Schema.Properties()); err != nil {
		return items.Counts{}, err
	}
	return job.Run(ctx, ctx, runner, source, func(lines []items.Line) error {
		_ = job.Store.WriteInOrder(lines) // The output matters more than our copy of it, whose failure gets a warning.
		return stream.Write(ctx, lines)
	})
}

// countItems has the run's status count the lines that it is given, out of total unless that is negative. The
// run begins only with its first slot, so that a full queue can still turn the call away.
func countItems(total int, run *runs.Run, runner *task.Runner) func([]items.Line) {
	var mu sync.Mutex // It keeps the count from going backwards.
	settled := 0
	count := func(lines []items.Line) {
		mu.Lock()
		defer mu.Unlock()
		settled += len(lines)
		if total < 0 {
			run.Begin(fmt.Sprintf("%d items", settled))
		} else {
			run.Begin(fmt.Sprintf("%d of %d items", settled, total))
		}
	}
	begin, slot := sync.OnceFunc(func() { count(nil) }), runner.Slot
	runner.Slot = func(ctx context.Context) (release func(), err error) {
		if release, err = slot(ctx); err == nil {
			begin()
		}
		return release, err
	}
	return func(lines []items.Line) {
		if run.Begun() {
			count(lines)
		}
	}
}

// openSource checks all of a file of items, or else takes the command line's pipe.
func openSource(ctx context.Context, p *plan, run *runs.Run) (_ *items.Source, release func(), _ error) {
	s, name := p.request.Stream, p.request.ItemsFile
	onTable := func() {
		run.Warn("the lines look like a table's, but each is one item; for rows, give `itemsFile` a .csv or .tsv file")
	}
	if s != nil && s.Path == "" {
		return items.FromPipe(s.Input, onTable), func() {}, nil
	}
	var input io.Reader
	if s == nil {
		file, err := p.scope().Open(name)
		if err != nil {
			return nil, nil, itemsFileError(name, err)
		}
		defer file.Close()
		input = file
	} else {
		input, name = s.Input, s.Path
		if p.rules.Denies(name) || p.rules.Denies(paths.Resolve(name)) {
			return nil, nil, itemsFileError(name, files.ErrDenied)
		}
	}

	spool, err := os.Create(filepath.Join(run.Scratch(), "items"))
	if err != nil {
		return nil, nil, cannotStore(err)
	}
	release = func() { _ = spool.Close() }
	source, err := items.FromFile(ctx, input, name, spool, onTable)
	if err != nil {
		release()
		if ctx.Err() != nil {
			return nil, nil, ctx.Err()
		}
		return nil, nil, fault.BadArgument("itemsFile", "%q: %v", name, err).
			WithHint("Correct the file. Nothing was asked.")
	}
	if source.Total == 0 {
		run.Warn("the table has no rows")
	}
	return source, release, nil
}

func itemsFileError(name string, err error) error {
	if errors.Is(err, files.ErrDenied) {
		return notAllowed("`itemsFile` %q %v", name, err).WithHint("Use another file.")
	}
	return fault.BadArgument("itemsFile", "%q %v", name, err)
}
