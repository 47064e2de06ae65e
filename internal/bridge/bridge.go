// Package bridge carries out calls: a Request goes in and a Result comes out.
// It serves MCP and the command line alike.
//
// A call is parsed (arguments.go), planned (plan.go) and admitted (access.go). It
// becomes a run (run.go), waits its turn (queue.go) and talks to agy (call.go),
// whose process may be kept for a follow-up (pool.go).
package bridge

import (
	"context"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/fault"
)

// Config is what the operator decides, as opposed to the caller.
type Config struct {
	// Agy is the program to run. Empty means to look for it.
	Agy      string
	AgyFlags []string
	KeepEnv  []string

	Timeout, MaxTimeout time.Duration
	MaxRepairs          int
	MaxConcurrent       int
	Idle                time.Duration

	// Roots, if there are any, are the directories that workspaces must be in.
	Roots               []string
	RequireSandbox      bool
	AllowWorkspaceHooks bool

	Log *slog.Logger
}

// Bridge runs calls. It is safe for concurrent use.
type Bridge struct {
	config    Config
	env       func() []string
	queue     queue
	pool      pool
	runs      runs
	examining sync.Mutex // the doctor's probes take no slot, and each is a whole agy

	// A run can outlive the request that began it, so it hangs off this context.
	lifetime context.Context
	end      context.CancelFunc
	active   sync.RWMutex // each run holds it for reading, so that Close can wait
}

// New returns a bridge whose processes are all stopped at once when ctx ends.
func New(ctx context.Context, config Config) *Bridge {
	b := &Bridge{
		config: config,
		env:    sync.OnceValue(func() []string { return agy.Environment(os.Environ(), config.KeepEnv) }),
		queue:  queue{slots: config.MaxConcurrent},
		pool:   pool{ctx: ctx, idle: config.Idle},
	}
	b.lifetime, b.end = context.WithCancel(ctx)
	return b
}

// Close cancels every run, and returns when no process is left.
func (b *Bridge) Close() {
	b.end()
	b.active.Lock()
	defer b.active.Unlock()
	b.pool.close()
}

// Call carries out one call, given its arguments as JSON. progress, which may be
// nil, hears what agy is doing, on the calling goroutine.
func (b *Bridge) Call(ctx context.Context, arguments []byte, progress func(string)) (result Result) {
	defer b.contain(func(err *fault.Error) { result = result.failed(err) })
	request, err := parseRequest(arguments)
	switch {
	case err != nil:
		result = result.failed(err)
	case request.RunID != "":
		result = b.collect(ctx, request, progress)
	default:
		result = b.begin(ctx, request, progress)
	}
	return result.checked()
}

func (b *Bridge) begin(ctx context.Context, request Request, progress func(string)) Result {
	r := newRun(b.lifetime, request)
	c := &call{bridge: b, run: r, patient: request.Wait != nil}
	var err *fault.Error
	if c.plan, err = b.config.plan(request, b.env()); err == nil {
		c.ticket, err = b.queue.join(c.launch)
	}
	if err != nil {
		r.cancel()
		return r.snapshot().failed(err)
	}
	if request.Wait != nil {
		b.runs.add(r)
	}
	updates := r.watch()
	b.active.RLock()
	go func() {
		defer b.active.RUnlock()
		r.finish(c.execute(r.ctx))
		b.runs.retire(r)
	}()
	result := r.await(ctx, request.Wait, updates, progress)
	if result.Status == Running && ctx.Err() != nil { // nobody has learnt the runId
		return r.stop()
	}
	return result
}

func (b *Bridge) collect(ctx context.Context, request Request, progress func(string)) Result {
	r := b.runs.find(request.RunID)
	switch {
	case r == nil:
		return Result{}.failed(badArgument("runId", "is unknown: this server has the runs in progress and the last %d that finished", maxFinished).
			WithHint("Check runId. If the server was restarted its runs were stopped, so resume with conversationId."))
	case request.Cancel:
		return r.stop()
	default:
		return r.await(ctx, request.Wait, r.watch(), progress)
	}
}

// contain, when deferred, makes a panic fail one call. Some clients never restart a server.
func (b *Bridge) contain(fail func(*fault.Error)) {
	if reason := recover(); reason != nil {
		b.config.Log.Error("a call panicked", "reason", reason, "stack", string(debug.Stack()))
		fail(bug("%v", reason))
	}
}
