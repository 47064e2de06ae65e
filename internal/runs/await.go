package runs

import (
	"context"
	"fmt"
	"time"

	"agy-bridge/internal/agent"
)

const (
	// heartbeat keeps clients from giving up on a silent call.
	heartbeat = 10 * time.Second
	// pollEvery is how often the files of another process's run are read again.
	pollEvery = 50 * time.Millisecond
)

// A Watcher is one request's view of a run in this process.
type Watcher struct {
	run    *Run
	events chan agent.Event
}

// Await returns the result, or the progress if ctx ends first. It waits at least until the
// run has begun. Meanwhile it passes the activities and warnings to hear.
func (w *Watcher) Await(ctx context.Context, hear agent.Observer) Result {
	r := w.run
	defer r.unwatch(w)
	select {
	case <-r.begun:
	case <-r.done:
	}
	beat := time.Tick(heartbeat)
	for ctx.Err() == nil && !isClosed(r.done) {
		select {
		case e := <-w.events:
			hear(e)
		case <-beat:
			hear(heartbeatOf(r.snapshot()))
		case <-ctx.Done():
		case <-r.done:
		}
	}
	for isClosed(r.done) && len(w.events) > 0 {
		hear(<-w.events)
	}
	return r.snapshot()
}

// heartbeatOf repeats the activity of a result that is RUNNING.
func heartbeatOf(r Result) agent.Event {
	elapsed := time.Duration(r.DurationSeconds) * time.Second
	return agent.Event{Kind: agent.Status, Text: fmt.Sprintf("%s (%s so far)", r.Activity, elapsed)}
}

// Await is Watcher.Await for a run of any process. If that process dies, the result stays
// RUNNING, and the error is ErrAbandoned.
func (s *Store) Await(ctx context.Context, id string, hear agent.Observer) (Result, error) {
	if r, ok := s.live.Load(id); ok {
		return r.(*Run).Watch().Await(ctx, hear), nil
	}
	lastActivity, lastBeat := "", time.Now()
	for {
		alive := s.Alive(id) // This comes first, since a run records its result before it lets go.
		record, err := s.Load(id)
		result := record.Result
		if err != nil || result.Status != Running {
			return result, err
		}
		result.Items = nil // They are in the record in case the process dies, but would make every poll large.
		result.DurationSeconds = secondsSince(record.Summary.Started)
		switch {
		case !alive:
			return result, ErrAbandoned
		case result.Activity != lastActivity:
			lastActivity = result.Activity
			hear(agent.Event{Kind: agent.Status, Text: lastActivity})
		case time.Since(lastBeat) >= heartbeat:
			lastBeat = time.Now()
			hear(heartbeatOf(result))
		}
		if sleep(ctx, pollEvery) != nil {
			return result, nil
		}
	}
}
