package bridge

import (
	"context"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/task"
)

// Listener hears of a call as it goes, on the goroutine that made it. Either field may be nil.
type Listener struct {
	// Arrived is called once the call has its place, so that no later one can overtake it.
	Arrived func()
	// Event hears of the run's activities and warnings.
	Event agent.Observer
}

// Call carries out one call, and waits for its result as long as the request says.
func (b *Bridge) Call(ctx context.Context, request Request, listener Listener) runs.Result {
	ctx, leave := b.enter(ctx)
	defer leave()
	if listener.Arrived == nil {
		listener.Arrived = func() {}
	}
	if listener.Event == nil {
		listener.Event = func(agent.Event) {}
	}
	if err := ctx.Err(); err != nil {
		return runs.Failure(err, request.ConversationID)
	}
	b.sweepIfDue()
	waiting, cancel := withWait(ctx, request)
	defer cancel()
	if request.RunID != "" {
		listener.Arrived()
		return b.collect(waiting, request, listener.Event)
	}

	request, err := b.config.check(request)
	if err != nil {
		b.config.Log.Info("call refused", "code", fault.CodeOf(err))
		return runs.Failure(err, request.ConversationID)
	}
	run, working := b.store().NewRun(b.lifetime, request.summary())
	locks := b.queues.Arrive(run, request.queueLimit())
	listener.Arrived()
	watcher := run.Watch()
	b.working.Go(func() { b.execute(working, run, locks, request) })

	// Nobody has learnt the runId yet, so a cancel stops the run, even while progress is stuck on a full pipe.
	defer context.AfterFunc(ctx, run.Cancel)()
	result := watcher.Await(waiting, listener.Event)
	if result.Status == runs.Running && ctx.Err() != nil {
		return run.Stop()
	}
	return result
}

// withWait ends ctx when the request's wait is over, if it has one.
func withWait(ctx context.Context, request Request) (context.Context, context.CancelFunc) {
	const forever = 1e9 // Many more seconds would overflow a Duration.
	if request.Wait == nil || request.Cancel {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Duration(min(*request.Wait, forever)*float64(time.Second)))
}

// execute takes a run to its result, and clears up after it.
func (b *Bridge) execute(ctx context.Context, run *runs.Run, locks *runs.Locks, request Request) {
	defer run.Release()
	outcome, err := b.work(ctx, run, locks, request)
	outcome.Err = err
	if _, err := b.openStore(); err != nil {
		run.Warn(err.Error())
	}
	locks.Release() // This comes first, so that the caller's next call finds them free.
	s := run.Finish(outcome)
	b.config.Log.Info("call ended", "runId", s.ID, "conversationId", s.Conversation,
		"status", s.Status, "code", s.Code, "tokens", s.Tokens, "seconds", s.Seconds)
	tidyCopy(b.store(), s)
}

// work plans a call and does its job. The outcome counts on an error too.
func (b *Bridge) work(
	ctx context.Context, run *runs.Run, locks *runs.Locks, request Request,
) (_ runs.Outcome, err error) {
	defer fault.Recover(&err)
	// What a follow-up inherits is settled only when the calls ahead of it have had their turns.
	if err := locks.WaitForConversation(ctx); err != nil {
		return runs.Outcome{}, err
	}
	p, err := b.config.plan(ctx, b.store(), run.ID, request)
	if err != nil {
		return runs.Outcome{}, err
	}
	locks.Need(p.editedDirs(), p.backend.Traits().JoinsLatest)
	run.Describe(func(s *runs.Summary) { s.Options = p.options() })
	run.Warn(p.warnings...)

	runner := b.runner(p, run, locks)
	if request.hasItems() {
		return askItems(ctx, p, run, runner, b.config.ItemsPerTurn)
	}
	in, err := gatherInput(ctx, p, run)
	if err != nil {
		return runs.Outcome{}, err
	}
	if err := locks.WaitToWork(ctx); err != nil {
		return runs.Outcome{}, err
	}
	if p.isolate { // If the server of the copy's last run died, its patch must be made before the copy moves on.
		awaitRecovery(ctx, b.store(), b.store().CopyOwner(p.next.Copy))
	}
	defer b.protectSpares(runner, p.editedDirs())()
	return ask(ctx, p, in, run, runner)
}

// protectSpares has runner stop the spares that are starting in dirs whenever a command
// begins. It returns the function that replaces them.
func (b *Bridge) protectSpares(runner *task.Runner, dirs []string) (replace func()) {
	emit, stopped := runner.Emit, false
	runner.Emit = func(e agent.Event) {
		if e.Kind == agent.ToolStarted && e.Tool.Kind == agent.Command && b.pool.StopStartingSpares(dirs) {
			stopped = true
		}
		emit(e)
	}
	return func() {
		if stopped {
			b.pool.ReplaceSpares(dirs)
		}
	}
}

// runner connects a run's tasks to the back end, the pool, the queues and the run's events.
func (b *Bridge) runner(p *plan, run *runs.Run, locks *runs.Locks) *task.Runner {
	name := p.backend.Traits().Name
	return &task.Runner{
		MaxRepairs: b.config.MaxRepairs,
		Guard:      p.guard,
		Slot:       locks.WaitForPartSlot,
		Open: func(ctx context.Context, spec agent.Spec) (agent.Session, error) {
			if !p.request.hasItems() {
				run.SetStatus("starting %s", name)
			}
			if session := b.pool.Take(agent.Launch{Backend: p.backend, Spec: spec}, p.lastRun); session != nil {
				return session, nil
			}
			return p.backend.Start(ctx, spec)
		},
		Keep: func(session agent.Session, spec agent.Spec) bool {
			return b.pool.Keep(agent.Launch{Backend: p.backend, Spec: spec}, run.ID, session)
		},
		Emit: func(e agent.Event) {
			if e.Kind != agent.Delivered || e.Part > 0 {
				run.Emit(e)
				return
			}
			// The conversation is this call's from now on. That is stored before anyone can learn its id.
			locks.TakeNewConversation(e.Text)
			if err := run.SaveConversation(e.Text, p.next); err != nil {
				run.Warn("a follow-up through another server will not inherit this call's options: " + err.Error())
			}
			run.Emit(e)
			run.SetStatus("%s is working", name)
		},
	}
}
