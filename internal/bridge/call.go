package bridge

import (
	"context"
	"errors"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/task"
	"agy-bridge/internal/workspace"
)

// Listener hears of a call as it goes, on the goroutine that made it. Either field may be nil.
type Listener struct {
	// Arrived is called once the call has its place, so that no later one can overtake it.
	Arrived func()
	// Event hears of the run's activities and warnings.
	Event agent.Observer
}

// Call carries out one call, and waits for its result as long as the request says.
//
// ctx is the request's. The run hangs off the bridge's lifetime, so it can outlive that.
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
	if request.NamesRun() && (request.Apply || request.Undo) {
		listener.Arrived()
		report, err := b.Move(ctx, Move{RunID: request.RunID, Undo: request.Undo})
		return runs.Moved(report.Changed, report.Warnings, err)
	}
	b.sweepIfDue()
	waitCtx, cancel := withWait(ctx, request)
	defer cancel()
	if request.NamesRun() {
		listener.Arrived()
		return b.collect(waitCtx, request, listener.Event)
	}

	request, err := b.config.validate(request)
	if err != nil {
		b.config.Log.Info("call refused", "code", fault.CodeOf(err))
		return runs.Failure(err, request.ConversationID)
	}
	run, runCtx := b.store().NewRun(b.lifetime, request.summary())
	locks := b.queues.Arrive(run, request.mayEditIn(), request.queueLimit())
	listener.Arrived()
	watcher := run.Watch()
	b.wg.Go(func() { b.execute(runCtx, run, locks, request) })

	// Nobody has learnt the runId yet, so a cancel stops the run, even while progress is stuck on a full pipe.
	stop := context.AfterFunc(ctx, run.Cancel)
	defer stop()
	result := watcher.Await(waitCtx, listener.Event)
	if result.Status == runs.Running && ctx.Err() != nil {
		return run.Stop()
	}
	return result
}

// withWait ends ctx when the request's wait is over. A cancel waits for the run to end, so that it gives a result.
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
	if _, err := b.openStore(); err != nil {
		run.Warn(err.Error())
	}
	outcome, err := b.work(ctx, run, locks, request)
	locks.Release() // This comes first, so that the caller's next call finds them free.
	s := run.Finish(outcome, err)
	b.config.Log.Info("call ended", "runId", s.ID, "conversationId", s.Conversation,
		"status", s.Status, "code", s.Code, "tokens", s.Tokens, "seconds", s.Seconds)
	tidyCopy(b.store(), s)
}

// work plans a call and does its job. The outcome is valid even with an error, since a
// failed job may have edited files.
func (b *Bridge) work(ctx context.Context, run *runs.Run, locks *runs.Locks, r Request) (_ runs.Outcome, err error) {
	defer fault.Recover(&err)
	// What a follow-up inherits is settled only when the calls ahead of it have had their turns.
	if err := locks.WaitForConversation(ctx); err != nil {
		return runs.Outcome{}, err
	}
	p, err := b.config.newPlan(ctx, b.store(), run.ID, r)
	if err != nil {
		return runs.Outcome{}, err
	}
	locks.Narrow(p.editedDirs(), p.backend.Traits().JoinsLatest)
	run.Describe(func(s *runs.Summary) { s.Options = p.options() })
	run.Warn(p.warnings...)

	runner := b.runner(p, run)
	runner.Slot = locks.WaitForPartSlot
	if r.hasItems() {
		return b.askItems(ctx, p, run, runner)
	}
	// These come before the run begins, so that a bad input or a missing sandbox is a refused call.
	in, err := gatherInput(ctx, p, run)
	switch {
	case errors.Is(err, workspace.ErrEmptyDiff): // Only a call that allows an empty diff gets this error as it is.
		run.Warn(err.Error() + ", so nothing was reviewed")
		return runs.Outcome{Answer: review.Merge(nil).JSON()}, nil
	case err != nil:
		return runs.Outcome{}, err
	case in.parts != nil:
		return askParts(ctx, p, in, run, runner)
	}
	sandbox, err := openSandbox(ctx, p, run)
	if err != nil {
		return runs.Outcome{}, err
	}
	if err := locks.WaitToWork(ctx); err != nil {
		return runs.Outcome{}, err
	}
	if p.isolate { // If the server of the copy's last run died, its patch must be made before the copy moves on.
		if err := awaitRecovery(ctx, b.store(), b.store().CopyOwner(p.next.Copy)); err != nil {
			return runs.Outcome{}, err
		}
	}
	// A spare is an agent started ahead of need, and a command could plant a hook for it to load.
	spares := b.pool.Shield(p.editedDirs())
	defer spares.Lift()
	next := &handover{Conversation: p.next, lastModel: p.last.Model, run: run, locks: locks}
	runner.Emit = func(e agent.Event) {
		next.observe(e)
		if e.Kind == agent.Sent {
			run.SetStatus("%s is working", p.backend.Traits().Name)
		}
		if e.Kind == agent.CheckStarted || e.Kind == agent.ToolStarted && e.Tool.Kind == agent.Command {
			spares.Raise()
		}
		run.Emit(e)
	}
	return ask(ctx, p, groundwork{in, sandbox, next}, run, runner)
}

// runner connects a run's tasks to the back end and the pool.
func (b *Bridge) runner(p *plan, run *runs.Run) *task.Runner {
	return &task.Runner{
		MaxRepairs: b.config.MaxRepairs,
		Guard:      p.guard,
		Emit:       run.Emit,
		Open: func(ctx context.Context, spec agent.Spec) (agent.Session, error) {
			// No spare may start in a copy, where it could load a hook that another part's command plants.
			if p.isolate && spec.Conversation == "" {
				return p.backend.Start(ctx, spec)
			}
			if session := b.pool.Take(agent.Launch{Backend: p.backend, Spec: spec}, p.last.LastRun); session != nil {
				return session, nil
			}
			return p.backend.Start(ctx, spec)
		},
		Keep: func(session agent.Session, spec agent.Spec) bool {
			return b.pool.Keep(agent.Launch{Backend: p.backend, Spec: spec}, run.ID, session)
		},
	}
}
