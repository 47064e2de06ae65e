package agent

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"agy-bridge/internal/paths"
)

// MaxIdle is the most sessions that a pool holds. It is small because an agy reportedly takes 250 to 420 MB.
const MaxIdle = 3

// Launch is all that makes one session differ from another.
type Launch struct {
	Backend Backend
	Spec    Spec
}

func (l Launch) equal(other Launch) bool {
	return l.Backend == other.Backend && reflect.DeepEqual(l.Spec, other.Spec)
}

// Pool holds idle sessions, so that a call can skip its agent's start-up. One that is
// kept has had a turn, and waits for a follow-up. A spare has been sent nothing.
// It is safe for concurrent use.
type Pool struct {
	ctx     context.Context
	idleFor time.Duration
	// spareCount is how many spares it keeps ready, of at most MaxIdle.
	spareCount int

	mu       sync.Mutex
	sessions []*idleSession // The oldest comes first.
	// lastNew is the launch of the latest new conversation.
	lastNew Launch
	// wantsSpares says that this launch has been seen to repeat.
	wantsSpares bool
	// shields are those that are raised.
	shields map[*Shield]bool
}

// NewPool returns a pool whose sessions wait for idleFor, or until ctx ends. The caller must Close it.
func NewPool(ctx context.Context, idleFor time.Duration, spares int) *Pool {
	return &Pool{ctx: ctx, idleFor: idleFor, spareCount: spares, shields: map[*Shield]bool{}}
}

// idleSession stays listed while it is being closed, so that a follow-up waits for that
// instead of sharing the conversation with it.
type idleSession struct {
	Launch
	// lastRun took its last turn. It is empty for a spare.
	lastRun string
	// leaving says that it has been taken or evicted. The pool's mutex guards it.
	leaving bool
	// waiting is the session, from when it has been started. The pool's mutex guards it.
	waiting Session

	wake     context.CancelCauseFunc
	released chan struct{}
	session  Session // Once released, this is nil if it was closed.
}

func (s *idleSession) isSpare() bool { return s.Spec.Conversation == "" }

// errWanted is the cause with which an idle session is woken to be used. Any other closes it.
var errWanted = errors.New("wanted for a call")

func (s *idleSession) dismiss(cause error) {
	s.leaving = true
	s.wake(cause)
}

// worthKeeping reports whether an idle session of this back end could serve a later call.
func (p *Pool) worthKeeping(backend Backend) bool {
	traits := backend.Traits()
	return p.idleFor > 0 && traits.SlowToStart && !traits.JoinsLatest
}

// Keep takes over a session in which run has taken a turn, and reports whether it did.
// The launch must name the session's conversation.
func (p *Pool) Keep(l Launch, run string, session Session) bool {
	if !p.worthKeeping(l.Backend) || l.Spec.Conversation == "" {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.add(l, run, func() (Session, error) { return session, nil })
	return true
}

// add lists a session and evicts what is then too many. The caller holds the mutex.
func (p *Pool) add(l Launch, run string, start func() (Session, error)) {
	awake, wake := context.WithCancelCause(p.ctx)
	s := &idleSession{Launch: l, lastRun: run, wake: wake, released: make(chan struct{})}
	p.sessions = append(p.sessions, s)
	if staying := p.staying(); len(staying) > MaxIdle {
		p.leastWanted(staying).dismiss(nil)
	}
	go func() {
		defer close(s.released)
		defer p.forget(s)
		defer wake(nil)
		session, err := start()
		if err != nil { // A call that finds no spare will meet the error itself.
			return
		}
		p.mu.Lock()
		s.waiting = session
		p.mu.Unlock()
		idle, cancel := context.WithTimeout(awake, p.idleFor)
		defer cancel()
		if session.Idle(idle) && errors.Is(context.Cause(idle), errWanted) {
			s.session = session
		} else {
			session.Close(p.ctx)
		}
	}()
}

func (p *Pool) staying() []*idleSession {
	return slices.DeleteFunc(slices.Clone(p.sessions), func(s *idleSession) bool { return s.leaving })
}

// leastWanted picks a spare that no longer fits what calls ask for, or else the oldest
// kept session. There is one, since no more than MaxIdle spares fit.
func (p *Pool) leastWanted(staying []*idleSession) *idleSession {
	for _, s := range staying {
		if s.isSpare() && !s.equal(p.lastNew) {
			return s
		}
	}
	return staying[slices.IndexFunc(staying, func(s *idleSession) bool { return !s.isSpare() })]
}

func (p *Pool) forget(s *idleSession) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sessions = slices.DeleteFunc(p.sessions, func(other *idleSession) bool { return other == s })
}

