package items

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/task"
	"agy-bridge/internal/text"
)

const (
	// maxFailedAlone is how many items in a row may fail in conversations of their own. The fault is then not theirs.
	maxFailedAlone = 10
	// maxErrorBytes, for one item's error, keeps a result with many failed items small.
	maxErrorBytes = 300
)

// group is some items that follow each other.
type group struct {
	job     *Job
	entries []*entry
	// open counts the entries that came without an outcome. bytes is the size of all, and openBytes of those.
	open, bytes, openBytes int
	// isResumed says that some of them have answers from an earlier run.
	isResumed bool
	// lines take the place of the entries in the end, so that no file's text waits in memory to be printed.
	lines []Line
}

func (g *group) add(e *entry) {
	g.entries, g.bytes = append(g.entries, e), g.bytes+e.size()+len(e.StructuredOutput)
	if e.isOpen() {
		g.open, g.openBytes = g.open+1, g.openBytes+e.size()
	}
}

// weight is the group's share of maxUnwrittenBytes. Even the largest leaves room for others beside it.
func (g *group) weight() int64 { return int64(min(g.bytes, maxUnwrittenBytes/8)) }

// ask is the group's task.Part. It leaves every line with an answer or an error, and fails only with a *task.Stop.
func (g *group) ask(ctx context.Context, run task.RunFunc) (*group, error) {
	g.recheckEvidence(context.WithoutCancel(ctx))
	g.job.settle(slices.DeleteFunc(slices.Clone(g.entries), (*entry).isOpen))
	g.isResumed = slices.ContainsFunc(g.entries, func(e *entry) bool { return e.isCopied })
	stop := g.askAbout(ctx, run, stillOpen(g.entries))
	for _, e := range stillOpen(g.entries) {
		e.fail(Unasked(stop))
	}
	g.lines, g.entries = linesOf(g.entries), nil
	return g, stop
}

// recheckEvidence drops each copied answer whose evidence no longer holds, since the workspace may have changed.
func (g *group) recheckEvidence(ctx context.Context) {
	if g.job.schema.EvidenceNote() == "" {
		return
	}
	var copied []*entry
	var values []jsontext.Value
	for _, e := range g.entries {
		if e.isCopied {
			copied, values = append(copied, e), append(values, e.StructuredOutput)
		}
	}
	for i, verdict := range g.job.validate(ctx, copied, values) {
		if !verdict.Valid() {
			copied[i].StructuredOutput, copied[i].isCopied = nil, false
		}
	}
}

func stillOpen(entries []*entry) []*entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return !e.isOpen() })
}

// askAbout gives entries their outcomes, unless the job stops. If their conversation fails, one item may be
// the cause, so the rest are asked about in halves.
func (g *group) askAbout(ctx context.Context, run task.RunFunc, entries []*entry) (stop error) {
	j := g.job
	if len(entries) == 0 {
		return nil
	}
	if !j.fitInAMessage(entries) {
		return g.askInHalves(ctx, run, entries)
	}
	var last *conversation
	tries := 0
	turns, err := run(ctx, func() (task.Task, error) {
		tries++
		last = j.newConversation(j.toTry(stillOpen(entries), tries))
		return last.task(), nil
	})
	_, isStop := errors.AsType[*task.Stop](err)
	switch {
	case isStop && len(turns) == 0:
		return err
	case isStop:
		j.fail(stillOpen(entries), err)
		return err
	case err == nil || errors.Is(err, errAnswersRefused):
		j.failedAlone.Store(0)
		last.failRefused(len(turns))
	case len(last.asked) > 1:
		return g.askInHalves(ctx, run, stillOpen(entries))
	default:
		if stop := g.failAlone(last.asked[0], err); stop != nil {
			return stop
		}
	}
	return g.askAbout(ctx, run, stillOpen(entries)) // The last try may have had only some of them.
}

// toTry picks the entries for a try. One item can make the model's server fail, which looks like an outage and
// would stop every resume. So there the last tries before the job gives up each take one half.
func (j *Job) toTry(entries []*entry, try int) []*entry {
	const wholeTries = 2
	switch middle := len(entries) / 2; {
	case !j.Store.isResumed() || try <= wholeTries || middle == 0:
		return entries
	case try%2 == 1:
		return entries[:middle]
	default:
		return entries[middle:]
	}
}

// failAlone ends an entry whose own conversation failed, and stops the job after too many of those.
func (g *group) failAlone(e *entry, err error) (stop error) {
	g.job.fail([]*entry{e}, err)
	// The bad items of an earlier run follow each other only because the answers between them are copied.
	isKnownBad := g.isResumed && g.job.Store.failedBefore(e.Line)
	if isKnownBad || g.job.failedAlone.Add(1) < maxFailedAlone {
		return nil
	}
	failure := fault.From(err)
	failure.Message = fmt.Sprintf("%d items in a row failed alone, the last because %s",
		maxFailedAlone, failure.Message)
	return &task.Stop{Err: failure}
}

func (j *Job) fitInAMessage(entries []*entry) bool {
	size := 0
	for _, e := range entries {
		size += e.size()
	}
	return size <= j.room && len(entries) <= j.perTurn
}

func (g *group) askInHalves(ctx context.Context, run task.RunFunc, entries []*entry) (stop error) {
	middle := (len(entries) + 1) / 2
	if stop := g.askAbout(ctx, run, entries[:middle]); stop != nil {
		return stop
	}
	return g.askAbout(ctx, run, entries[middle:])
}

func (j *Job) fail(entries []*entry, err error) {
	for _, e := range entries {
		e.fail(err)
	}
	j.settle(entries)
}

func (e *entry) fail(err error) {
	e.Error = fault.From(err)
	e.Error.Message = text.Clip(e.Error.Message, maxErrorBytes)
}
