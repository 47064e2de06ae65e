package bridge

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"agy-bridge/internal/agy"
)

// maxKept is small because an agy reportedly holds about 250 MB.
const maxKept = 2

// pool keeps agy running after a call, so that a follow-up skips its start-up.
type pool struct {
	ctx  context.Context
	idle time.Duration

	mu   sync.Mutex
	kept []*kept // oldest first
}

// kept is a process between calls. It stays listed while it is being closed, so
// that a follow-up waits for that instead of sharing the conversation with it.
type kept struct {
	conversation string
	wake         context.CancelCauseFunc
	released     chan struct{}
	process      *agy.Process // once released, nil if it was closed
}

var errWanted = errors.New("wanted for a follow-up")

// keep takes over a process whose call has succeeded.
func (p *pool) keep(conversation string, process *agy.Process) {
	awake, wake := context.WithCancelCause(p.ctx)
	k := &kept{conversation: conversation, wake: wake, released: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kept = append(p.kept, k)
	for _, old := range p.kept[:max(0, len(p.kept)-maxKept)] {
		old.wake(nil)
	}

	go func() {
		defer close(k.released)
		defer p.forget(k)
		defer wake(nil)
		idle, cancel := context.WithTimeout(awake, p.idle)
		defer cancel()
		if process.Idle(idle) && p.idle > 0 && errors.Is(context.Cause(idle), errWanted) {
			k.process = process
		} else {
			process.Close(p.ctx)
		}
	}()
}

func (p *pool) forget(k *kept) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kept = slices.DeleteFunc(p.kept, func(other *kept) bool { return other == k })
}

func (p *pool) list() []*kept {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.kept)
}

// take returns the conversation's process, or nil once there is none.
func (p *pool) take(conversation string) *agy.Process {
	for _, k := range p.list() {
		if k.conversation == conversation {
			k.wake(errWanted)
			<-k.released
			return k.process
		}
	}
	return nil
}

func (p *pool) close() {
	all := p.list()
	for _, k := range all {
		k.wake(nil)
	}
	for _, k := range all {
		<-k.released
	}
}
