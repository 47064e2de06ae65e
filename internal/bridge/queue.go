package bridge

import (
	"slices"
	"sync"
)

// queue lets a number of holders through at once for each key, in order of arrival.
type queue struct {
	capacity int

	mu    sync.Mutex
	lines map[string][]*ticket
}

// ticket is a place in one of a queue's lines.
type ticket struct {
	queue *queue
	key   string
	ready chan struct{} // It is closed when the holder may go ahead.
}

func (q *queue) join(key string) *ticket {
	t := &ticket{queue: q, key: key, ready: make(chan struct{})}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lines == nil {
		q.lines = map[string][]*ticket{}
	}
	q.lines[key] = append(q.lines[key], t)
	if len(q.lines[key]) <= q.capacity {
		close(t.ready)
	}
	return t
}

// isFull reports whether a newcomer would have to wait.
func (q *queue) isFull(key string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.lines[key]) >= q.capacity
}

func (t *ticket) isReady() bool {
	select {
	case <-t.ready:
		return true
	default:
		return false
	}
}

// leave gives up the place, ready or not. It does nothing to a ticket that is nil, or has left.
func (t *ticket) leave() {
	if t == nil {
		return
	}
	q := t.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	line := slices.DeleteFunc(q.lines[t.key], func(other *ticket) bool { return other == t })
	q.lines[t.key] = line
	if len(line) == 0 {
		delete(q.lines, t.key)
	} else if len(line) >= q.capacity && !line[q.capacity-1].isReady() {
		close(line[q.capacity-1].ready)
	}
}
