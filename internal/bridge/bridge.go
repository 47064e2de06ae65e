// Package bridge carries out calls: a Request goes in and a Result comes out.
// It serves MCP and the command line alike, and imports no back end.
//
// A call flows one way. It is validated (validate.go), takes its place in the queues
// and is planned (plan.go). Its job then asks one question (ask.go) or many (items.go, review.go),
// and package runs makes the result from the job's events. call.go has these steps in order.
// Any bridge can collect the result later (collect.go), or apply or undo its changes (move.go).
package bridge

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/runs"
)

// Config is what the operator decides, as opposed to the caller.
type Config struct {
	// Backends are those that calls may use. The first is the default.
	Backends []agent.Backend
	// Model and Effort are for the default back end, in a call that has no model of its own.
	Model, Effort string

	// Timeout and ReviewTimeout are for a call that names none.
	Timeout, ReviewTimeout, MaxTimeout time.Duration
	MaxRepairs                         int
	MaxConcurrent                      int
	ItemsPerTurn                       int
	Idle                               time.Duration

	// Roots, if there are any, are the directories that workspaces must be in.
	Roots          []string
	RequireSandbox bool
	ReadOnly       bool
	// CheckRead are paths that a confined check may read, and KeepEnv names secrets that it gets as the agent does.
	CheckRead, KeepEnv []string
	// ForUser says that the caller is the user, at a command line. jsonSchemaFile may then name
	// any file, and a copy's changes may be applied anywhere.
	ForUser bool

	StateDir string
	KeepRuns time.Duration

	Log *slog.Logger
}

// Bridge runs calls. It is safe for concurrent use.
type Bridge struct {
	config Config
	// openStore opens the state folder on first use. Its error is only a warning.
	openStore func() (*runs.Store, error)
	lastSweep atomic.Int64

	queues     *runs.Queues
	pool       *agent.Pool
	diagnosing sync.Mutex // The doctor's probes take no slot, and each is a whole agent.

	// A run can outlive the request that began it, so it hangs off this context.
	lifetime context.Context
	end      context.CancelFunc
	starting sync.Mutex // It keeps work from starting while Close begins to wait.
	wg       sync.WaitGroup
}

// New returns a bridge whose processes are all stopped at once when ctx ends. The caller must Close it.
func New(ctx context.Context, config Config) *Bridge {
	// A server leaves a slot for other calls, and an idle process for a follow-up. A command line has only its job.
	partSlots, spares := max(1, config.MaxConcurrent-1), agent.MaxIdle-1
	if config.ForUser {
		partSlots, spares = config.MaxConcurrent, agent.MaxIdle
	}
	b := &Bridge{config: config, queues: runs.NewQueues(config.MaxConcurrent, partSlots)}
	b.pool = agent.NewPool(ctx, config.Idle, spares)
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
	b.wg.Wait()
	b.pool.Close()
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
	b.wg.Add(1)
	stop := context.AfterFunc(b.lifetime, cancel)
	return ctx, func() {
		stop()
		cancel()
		b.wg.Done()
	}
}
