package bridge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
)

const (
	// heartbeat keeps clients from giving up on a silent call.
	heartbeat        = 10 * time.Second
	maxProgressBytes = 200
	// saveEvery is how often a run's record catches up with its progress, and a cancel from another process is looked for.
	saveEvery      = 200 * time.Millisecond
	maxPromptBytes = 100
)

// run is a call in progress, as seen by the requests that wait for it and by its record.
type run struct {
	claim  *runs.Claim
	ctx    context.Context
	cancel context.CancelFunc

	done   chan struct{}
	result Result // It is set before done is closed.

	mu       sync.Mutex
	summary  runs.Run
	progress Result // It has the conversation and the activity so far, and the items and their usage.
	work     tally
	unsaved  bool
	watchers []chan string
}

// newRun records that a call has been accepted. The caller must finish the run.
func newRun(ctx context.Context, claim *runs.Claim, p *plan) *run {
	prompt := cmp.Or(p.request.Prompt, p.request.Input)
	r := &run{claim: claim, done: make(chan struct{}), summary: runs.Run{
		Started: time.Now(), Prompt: strings.ToValidUTF8(prompt[:min(len(prompt), maxPromptBytes)], ""), Options: p.options(),
	}}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.progress.Items = make([]Item, len(p.request.Items))
	r.setConversation(p.request.ConversationID)
	go r.keepRecord()
	return r
}

func (p *plan) options() runs.Options {
	s := p.spec
	return runs.Options{
		Backend: p.backend.Traits().Name, Cwd: s.Dirs[0], AddDirs: s.Dirs[1:], Model: s.Model, Effort: s.Effort, Agent: s.Agent, Mode: s.Mode,
		ReadOnly: !p.mayEdit(), Isolate: p.isolate, Sandbox: s.Access != agent.Unrestricted, Diff: p.request.Diff, Items: len(p.request.Items), Timeout: s.Timeout.Seconds(),
	}
}

// keepRecord lets other processes see the run's progress, and cancel it.
func (r *run) keepRecord() {
	for tick := time.Tick(saveEvery); ; {
		select {
		case <-r.done:
			return
		case <-tick:
		}
		if r.claim.CancelAsked() {
			r.cancel()
		}
		r.mu.Lock()
		if r.unsaved {
			r.saveProgress()
		}
		r.mu.Unlock()
	}
}

// saveProgress is called with the mutex held. A failure is reported when the result is saved.
func (r *run) saveProgress() {
	if r.summary.Status == "" || r.summary.Status == runs.Running {
		r.unsaved = false
		_ = r.save(r.soFar())
	}
}

func (r *run) save(result Result) error {
	r.summary = describeRun(r.summary, result)
	return r.claim.Save(r.summary, result.JSON())
}

// describeRun copies what a listing shows from a result.
func describeRun(s runs.Run, result Result) runs.Run {
	s.Status, s.Seconds, s.Conversation = string(result.Status), result.DurationSeconds, ""
	if result.Error != nil {
		s.Code = string(result.Error.Code)
	}
	if result.ConversationID != nil {
		s.Conversation = *result.ConversationID
	}
	if result.Usage != nil {
		s.Tokens = result.Usage.TotalTokens
	}
	return s
}

// soFar is called with the mutex held.
func (r *run) soFar() Result {
	result := r.progress
	result.Status, result.RunID, result.DurationSeconds = Running, r.claim.ID, secondsSince(r.summary.Started)
	r.work.addTo(&result)
	return result
}

func secondsSince(start time.Time) float64 { return float64(time.Since(start).Milliseconds()) / 1000 }

// snapshot is the result of a run that has not finished.
func (r *run) snapshot() Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	result := r.soFar()
	result.Items = nil // They are in the record in case this process dies, but would make every poll large.
	return result
}

// saveSummary alters what a listing shows of the run, and saves the record at once.
func (r *run) saveSummary(alter func(*runs.Run)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	alter(&r.summary)
	r.saveProgress()
}

// setConversation saves the record at once, since a run that lacks the id cannot be resumed.
func (r *run) setConversation(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress.setConversation(id)
	r.saveProgress()
}

// editProgress alters the run's progress, which the record catches up with shortly.
func (r *run) editProgress(alter func(progress *Result)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	alter(&r.progress)
	r.unsaved = true
}

// editTally is editProgress for the tool calls so far.
func (r *run) editTally(alter func(*tally)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	alter(&r.work)
	r.unsaved = true
}

// setActivity tells the watchers what is happening. A slow one misses updates rather than hold the agent up.
func (r *run) setActivity(activity string) {
	r.editProgress(func(progress *Result) {
		activity = text.Line(activity, maxProgressBytes)
		progress.Activity = activity
		for _, watcher := range r.watchers {
			select {
			case watcher <- activity:
			default:
			}
		}
	})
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

// pulse is the heartbeat's message for a result that is RUNNING.
func pulse(r Result) string {
	return fmt.Sprintf("%s (%s so far)", r.Activity, time.Duration(r.DurationSeconds)*time.Second)
}

// finish records the result, and then hands it to those who wait.
func (r *run) finish(result Result) runs.Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	result.RunID, result.DurationSeconds = r.claim.ID, secondsSince(r.summary.Started)
	if err := r.save(result); err != nil {
		result.warn("only this server can give this result again, because its record could not be saved: " + err.Error())
		_ = r.save(result) // The copy that stays in memory gets the warning too.
	}
	r.result = result
	close(r.done)
	r.cancel()
	return r.summary
}

// stop cancels the run and returns what it had.
func (r *run) stop() Result {
	r.cancel()
	<-r.done
	return r.result
}

// withWait ends ctx after the seconds of a wait argument, which may be nil.
func withWait(ctx context.Context, wait *float64) (context.Context, context.CancelFunc) {
	const forever = 1e9 // Many more seconds would overflow a Duration.
	if wait == nil {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(min(*wait, forever)*float64(time.Second)))
}

// await returns the result, or a snapshot if wait runs out or ctx ends first.
func (r *run) await(ctx context.Context, wait *float64, updates chan string, progress func(string)) Result {
	defer r.unwatch(updates)
	ctx, cancel := withWait(ctx, wait)
	defer cancel()
	for beat, waiting := time.Tick(heartbeat), true; waiting; {
		select {
		case activity := <-updates:
			progress(activity)
		case <-beat:
			progress(pulse(r.snapshot()))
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
