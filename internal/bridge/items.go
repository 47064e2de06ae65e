package bridge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
)

// maxItemMessageBytes keeps a result with many failed items small.
const maxItemMessageBytes = 300

// stoppingCodes would fail every other group in the same way.
var stoppingCodes = []fault.Code{
	fault.QuotaExhausted, fault.Unauthenticated, fault.NotAllowed, fault.AgyNotFound, fault.AgyUnsupported, fault.InvalidArgument, fault.InvalidSchema,
}

// itemRoom is how many bytes of a message the items may take.
func itemRoom(p *plan) int {
	return p.backend.Traits().MaxMessageBytes - len(p.request.Prompt) - len(itemRules) - len(p.spec.Dirs[0]) - noteRoom - schemaRoom(p)
}

func checkItems(p *plan) *fault.Error {
	for i, item := range p.request.Items {
		if size := len(encodeItem(i, item)); size > itemRoom(p) {
			return badArgument("items", "has an item of %d bytes at index %d, and beside this prompt a message has room for %d", size, i, max(0, itemRoom(p))).
				WithHint("Save it to a file, and make the file's path the item.")
		}
	}
	return nil
}

// ItemQuestion is what a call with items would ask, for a caller that makes many such calls.
type ItemQuestion struct {
	Schema *answer.Schema
	// Backend and Model say who would answer. An empty model is the agent's default.
	Backend, Model string
	// Room is how many bytes an item may take, as JSON.
	Room int
}

// CheckItemQuestion makes the checks of a call with items, and asks nothing.
func (b *Bridge) CheckItemQuestion(ctx context.Context, request Request) (ItemQuestion, *fault.Error) {
	request.Items = []string{""}
	p, err := b.plan(ctx, request, runs.Inherited{})
	if err != nil {
		return ItemQuestion{}, err
	}
	return ItemQuestion{p.spec.Schema, p.backend.Traits().Name, p.spec.Model, itemRoom(p) - len(encodeItem(9999, ""))}, checkItems(p)
}

// splitItems returns groups of indexes, each of which fits in one message.
func splitItems(p *plan, perTurn int) (groups [][]int) {
	room := 0
	for i, item := range p.request.Items {
		size := len(encodeItem(i, item)) + 1
		if last := len(groups) - 1; last < 0 || len(groups[last]) == perTurn || size > room {
			groups, room = append(groups, nil), itemRoom(p)
		}
		groups[len(groups)-1], room = append(groups[len(groups)-1], i), room-size
	}
	return groups
}

// batch is the state that the groups of one call share.
type batch struct {
	bridge *Bridge
	plan   *plan
	run    *run
	spec   agent.Spec

	mu      sync.Mutex
	waiting [][]int
	turns   []agent.Turn
	usage   agent.Usage
	settled int
	// stop is why no further group starts.
	stop *fault.Error
}

// askItems gives each group of items a conversation of its own, a few at a time.
func (c *call) askItems(ctx context.Context) Result {
	b := &batch{bridge: c.bridge, plan: c.plan, run: c.run, spec: c.plan.spec, waiting: splitItems(c.plan, c.bridge.config.ItemsPerTurn)}
	b.spec.Schema = c.plan.spec.Schema.List()
	c.run.setActivity(fmt.Sprintf("0 of %d items", len(c.request.Items)))
	var workers sync.WaitGroup
	for range min(len(b.waiting), c.bridge.config.GroupsAtOnce()) {
		workers.Go(func() {
			defer c.bridge.recoverPanic(b.halt)
			for b.askNextGroup(ctx) {
			}
		})
	}
	workers.Wait()

	result := summarize(b.turns)
	result.NumTurns, result.Response = 0, ""
	if slices.ContainsFunc(b.turns, wasCompacted) {
		result.warn(compactedWarning)
	}
	c.run.editProgress(func(progress *Result) { result.Items = slices.Clone(progress.Items) })
	if ctx.Err() != nil {
		b.halt(fault.Stopped())
	}
	return concludeItems(result, b.stop)
}

func (b *batch) halt(cause *fault.Error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stop = cmp.Or(b.stop, cause)
}

func (b *batch) hasNext() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stop == nil && len(b.waiting) > 0
}

