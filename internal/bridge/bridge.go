// Package bridge carries out calls: a Request goes in and a Result comes out.
// It serves MCP and the command line alike, and imports no back end.
//
// A call is planned (plan.go) and becomes a run (run.go). It waits its turn (wait.go),
// takes a session (pool.go), has its answer repaired until it passes (converse.go), and
// reports what changed (edits.go). call.go has those steps in order, and items.go has
// them for many items. Any bridge can collect the result later (collect.go).
package bridge

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
)

// Config is what the operator decides, as opposed to the caller.
type Config struct {
	// Backends are those that calls may use. The first is the default.
	Backends []agent.Backend
	// Model and Effort are for the default back end, in a call that has no model of its own.
	Model, Effort string

	Timeout, MaxTimeout time.Duration
	MaxRepairs          int
	MaxConcurrent       int
	ItemsPerTurn        int
	Idle                time.Duration

	// Roots, if there are any, are the directories that workspaces must be in.
	Roots          []string
	RequireSandbox bool
	ReadOnly       bool
	// SchemaAnywhere lets jsonSchemaFile name any file. It is for a user's own command line.
	SchemaAnywhere bool

	StateDir string
	KeepRuns time.Duration

	Log *slog.Logger
}

// GroupsAtOnce is how many groups of items run together. One slot stays free for other calls.
func (c Config) GroupsAtOnce() int { return max(1, c.MaxConcurrent-1) }

// Bridge runs calls. It is safe for concurrent use.
type Bridge struct {
	config Config
	// openStore opens the state folder on first use. Its error is only a warning.
	openStore func() (*runs.Store, error)
	lastSweep atomic.Int64

	locks, slots, groupSlots queue
	waiting                  atomic.Int32
	pool                     pool
	live                     sync.Map   // It holds this process's unfinished runs, by id.
	diagnosing               sync.Mutex // The doctor's probes take no slot, and each is a whole agent.

	// A run can outlive the request that began it, so it hangs off this context.
	lifetime context.Context
	end      context.CancelFunc
	starting sync.Mutex // It keeps work from starting while Close begins to wait.
	working  sync.WaitGroup
}

// New returns a bridge whose processes are all stopped at once when ctx ends.
func New(ctx context.Context, config Config) *Bridge {
	b := &Bridge{
		config: config,
		locks:  queue{capacity: 1}, slots: queue{capacity: config.MaxConcurrent}, groupSlots: queue{capacity: config.GroupsAtOnce()},
		pool: pool{ctx: ctx, idleFor: config.Idle},
	}
	b.openStore = sync.OnceValues(func() (*runs.Store, error) {
		store, err := runs.Open(config.StateDir, config.KeepRuns)
		if err != nil {
			config.Log.Warn("the state folder is unusable", "reason", err)
		}
		return store, err
	})
	b.lifetime, b.end = context.WithCancel(ctx)
	return b
}

func (b *Bridge) store() *runs.Store {
	store, _ := b.openStore()
	return store
}

// ReadOnly reports whether every call is read-only.
func (b *Bridge) ReadOnly() bool { return b.config.ReadOnly }

// Close cancels every run, and returns when each is recorded and no process is left.
func (b *Bridge) Close() {
	b.starting.Lock()
	b.end()
	b.starting.Unlock()
	b.working.Wait()
	b.pool.close()
}

// enter ties a request to the bridge: its context ends when the bridge closes, and Close
// waits until leave is called.
func (b *Bridge) enter(ctx context.Context) (_ context.Context, leave func()) {
	ctx, cancel := context.WithCancel(ctx)
	b.starting.Lock()
	defer b.starting.Unlock()
	if b.lifetime.Err() != nil {
		cancel()
		return ctx, cancel
	}
	b.working.Add(1)
	stop := context.AfterFunc(b.lifetime, cancel)
	return ctx, func() {
		stop()
		cancel()
		b.working.Done()
	}
}

// Listener hears of a call as it goes, on the goroutine that made it. Either field may be nil.
type Listener struct {
	// Arrived is called once the call has its place among those on its conversation.
	Arrived func()
	// Progress hears what the agent is doing.
	Progress func(activity string)
}

// Call carries out one call. The request has been through ParseRequest.
func (b *Bridge) Call(ctx context.Context, request Request, listener Listener) (result Result) {
	defer b.recoverPanic(func(err *fault.Error) { result = result.failed(err) })
	ctx, leave := b.enter(ctx)
	defer leave()
	var place *ticket
	if request.ConversationID != "" {
		place = b.locks.join(conversationKey(request.ConversationID))
	}
	if listener.Arrived != nil {
		listener.Arrived()
	}
	if listener.Progress == nil {
		listener.Progress = func(string) {}
	}
	if ctx.Err() != nil {
		place.leave()
		return Failure(fault.Stopped())
	}
	b.sweepIfDue()
	if request.RunID != "" {
		return b.collect(ctx, request, listener.Progress).checked()
	}
	return b.begin(ctx, request, place, listener.Progress).checked()
}

// begin checks a call, starts its run, and waits as long as the request says.
func (b *Bridge) begin(ctx context.Context, request Request, place *ticket, progress func(string)) Result {
	c, err := b.accept(ctx, request, place)
	if err != nil {
		b.config.Log.Info("call refused", "code", err.Code)
		result := Failure(err)
		result.setConversation(request.ConversationID)
		return result
	}
	updates := c.run.watch()
	b.live.Store(c.run.claim.ID, c.run)
	b.working.Go(func() {
		defer c.release()
		defer b.live.Delete(c.run.claim.ID)
		b.finish(c.run, c.execute())
	})
	// Nobody has learnt the runId yet, so a cancel stops the run, even while progress is stuck on a full pipe.
	defer context.AfterFunc(ctx, c.run.cancel)()
	<-c.inLine
	result := c.run.await(ctx, request.Wait, updates, progress)
	if result.Status == Running && ctx.Err() != nil {
		return c.run.stop()
	}
	return result
}

// finish records a run's result and then publishes it.
func (b *Bridge) finish(r *run, result Result) {
	if _, err := b.openStore(); err != nil {
		result.warn(err.Error())
	}
	s := r.finish(result)
	b.config.Log.Info("call ended", "runId", r.claim.ID, "conversationId", s.Conversation, "status", s.Status, "code", s.Code, "tokens", s.Tokens, "seconds", s.Seconds)
}

// recoverPanic, when deferred, makes a panic fail one call. Some clients never restart a server.
func (b *Bridge) recoverPanic(fail func(*fault.Error)) {
	if reason := recover(); reason != nil {
		b.config.Log.Error("a call panicked", "reason", reason, "stack", string(debug.Stack()))
		fail(fault.Bug("%v", reason))
	}
}
