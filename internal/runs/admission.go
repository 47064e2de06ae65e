package runs

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"agy-bridge/internal/fault"
)

const maxWaiting = 256

// What a call can be waiting for.
const (
	forConversation = "another turn of this conversation"
	forEditor       = "another call that is editing this working tree (`readOnly` and `isolate` calls never wait " +
		"for one)"
	forSlot = "other calls to finish"
)

// Queues are what one bridge's calls wait in.
type Queues struct {
	locks, slots queue
	// partSlots are the slots that the parts of large jobs may take.
	partSlots queue
	waiting   atomic.Int32
}

const slotKey lockKey = "slot"

// NewQueues returns the queues of a bridge that runs so many calls at once, of which partSlots may be parts.
func NewQueues(slots, partSlots int) *Queues {
	q := &Queues{}
	q.locks.capacity, q.slots.capacity, q.partSlots.capacity = 1, slots, partSlots
	return q
}

// Locks are what one call holds or waits for. Each lock is a ticket among this bridge's calls,
// and then a file that other processes see.
//
// The caller calls WaitForConversation, Narrow, WaitToWork and Release, in that order. A job
// in parts calls WaitForPartSlot for each part in place of WaitToWork.
type Locks struct {
	queues *Queues
	run    *Run
	// deadline is when the call stops waiting. It is zero for one that waits as long as it takes.
	deadline time.Time

	conversation       string
	conversationTicket *ticket
	// treeKeys take in all that the call may need, until Narrow makes them exact.
	treeKeys   []lockKey
	treeTicket *ticket

	releases []func()
}

// Arrive gives a run its place, for edits in dirs or inside them. It may wait for limit in
// all, or as long as it takes if that is 0.
func (q *Queues) Arrive(run *Run, dirs []string, limit time.Duration) *Locks {
	// The back end is not known yet, and it may be one that joins the latest conversation.
	l := &Locks{queues: q, run: run, conversation: run.summary.Conversation, treeKeys: treeKeys(dirs, true)}
	if limit > 0 {
		l.deadline = time.Now().Add(limit)
	}
	if l.conversation != "" {
		l.conversationTicket = l.join(&q.locks, conversationKey(l.conversation))
	} else {
		l.treeTicket = l.join(&q.locks, l.treeKeys...)
	}
	return l
}

func treeKeys(dirs []string, joinsLatest bool) (keys []lockKey) {
	if joinsLatest {
		keys = append(keys, latestConversation)
	}
	for _, dir := range dirs {
		if key := treeKey(dir); !slices.Contains(keys, key) { // A call must not wait for itself.
			keys = append(keys, key)
		}
	}
	return keys
}

func (l *Locks) join(q *queue, keys ...lockKey) *ticket {
	t := q.join(keys...)
	l.releases = append(l.releases, t.leave)
	return t
}

// WaitForConversation takes the conversation of a follow-up, which only then arrives among the editors.
func (l *Locks) WaitForConversation(ctx context.Context) error {
	if l.conversation == "" {
		return nil
	}
	if err := l.lock(ctx, forConversation, l.conversationTicket, conversationKey(l.conversation)); err != nil {
		return err
	}
	l.treeTicket = l.join(&l.queues.locks, l.treeKeys...)
	return nil
}

// Narrow keeps the call's place for just the trees that it edits, and the latest conversation if it joins that.
func (l *Locks) Narrow(trees []string, joinsLatest bool) {
	l.treeKeys = treeKeys(trees, joinsLatest)
	l.treeTicket.narrow(l.treeKeys...)
}

// WaitToWork takes the trees and then a slot.
func (l *Locks) WaitToWork(ctx context.Context) error {
	what := forEditor
	if slices.Contains(l.treeKeys, latestConversation) {
		what = forConversation
	}
	if len(l.treeKeys) > 0 {
		if err := l.lock(ctx, what, l.treeTicket, l.treeKeys...); err != nil {
			return err
		}
	}
	return l.wait(ctx, forSlot, l.join(&l.queues.slots, slotKey).wait)
}