// takeNext returns the next group, or nil.
func (b *batch) takeNext() (indexes []int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stop == nil && len(b.waiting) > 0 {
		indexes, b.waiting = b.waiting[0], b.waiting[1:]
	}
	return indexes
}

// askNextGroup reports whether there was a group to ask. It waits as long as it takes for a slot.
func (b *batch) askNextGroup(ctx context.Context) bool {
	if !b.hasNext() {
		return false
	}
	for _, q := range []*queue{&b.bridge.groupSlots, &b.bridge.slots} {
		t := q.join("")
		defer t.leave()
		select {
		case <-t.ready:
		case <-ctx.Done():
		}
	}
	indexes := b.takeNext()
	if indexes == nil || ctx.Err() != nil {
		return false
	}

	g := &group{schema: b.plan.spec.Schema, items: b.plan.request.Items, room: itemRoom(b.plan), pending: indexes, all: indexes, settle: b.settle}
	var turns []agent.Turn
	session, err := b.bridge.open(ctx, b.plan, b.spec, "", b.run)
	if err == nil {
		defer session.Close(ctx)
		turns, err = b.bridge.converse(ctx, b.plan, b.spec, session, g.message(b.plan.request.Prompt), g, groupObserver{observer{run: b.run, inWorkspace: samePath}})
	}
	neverStarted := len(turns) == 0 || turns[0].Conversation == "" && turns[0].Err != nil
	if err != nil && (neverStarted || slices.Contains(stoppingCodes, err.Code)) {
		b.halt(err)
	}
	g.failPending(err, len(turns))

	b.mu.Lock()
	defer b.mu.Unlock()
	for _, turn := range turns {
		turn.Text, turn.Reply = "", answer.Reply{} // The answers have been taken out.
		b.turns, b.usage = append(b.turns, turn), b.usage.Plus(turn.Usage)
	}
	b.run.editProgress(func(progress *Result) {
		progress.Attempts = len(b.turns)
		progress.setUsage(b.usage)
	})
	return true
}

// settle gives an item its answer or its error.
func (b *batch) settle(index int, item Item) {
	if item.Error != nil {
		item.Error = itemError(item.Error)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settled++
	b.run.editProgress(func(progress *Result) { progress.Items[index] = item })
	b.run.setActivity(fmt.Sprintf("%d of %d items", b.settled, len(b.plan.request.Items)))
}

func itemError(err *fault.Error) *fault.Error {
	short := withoutResume(err)
	short.Message = text.Clip(short.Message, maxItemMessageBytes)
	return short
}

// groupObserver counts tools, but leaves the activity to the count of items.
type groupObserver struct{ observer }

func (groupObserver) Began(string) {}

func (o groupObserver) ToolStarted(call agent.ToolCall) {
	o.run.editTally(func(t *tally) { t.count(call) })
}

// Unasked is the error of an item that has no answer because of stop.
func Unasked(stop *fault.Error) *fault.Error {
	return fault.New(stop.Code, "the work stopped before this item was answered").WithHint("Ask about it again, once the cause is gone.")
}

// concludeItems completes a result whose items may have gaps. stop, which may be nil, is why the call ended early.
func concludeItems(result Result, stop *fault.Error) Result {
	var failed []int
	for i, item := range result.Items {
		if item.StructuredOutput == nil && item.Error == nil {
			result.Items[i].Error = Unasked(stop)
		}
		if result.Items[i].Error != nil {
			failed = append(failed, i)
		}
	}
	result.Status, result.Activity = Success, ""
	if failed == nil {
		return result
	}
	cause, which := stop, "the call stopped"
	if stop == nil {
		cause, which = result.Items[failed[0]].Error, fmt.Sprintf("the first is at index %d", failed[0])
	}
	err := withoutResume(cause)
	err.Message = fmt.Sprintf("%d of %d items have no answer; %s: %s", len(failed), len(result.Items), which, cause.Message)
	if len(failed) < len(result.Items) {
		// To repeat the whole call would pay for the good answers again.
		err.Retryable, err.Hint = false, "The answers in items are good, so ask again only about those with an error. "+err.Hint
	}
	result.Stop = stop
	return result.failed(err)
}
