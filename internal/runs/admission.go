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
	forSlot     = "other calls to finish"
	forPartSlot = "a free slot"
)

// Queues are what one bridge's calls wait in.
type Queues struct {
	locks, slots queue
	// partSlots has one less than slots, so that large jobs leave a slot for other calls.
	partSlots queue
	waiting   atomic.Int32
}

const slotKey lockKey = "slot"

// NewQueues returns the queues of a bridge that runs so many calls at once.
func NewQueues(slots int) *Queues {
	q := &Queues{}
	q.locks.capacity, q.slots.capacity, q.partSlots.capacity = 1, slots, max(1, slots-1)
	return q
}

// Locks are what one call holds or waits for. It takes them in one order: its conversation,
// the trees that it edits, and a slot. Each lock is a ticket among this bridge's calls, and
// then a file that other processes see.
type Locks struct {
	queues *Queues
	run    *Run
	// deadline is when the call stops waiting. It is zero for one that waits as long as it takes.
	deadline time.Time

	conversation string
	// ticket is for the conversation until the call has that, and then for keys.
	ticket   *ticket
	keys     []lockKey
	releases []func()
}

// Arrive gives a run its place. It may wait for limit in all, or as long as it takes if
// that is 0. The caller must Release the locks.
func (q *Queues) Arrive(run *Run, limit time.Duration) *Locks {
	l := &Locks{queues: q, run: run, conversation: run.summary.Conversation}
	if limit > 0 {
		l.deadline = time.Now().Add(limit)
	}
	// Which trees it needs is known only from its plan, so until then it stands in line for all.
	l.keys = []lockKey{latestConversation}
	if o := run.summary.Options; !o.ReadOnly && !o.Isolate {
		l.keys = append(l.keys, anyTree)
	}
	if l.conversation != "" {
		l.ticket = l.join(&q.locks, conversationKey(l.conversation))
	} else {
		l.ticket = l.join(&q.locks, l.keys...)
	}
	return l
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
	if err := l.lock(ctx, forConversation, conversationKey(l.conversation)); err != nil {
		return err
	}
	l.ticket = l.join(&l.queues.locks, l.keys...)
	return nil
}

// Need narrows the call's place to the trees that it edits, and to the latest conversation if it joins that.
func (l *Locks) Need(trees []string, joinsLatest bool) {
	l.keys = nil
	if joinsLatest {
		l.keys = append(l.keys, latestConversation)
	}
	for _, dir := range trees {
		l.keys = append(l.keys, treeKey(dir))
	}
	l.ticket.narrow(l.keys...)
}

// WaitToWork takes the trees and then a slot.
func (l *Locks) WaitToWork(ctx context.Context) error {
	what := forEditor
	if slices.Contains(l.keys, latestConversation) {
		what = forConversation
	}
	if len(l.keys) > 0 {
		if err := l.lock(ctx, what, l.keys...); err != nil {
			return err
		}
	}
	return l.wait(ctx, forSlot, l.join(&l.queues.slots, slotKey).wait)
}

// WaitForPartSlot takes a slot for one part of a large job.
func (l *Locks) WaitForPartSlot(ctx context.Context) (release func(), _ error) {
	part := l.queues.partSlots.join(slotKey)
	if err := l.wait(ctx, forPartSlot, part.wait); err != nil {
		part.leave()
		return nil, err
	}
	slot := l.queues.slots.join(slotKey)
	release = func() {
		slot.leave()
		part.leave()
	}
	if err := l.wait(ctx, forPartSlot, slot.wait); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// lock waits for the current ticket, and then for other processes.
func (l *Locks) lock(ctx context.Context, what string, keys ...lockKey) error {
	if err := l.wait(ctx, what, l.ticket.wait); err != nil {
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

// wait runs take within the deadline. take calls waiting if it cannot go ahead at once.
func (l *Locks) wait(ctx context.Context, what string, take func(_ context.Context, waiting func() error) error) error {
	if !l.deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, l.deadline)
		defer cancel()
	}
	counted := false
	err := take(ctx, func() error {
		counted = true
		if l.queues.waiting.Add(1) > maxWaiting && !l.run.Begun() {
			return fault.New(fault.Busy, "%d calls are already waiting", maxWaiting).
				WithHint("Nothing ran. Try again when other calls have finished.")
		}
		// A large job waits between its parts, and its count of them says more.
		if what != forPartSlot || !l.run.Begun() {
			l.run.SetStatus("waiting for %s", what)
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

// TakeNewConversation locks a conversation that has just begun.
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

// Release frees all that the call holds, and gives up its places.
func (l *Locks) Release() {
	for _, release := range slices.Backward(l.releases) {
		release()
	}
}
