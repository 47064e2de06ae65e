package task

import (
	"context"
	"sync"
	"time"
)

const (
	// maxMisses is how many tries in a row may find the agent unavailable, with no answer anywhere in the job.
	maxMisses = 4
	// maxTries bounds the tries of one task, which could otherwise hold up a job that goes well without it.
	maxTries = 20
	// maxPause is the longest wait that a job sits out. After a longer one it is better resumed.
	maxPause = 5 * time.Minute
)

// pacer holds back all the parts of a job while the agent is unavailable. It is safe for concurrent use.
type pacer struct {
	mu    sync.Mutex
	until time.Time
	// round counts the pauses. Tries that began in the same round met the same outage, and are one miss.
	round, misses int
}

// await returns the round in which a try may begin, once any pause is over. It fails with ctx's cause.
func (p *pacer) await(ctx context.Context) (round int, _ error) {
	for ctx.Err() == nil {
		p.mu.Lock()
		round, left := p.round, time.Until(p.until)
		p.mu.Unlock()
		if left <= 0 {
			return round, nil
		}
		select {
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
	return 0, context.Cause(ctx)
}

// answered notes that the agent is there.
func (p *pacer) answered() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.misses = 0
}

// missed notes that a try of this round found the agent unavailable, and asked for the wait named, or
// none. It returns how long the job now pauses, or false if the job should give up.
func (p *pacer) missed(round int, named time.Duration) (pause time.Duration, goesOn bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if round == p.round {
		p.round, p.misses = p.round+1, p.misses+1
	}
	if p.misses >= maxMisses || named > maxPause {
		return 0, false
	}
	pause = named
	if pause == 0 {
		pause = time.Second << p.misses
	}
	pause = max(pause, time.Until(p.until))
	p.until = time.Now().Add(pause)
	return pause, true
}