// Take returns an idle session that is as good as a new one for l, or nil. lastRun took the
// conversation's last turn, perhaps in another process, which a kept session would have missed.
func (p *Pool) Take(l Launch, lastRun string) Session {
	var dismissed []*idleSession
	p.mu.Lock()
	if l.Spec.Conversation == "" {
		dismissed = p.takeSpare(l)
	} else {
		dismissed = p.takeKept(l, lastRun)
	}
	p.mu.Unlock()

	var session Session
	for _, s := range dismissed {
		<-s.released
		if s.session != nil {
			session = s.session
		}
	}
	return session
}

// takeKept wakes the session that suits l, and closes any other of its conversation.
func (p *Pool) takeKept(l Launch, lastRun string) (dismissed []*idleSession) {
	for _, s := range p.sessions {
		if s.Spec.Conversation != l.Spec.Conversation {
			continue
		}
		if s.equal(l) && s.lastRun == lastRun {
			s.dismiss(errWanted)
		} else {
			s.dismiss(nil)
		}
		dismissed = append(dismissed, s)
	}
	return dismissed
}

// takeSpare wakes the oldest spare for l. It also starts spares, once two new conversations
// in a row have had the same launch.
func (p *Pool) takeSpare(l Launch) (dismissed []*idleSession) {
	isRepeat := l.equal(p.lastNew)
	p.lastNew = l
	if spares := p.spares(l); len(spares) > 0 {
		spares[0].dismiss(errWanted)
		dismissed = spares[:1]
	}
	p.wantsSpares = isRepeat || dismissed != nil
	if p.wantsSpares {
		p.fill()
	}
	return dismissed
}

func (p *Pool) spares(l Launch) []*idleSession {
	return slices.DeleteFunc(p.staying(), func(s *idleSession) bool { return !s.equal(l) })
}

// fill starts the spares that are missing for the latest new conversation's launch.
func (p *Pool) fill() {
	l := p.lastNew
	if !p.worthKeeping(l.Backend) {
		return
	}
	for s := range p.shields {
		if paths.Overlap(l.Spec.Dirs, s.dirs) {
			return
		}
	}
	for range p.spareCount - len(p.spares(l)) {
		p.add(l, "", func() (Session, error) { return l.Backend.Start(p.ctx, l.Spec) })
	}
}

// A Shield keeps spares from starting in some directories while commands may be running there.
// It is for one goroutine.
type Shield struct {
	pool *Pool
	dirs []string
}

// Shield returns a shield for dirs, which does nothing until it is raised. The caller must Lift it.
func (p *Pool) Shield(dirs []string) *Shield { return &Shield{p, dirs} }

// Raise closes the spares that are still starting in or around the directories, and lets no more start.
func (s *Shield) Raise() {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shields[s] = true
	for _, idle := range p.staying() {
		isStarting := idle.isSpare() && (idle.waiting == nil || idle.waiting.Starting())
		if isStarting && paths.Overlap(idle.Spec.Dirs, s.dirs) {
			idle.dismiss(nil)
		}
	}
}

// Lift starts the spares that the shield has held back, if calls still ask for their like.
func (s *Shield) Lift() {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	wasRaised := p.shields[s]
	delete(p.shields, s)
	if wasRaised && p.wantsSpares && p.ctx.Err() == nil && paths.Overlap(p.lastNew.Spec.Dirs, s.dirs) {
		p.fill()
	}
}

// Close returns when every idle session is gone.
func (p *Pool) Close() {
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