// WaitForPartSlot takes a slot for one part of a large job.
func (l *Locks) WaitForPartSlot(ctx context.Context) (release func(), _ error) {
	what := forSlot
	if l.run.Begun() { // A large job waits between its parts, and its count of them says more.
		what = ""
	}
	part := l.queues.partSlots.join(slotKey)
	if err := l.wait(ctx, what, part.wait); err != nil {
		part.leave()
		return nil, err
	}
	slot := l.queues.slots.join(slotKey)
	release = func() {
		slot.leave()
		part.leave()
	}
	if err := l.wait(ctx, what, slot.wait); err != nil {
		release()
		return nil, err
	}
	l.deadline = time.Time{} // A job that has begun must not be turned away between its parts.
	return release, nil
}

// lock waits for a ticket, and then for other processes.
func (l *Locks) lock(ctx context.Context, what string, t *ticket, keys ...lockKey) error {
	if err := l.wait(ctx, what, t.wait); err != nil {
		return err
	}
	return l.wait(ctx, what, func(ctx context.Context, waiting func() error) error {
		release, err := l.run.store.lock(ctx, keys, waiting)
		if err == nil {
			l.releases = append(l.releases, release)
		} else if errors.Is(err, errNoLock) { // A full disk must not stop the call.
			l.run.Warn("other servers were not locked out: " + err.Error())
			return nil
		}
		return err
	})
}

// wait runs take within the deadline. take calls waiting if it cannot go ahead at once, and
// the run then begins, saying what it waits for unless that is empty.
func (l *Locks) wait(ctx context.Context, what string, take func(_ context.Context, waiting func() error) error) error {
	if !l.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, l.deadline)
		defer cancel()
	}
	counted := false
	err := take(ctx, func() error {
		counted = true
		waiting := l.queues.waiting.Add(1)
		// A run that has begun is never turned away, since its caller may hold its runId.
		if waiting > maxWaiting && !l.run.Begun() {
			return fault.New(fault.Busy, "%d calls are already waiting", maxWaiting).
				WithHint("Nothing ran. Try again when other calls have finished.")
		}
		if what != "" {
			l.run.Begin("waiting for " + what)
		}
		return nil
	})
	if counted {
		l.queues.waiting.Add(-1)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fault.New(fault.Busy, "the call waited a whole `timeout` for %s", what)
	}
	return err
}

// TakeNewConversation locks a conversation that has just begun. That is out of the usual order,
// but cannot deadlock, since it never waits for long.
func (l *Locks) TakeNewConversation(id string) {
	if id == l.conversation {
		return
	}
	l.conversation = id
	l.join(&l.queues.locks, conversationKey(id))
	// Nobody else should have it, and the agent is at work already, so this does not wait long.
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	if release, err := l.run.store.lock(ctx, []lockKey{conversationKey(id)}, func() error { return nil }); err == nil {
		l.releases = append(l.releases, release)
	}
}

// LockTrees takes working trees for work that is no run. It waits for their editors for up to limit.
func (q *Queues) LockTrees(ctx context.Context, s *Store, dirs []string, limit time.Duration) (func(), error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	keys, quietly := treeKeys(dirs, false), func() error { return nil }
	t := q.locks.join(keys...)
	var release func()
	err := t.wait(ctx, quietly)
	if err == nil {
		release, err = s.lock(ctx, keys, quietly)
	}
	if err == nil {
		return func() {
			release()
			t.leave()
		}, nil
	}
	t.leave()
	if errors.Is(err, context.DeadlineExceeded) {
		err = fault.New(fault.Busy, "a run has been editing this working tree for all of %s", limit).
			WithHint("Nothing was written. Try again when that run has ended.")
	}
	return nil, err
}

// Release frees all that the call holds, and gives up its places.
func (l *Locks) Release() {
	for _, release := range slices.Backward(l.releases) {
		release()
	}
}
