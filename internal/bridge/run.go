package bridge

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"agy-bridge/internal/text"
)

const (
	// heartbeat keeps clients from giving up on a silent call.
	heartbeat        = 10 * time.Second
	maxProgressBytes = 200
	maxFinished      = 64
)

// run is a call in progress, as seen by the requests that wait for it.
type run struct {
	id     string // empty unless the run can be collected later
	ctx    context.Context
	cancel context.CancelFunc
	began  time.Time

	done   chan struct{}
	result Result // set before done is closed

	mu           sync.Mutex
	conversation string
	activity     string
	watchers     []chan string
}

func newRun(ctx context.Context, request Request) *run {
	r := &run{began: time.Now(), done: make(chan struct{}), conversation: request.ConversationID}
	r.ctx, r.cancel = context.WithCancel(ctx)
	return r
}

// snapshot is the result of a run that has not finished.
func (r *run) snapshot() Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	result := Result{Status: Running, RunID: r.id, DurationSeconds: float64(time.Since(r.began).Milliseconds()) / 1000}
	if r.conversation != "" {
		result.ConversationID = new(r.conversation)
	}
	return result
}

func (r *run) setConversation(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conversation = id
}

// report tells the watchers what is happening. A slow one misses updates rather than hold agy up.
func (r *run) report(activity string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.activity = text.Line(activity, maxProgressBytes)
	for _, watcher := range r.watchers {
		select {
		case watcher <- r.activity:
		default:
		}
	}
}

func (r *run) watch() chan string {
	r.mu.Lock()
	defer r.mu.Unlock()
	updates := make(chan string, 1024)
	r.watchers = append(r.watchers, updates)
	return updates
}

func (r *run) unwatch(updates chan string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watchers = slices.DeleteFunc(r.watchers, func(w chan string) bool { return w == updates })
}

func (r *run) pulse() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprintf("%s (%s so far)", r.activity, time.Since(r.began).Round(time.Second))
}

func (r *run) finish(result Result) {
	r.result = result
	close(r.done)
	r.cancel()
}

// stop cancels the run and returns what it had.
func (r *run) stop() Result {
	r.cancel()
	<-r.done
	return r.result
}

// await returns the result, or a snapshot if wait runs out or ctx ends first.
func (r *run) await(ctx context.Context, wait *float64, updates chan string, progress func(string)) Result {
	defer r.unwatch(updates)
	if progress == nil {
		progress = func(string) {}
	}
	if wait != nil {
		const forever = 1e9 // seconds; much more would overflow a Duration
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(min(*wait, forever)*float64(time.Second)))
		defer cancel()
	}
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for waiting := true; waiting; {
		select {
		case activity := <-updates:
			progress(activity)
		case <-beat.C:
			progress(r.pulse())
		case <-ctx.Done():
			waiting = false
		case <-r.done:
			waiting = false
		}
	}
	select {
	case <-r.done:
		for len(updates) > 0 {
			progress(<-updates)
		}
		return r.result
	default:
		return r.snapshot()
	}
}

// runs holds the runs that can be collected by id.
type runs struct {
	mu       sync.Mutex
	byID     map[string]*run
	finished []string // oldest first
}

// add gives r its id. It is random, so an id from before a restart never finds another run.
func (t *runs) add(r *run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID = map[string]*run{}
	}
	r.id = "run-" + strings.ToLower(rand.Text()[:12])
	t.byID[r.id] = r
}

func (t *runs) find(id string) *run {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

// retire notes that r has finished, and forgets the oldest result if there are too many.
func (t *runs) retire(r *run) {
	if r.id == "" {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished = append(t.finished, r.id); len(t.finished) > maxFinished {
		delete(t.byID, t.finished[0])
		t.finished = t.finished[1:]
	}
}
