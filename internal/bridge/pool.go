package bridge

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"agy-bridge/internal/agent"
)

const (
	// maxIdle is small because an agy reportedly holds 250 to 420 MB.
	maxIdle = 3
	// spareCount is two because a start takes longer than a turn, so one would be ready only for every other call.
	spareCount = 2
)

// launch is all that makes one session differ from another.
type launch struct {
	backend agent.Backend
	spec    agent.Spec
}

func (l launch) equal(other launch) bool {
	return l.backend == other.backend && reflect.DeepEqual(l.spec, other.spec)
}

// pool holds idle sessions, so that a call can skip its agent's start-up. One that is
// kept has had a turn, and waits for a follow-up. A spare has been sent nothing.
type pool struct {
	ctx     context.Context
	idleFor time.Duration

	mu       sync.Mutex
	sessions []*idleSession // The oldest comes first.
	// lastNew is the launch of the latest new conversation.
	lastNew launch
}

// idleSession stays listed while it is being closed, so that a follow-up waits for that
// instead of sharing the conversation with it.
type idleSession struct {
	launch
	// lastRun took its last turn. It is empty for a spare.
	lastRun string
	// leaving says that it has been taken or evicted. The pool's mutex guards it.
	leaving bool

	wake     context.CancelCauseFunc
	released chan struct{}
	session  agent.Session // Once released, this is nil if it was closed.
}

func (s *idleSession) isSpare() bool { return s.spec.Conversation == "" }

var errWanted = errors.New("wanted for a call")

// keep takes over a session whose call has succeeded.
func (p *pool) keep(l launch, run string, session agent.Session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(l, run, func() agent.Session { return session })
}

// add lists a session and evicts what is then too many. The caller holds the mutex.
func (p *pool) add(l launch, run string, start func() agent.Session) {
	awake, wake := context.WithCancelCause(p.ctx)
	s := &idleSession{launch: l, lastRun: run, wake: wake, released: make(chan struct{})}
	p.sessions = append(p.sessions, s)
	if staying := p.staying(); len(staying) > maxIdle {
		p.leastWanted(staying).dismiss(nil)
	}
	go func() {
		defer close(s.released)
		defer p.forget(s)
		defer wake(nil)
		session := start()
		if session == nil {
			return
		}
		idle, cancel := context.WithTimeout(awake, p.idleFor)
		defer cancel()
		if session.Idle(idle) && p.idleFor > 0 && errors.Is(context.Cause(idle), errWanted) {
			s.session = session
		} else {
			session.Close(p.ctx)
		}
	}()
}

func (s *idleSession) dismiss(cause error) {
	s.leaving = true
	s.wake(cause)
}

func (p *pool) staying() []*idleSession {
	return slices.DeleteFunc(slices.Clone(p.sessions), func(s *idleSession) bool { return s.leaving })
}

// leastWanted picks a spare that no longer fits what calls ask for, or else the oldest
// kept session. With two spares at most that do fit, that is never the only kept one.
func (p *pool) leastWanted(staying []*idleSession) *idleSession {
	if i := slices.IndexFunc(staying, func(s *idleSession) bool { return s.isSpare() && !s.equal(p.lastNew) }); i >= 0 {
		return staying[i]
	}
	return staying[slices.IndexFunc(staying, func(s *idleSession) bool { return !s.isSpare() })]
}

func (p *pool) forget(s *idleSession) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sessions = slices.DeleteFunc(p.sessions, func(other *idleSession) bool { return other == s })
}

// take returns an idle session that is as good as a new one for l, or nil. lastRun took
// the conversation's last turn, perhaps in another process, which a kept session would have missed.
func (p *pool) take(l launch, lastRun string) agent.Session {
	if l.spec.Conversation == "" {
		return p.takeSpare(l)
	}
	p.mu.Lock()
	kept := slices.DeleteFunc(slices.Clone(p.sessions), func(s *idleSession) bool { return s.spec.Conversation != l.spec.Conversation })
	for _, s := range kept {
		if s.equal(l) && s.lastRun == lastRun {
			s.dismiss(errWanted)
		} else {
			s.dismiss(nil)
		}
	}
	p.mu.Unlock()
	var session agent.Session
	for _, s := range kept {
		<-s.released
		if s.session != nil {
			session = s.session
		}
	}
	return session
}

// takeSpare also starts spares, once two new conversations in a row have had the same launch.
func (p *pool) takeSpare(l launch) agent.Session {
	p.mu.Lock()
	isRepeat := l.equal(p.lastNew)
	p.lastNew = l
	spares := slices.DeleteFunc(p.staying(), func(s *idleSession) bool { return !s.equal(l) })
	var taken *idleSession
	if len(spares) > 0 {
		taken, spares = spares[0], spares[1:]
		taken.dismiss(errWanted)
	}
	if traits := l.backend.Traits(); (isRepeat || taken != nil) && p.idleFor > 0 && traits.SlowToStart && !traits.JoinsLatest {
		for range spareCount - len(spares) {
			p.add(l, "", func() agent.Session {
				session, _ := l.backend.Start(p.ctx, l.spec) // A call that finds no spare will meet the error itself.
				return session
			})
		}
	}
	p.mu.Unlock()
	if taken == nil {
		return nil
	}
	<-taken.released
	return taken.session
}

func (p *pool) close() {
	p.mu.Lock()
	all := slices.Clone(p.sessions)
	for _, s := range all {
		s.dismiss(nil)
	}
	p.mu.Unlock()
	for _, s := range all {
		<-s.released
	}
}
