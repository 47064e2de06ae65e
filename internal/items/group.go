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
	// lines take the place of the entries in the end, so that no file's text waits in memory to be printed.
	lines []Line
}

func (g *group) add(e *entry) {
	g.entries, g.bytes = append(g.entries, e), g.bytes+e.size()+len(e.StructuredOutput)
	if e.isOpen() {
		g.open, g.openBytes = g.open+1, g.openBytes+e.size()
	}
}

// ask is the group's task.Part. It leaves every line with an answer or an error, and fails only with a *task.Stop.
func (g *group) ask(ctx context.Context, run task.RunFunc) (*group, error) {
	g.recheckEvidence(context.WithoutCancel(ctx))
	g.job.settle(slices.DeleteFunc(slices.Clone(g.entries), (*entry).isOpen))
	stop := g.job.askAbout(ctx, run, stillOpen(g.entries))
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
func (j *Job) askAbout(ctx context.Context, run task.RunFunc, entries []*entry) (stop error) {
	if len(entries) == 0 {
		return nil
	}
	if !j.fitInAMessage(entries) {
		return j.askInHalves(ctx, run, entries)
	}
	var c *conversation
	turns, err := run(ctx, func() (task.Task, error) {
		c = j.newConversation(stillOpen(entries))
		return c.task(), nil
	})
	open := stillOpen(entries)
	_, isStop := errors.AsType[*task.Stop](err)
	switch {
	case isStop && len(turns) == 0:
		return err
	case isStop:
		j.fail(open, err)
		return err
	case err == nil || errors.Is(err, errAnswersRefused):
		j.failedAlone.Store(0)
		c.failRefused(len(turns))
		return nil
	case len(c.asked) > 1:
		return j.askInHalves(ctx, run, open)
	}
	j.fail(open, err)
	if j.failedAlone.Add(1) < maxFailedAlone {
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

func (j *Job) askInHalves(ctx context.Context, run task.RunFunc, entries []*entry) (stop error) {
	middle := (len(entries) + 1) / 2
	if stop := j.askAbout(ctx, run, entries[:middle]); stop != nil {
		return stop
	}
	return j.askAbout(ctx, run, entries[middle:])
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
