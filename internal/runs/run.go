package runs

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"agy-bridge/internal/agent"
)

// saveEvery is how often a run's record catches up with its events, and a cancel from another process is looked for.
const saveEvery = 200 * time.Millisecond

// Run is the work of one call in this process: it takes in events, and ends in a result.
// It is safe for concurrent use.
//
// Until Begin is called it has no record, and if it fails the caller gets an error with no runId.
type Run struct {
	*Claim
	// Cancel asks the run's job to stop.
	Cancel context.CancelFunc

	begun, done chan struct{}
	result      Result // It is set before done is closed.

	mu       sync.Mutex
	summary  Summary
	progress progress
	log      *logFile
	items    []Item // These are the answers so far, which only the record shows.
	unsaved  bool
	// showPath, which may be nil, turns a path that the agent used into the one that the caller knows.
	showPath func(string) string
	watchers []chan agent.Event
}

// NewRun returns a run, and the context under which its job must work. The caller must
// Finish the run, and then Release it.
func (s *Store) NewRun(ctx context.Context, summary Summary) (*Run, context.Context) {
	summary.Started = time.Now()
	r := &Run{Claim: s.newClaim(), summary: summary, begun: make(chan struct{}), done: make(chan struct{})}
	r.log = s.openLog(r.ID)
	r.progress.conversation = summary.Conversation
	r.items = make([]Item, summary.Options.Items)
	ctx, r.Cancel = context.WithCancel(ctx)
	s.live.Store(r.ID, r)
	go r.keepRecord()
	return r, ctx
}

// Begin sets the run's status, and gives the run its record if it has none yet.
func (r *Run) Begin(status string) {
	r.SetStatus("%s", status)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.Begun() {
		r.saveProgress()
		close(r.begun)
	}
}

// Begun reports whether the run has a record.
func (r *Run) Begun() bool { return isClosed(r.begun) }

// Emit takes in an event. A watcher that is slow misses it, rather than hold the agent up.
func (r *Run) Emit(e agent.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e.Time = time.Now()
	r.log.write(logEntries(e, r.progress.open[e.Part])...)
	r.progress.add(e)
	r.unsaved = true
	if e.Kind == agent.Sent && e.Part == 0 { // Without the id, a killed run could not be resumed.
		r.saveProgress()
	}
	if _, isActivity := Activity(e); isActivity || e.Kind == agent.Warning {
		for _, watcher := range r.watchers {
			select {
			case watcher <- e:
			default:
			}
		}
	}
}

// SetStatus emits what the run is doing now.
func (r *Run) SetStatus(format string, args ...any) {
	r.Emit(agent.Event{Kind: agent.Status, Text: fmt.Sprintf(format, args...)})
}

// Warn emits warnings.
func (r *Run) Warn(warnings ...string) {
	for _, warning := range warnings {
		r.Emit(agent.Event{Kind: agent.Warning, Text: warning})
	}
}

// Describe changes what a listing shows of the run.
func (r *Run) Describe(change func(*Summary)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.summary)
	if r.Begun() {
		r.saveProgress()
	}
}

// ShowPathsAs has the run's progress name each edited file as show does.
func (r *Run) ShowPathsAs(show func(path string) string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.showPath = show
}

// KeepItem stores the outcome of the item at an index, so that it outlives this process.
func (r *Run) KeepItem(index int, item Item) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items[index], r.unsaved = item, true
}

// keepRecord lets other processes see the run's progress, and cancel it.
func (r *Run) keepRecord() {
	tick := time.Tick(saveEvery)
	for {
		select {
		case <-r.done:
			return
		case <-tick:
		}
		if r.cancelAsked() {
			r.Cancel()
		}
		r.mu.Lock()
		if r.unsaved && r.Begun() && !isClosed(r.done) {
			r.saveProgress()
		}
		r.mu.Unlock()
	}
}

// saveProgress is called with the mutex held. A failure is reported when the result is saved.
func (r *Run) saveProgress() {
	result := r.stamp(r.progress.running(r.showPath))
	result.Items, r.unsaved = r.items, false
	_ = r.save(r.summary, result)
}

// stamp gives a result the run's id, its files and its time so far.
func (r *Run) stamp(result Result) Result {
	result.RunID, result.Log, result.DurationSeconds = r.ID, r.log.path(), secondsSince(r.summary.Started)
	if r.summary.Question != "" {
		result.AnswersFile = r.store.AnswersPath(r.ID)
	}
	return result
}

func secondsSince(start time.Time) float64 { return float64(time.Since(start).Milliseconds()) / 1000 }

// Finish makes the result, records it, and then hands it to those who wait. It
// returns what a listing shows of the run.
func (r *Run) Finish(o Outcome, err error) Summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.store.live.Delete(r.ID)
	defer r.Cancel()
	defer close(r.done)
	if !r.Begun() && err != nil {
		r.result = Failure(err, r.progress.conversation)
		r.log.close(r.result)
		r.Discard()
		return r.summary.of(r.result)
	}

	mayEdit := !r.summary.Options.ReadOnly
	r.result = r.stamp(conclude(r.progress.result(), o, err, r.progress.work.mayHaveActed, mayEdit))
	r.log.close(r.result)
	if r.log.err != nil {
		r.result = r.result.withWarning("the log is incomplete: " + r.log.err.Error())
	}
	if err := r.save(r.summary, r.result); err != nil {
		r.result = r.result.withWarning(
			"only this server can give this result again, because its record could not be saved: " + err.Error())
		_ = r.save(r.summary, r.result) // The copy that stays in memory gets the warning too.
	}
	return r.summary.of(r.result)
}

// Stop cancels the run, and returns its result.
func (r *Run) Stop() Result {
	r.Cancel()
	<-r.done
	return r.result
}

// snapshot returns the result, or the progress of a run that has none yet.
func (r *Run) snapshot() Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	if isClosed(r.done) {
		return r.result
	}
	return r.stamp(r.progress.running(r.showPath))
}

// Watch starts to gather the run's activities and warnings. The caller must call Await.
func (r *Run) Watch() *Watcher {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := &Watcher{run: r, events: make(chan agent.Event, 1024)}
	r.watchers = append(r.watchers, w.events)
	return w
}

func (r *Run) unwatch(w *Watcher) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watchers = slices.DeleteFunc(r.watchers, func(events chan agent.Event) bool { return events == w.events })
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
