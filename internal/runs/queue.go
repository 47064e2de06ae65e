package runs

import (
	"context"
	"slices"
	"sync"
)

// queue serves one process's calls in order of arrival. A ticket comes up when fewer than
// capacity of those before it have a key that overlaps one of its own.
type queue struct {
	capacity int

	mu      sync.Mutex
	tickets []*ticket
}

// ticket is a place in a queue. Its holder must leave.
type ticket struct {
	queue *queue
	keys  []lockKey
	ready chan struct{} // It is closed when the holder may go ahead.
}

// join takes the last place.
func (q *queue) join(keys ...lockKey) *ticket {
	t := &ticket{queue: q, keys: keys, ready: make(chan struct{})}
	q.update(func() { q.tickets = append(q.tickets, t) })
	return t
}

// narrow keeps the place, for keys that lie within those that it was taken for. That
// lets a call take its place before it knows just what it needs.
func (t *ticket) narrow(keys ...lockKey) { t.queue.update(func() { t.keys = keys }) }

// leave gives up the place, whether it has come up or not. It may be called again.
func (t *ticket) leave() {
	q := t.queue
	q.update(func() { q.tickets = slices.DeleteFunc(q.tickets, func(other *ticket) bool { return other == t }) })
}

// update makes a change, and then lets every ticket go ahead that now may.
func (q *queue) update(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
	for i, t := range q.tickets {
		if !isClosed(t.ready) && q.hasRoom(t, q.tickets[:i]) {
			close(t.ready)
		}
	}
}

func (q *queue) hasRoom(t *ticket, ahead []*ticket) bool {
	rivals := 0
	for _, other := range ahead {
		if slices.ContainsFunc(t.keys, func(key lockKey) bool { return key.overlapsAny(other.keys) }) {
			rivals++
		}
		if rivals == q.capacity {
			return false
		}
	}
	return true
}

// wait returns when the ticket has come up, or with ctx's error. If it must wait, it calls
// waiting first, and gives up if that fails.
func (t *ticket) wait(ctx context.Context, waiting func() error) error {
	if isClosed(t.ready) {
		return nil
	}
	if err := waiting(); err != nil {
		return err
	}
	select {
	case <-t.ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
