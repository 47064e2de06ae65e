package bridge

import (
	"slices"
	"sync"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/fault"
)

const maxWaiting = 256

// queue lets calls run in order of arrival, a few at a time and one to a
// conversation: agy locks nothing, and two processes on one lose writes or hang.
type queue struct {
	slots int

	mu      sync.Mutex
	running []*ticket
	waiting []*ticket
}

// ticket is a place in the queue.
type ticket struct {
	conversations []string
	ready         chan struct{} // closed when the call may run
}

// latestConversation stands for whichever one --continue picks. No caller can name it.
const latestConversation = "\x00latest"

func (q *queue) join(launch agy.Launch) (*ticket, *fault.Error) {
	t := &ticket{ready: make(chan struct{})}
	if launch.Conversation != "" {
		t.conversations = append(t.conversations, launch.Conversation)
	}
	if launch.Continues() {
		t.conversations = append(t.conversations, latestConversation)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) >= maxWaiting && !q.mayRun(t) {
		return nil, fault.New(fault.Busy, "%d calls are already waiting", maxWaiting).
			WithHint("Nothing ran. Call again when other calls have finished.")
	}
	q.waiting = append(q.waiting, t)
	q.advance()
	return t, nil
}

// claim adds the conversation that a running call has begun.
func (q *queue) claim(t *ticket, conversation string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if conversation != "" && !slices.Contains(t.conversations, conversation) {
		t.conversations = append(t.conversations, conversation)
	}
}

// leave gives up a ticket, running or not.
func (q *queue) leave(t *ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	same := func(other *ticket) bool { return other == t }
	q.running, q.waiting = slices.DeleteFunc(q.running, same), slices.DeleteFunc(q.waiting, same)
	q.advance()
}

func (q *queue) advance() {
	for i := 0; i < len(q.waiting); {
		if t := q.waiting[i]; q.mayRun(t) {
			q.running, q.waiting = append(q.running, t), slices.Delete(q.waiting, i, i+1)
			close(t.ready)
		} else {
			i++
		}
	}
}

func (q *queue) mayRun(t *ticket) bool {
	return len(q.running) < q.slots && !slices.ContainsFunc(q.running, func(other *ticket) bool {
		return slices.ContainsFunc(t.conversations, func(id string) bool { return slices.Contains(other.conversations, id) })
	})
}
