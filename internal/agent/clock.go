package agent

import "time"

const (
	// startUpAllowance is how long an agent may take to start before its time runs anyway.
	startUpAllowance = time.Minute
	// lastLook is for reading what arrived while this process was suspended or starved.
	lastLook = time.Second
)

// Clock times one turn, leaving out the agent's start-up.
type Clock struct {
	limit   time.Duration
	started time.Time
	timer   *time.Timer
	rang    bool
}

// NewClock returns a clock that allows limit, from Start or else from a minute on.
func NewClock(limit time.Duration) *Clock {
	return &Clock{limit: limit, started: time.Now().Add(startUpAllowance),
		timer: time.NewTimer(startUpAllowance + limit)}
}

// Start says that the agent is ready. It does nothing once time is running.
func (c *Clock) Start() {
	if now := time.Now(); now.Before(c.started) {
		c.started = now
		c.timer.Reset(c.limit)
	}
}

// Alarm rings when time is up. Call Expired then.
func (c *Clock) Alarm() <-chan time.Time { return c.timer.C }

// Expired reports whether to give up. The first time it says no and sets the alarm
// again, because an answer that came in time may still be waiting in the pipe.
func (c *Clock) Expired() bool {
	expired := c.rang
	c.rang = true
	c.timer.Reset(lastLook)
	return expired
}

// Elapsed is how much of the limit has been used.
func (c *Clock) Elapsed() time.Duration { return max(0, time.Since(c.started)) }
