package task

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
)

// A Part is one piece of a large job. It runs its tasks through run, one at a time.
type Part[T any] func(ctx context.Context, run RunFunc) (T, error)

// RunFunc is Runner.Run for a part. While the agent is unavailable it waits, and then tries again with
// a new task, so a task must be safe to repeat. Once the job has stopped, it fails at once with a *Stop.
type RunFunc func(_ context.Context, newTask func() (Task, error)) ([]agent.Turn, error)

// A Stop is an error that would fail every other part in the same way, and so ends the job.
// A part may return one of its own.
type Stop struct{ Err error }

func (s *Stop) Error() string { return s.Err.Error() }
func (s *Stop) Unwrap() error { return s.Err }

// maxPartsAhead bounds the parts that have started and are not yet yielded, so that one
// slow part does not make memory grow.
const maxPartsAhead = 256

// Map runs parts side by side, as r.Slot allows, and yields their outcomes in order.
//
// Every part runs, even after a Stop or a cancel, so that each can account for its share
// of the job. If the sequence can block, as on input, it must end when ctx does.
func Map[T any](ctx context.Context, r *Runner, parts iter.Seq[Part[T]]) iter.Seq2[T, error] {
	type outcome struct {
		value T
		err   error
		done  chan struct{}
	}
	return func(yield func(T, error) bool) {
		m := &mapper{runner: r}
		m.going, m.stop = context.WithCancelCause(ctx)
		defer m.stop(nil)

		started := make(chan *outcome, maxPartsAhead)
		go func() {
			defer close(started)
			number := 0
			for part := range parts {
				number++
				o, run := &outcome{done: make(chan struct{})}, m.runFunc(number)
				started <- o
				release := m.slot()
				go func() {
					defer close(o.done)
					defer release()
					defer fault.Recover(&o.err)
					o.value, o.err = part(ctx, run)
					if stop, ok := errors.AsType[*Stop](o.err); ok {
						m.stop(stop.Err)
					}
				}()
			}
		}()

		// If the caller loses interest, the loop goes on until no part is left running.
		wanted := true
		for o := range started {
			<-o.done
			if wanted && !yield(o.value, o.err) {
				wanted = false
				m.stop(nil)
			}
		}
	}
}

// mapper is what the parts of one Map share.
type mapper struct {
	runner *Runner
	// going ends when no further task may start, and its cause says why. Tasks that have started go on.
	going context.Context
	stop  context.CancelCauseFunc
	pacer pacer
}

// slot waits for a slot, unless the job has stopped and so will start no agent.
func (m *mapper) slot() (release func()) {
	if m.going.Err() != nil {
		return func() {}
	}
	release, err := m.runner.Slot(m.going)
	if err != nil {
		m.stop(err)
		return func() {}
	}
	return release
}

// runFunc returns the function through which the part with this number runs its tasks.
func (m *mapper) runFunc(number int) RunFunc {
	r := *m.runner
	r.Emit = func(e agent.Event) {
		e.Part = number
		m.runner.Emit(e)
	}
	return func(ctx context.Context, newTask func() (Task, error)) ([]agent.Turn, error) {
		for tries := 1; ; tries++ {
			round, err := m.pacer.await(m.going)
			if err != nil {
				return nil, &Stop{err}
			}
			t, err := newTask()
			if err != nil {
				return nil, err
			}
			t.SingleUse = true // Nobody learns a part's conversation, so no follow-up can come.
			turns, err := r.Run(ctx, t)
			if slices.ContainsFunc(turns, func(turn agent.Turn) bool { return turn.Err == nil }) {
				m.pacer.answered()
			}
			if fault.CodeOf(err) == fault.Unavailable && m.pause(round, fault.From(err)) {
				if tries < maxTries {
					continue
				}
				return turns, err // The job goes on without this task.
			}
			if err != nil && (ctx.Err() != nil || failsEveryPart(turns, err)) {
				m.stop(err)
				return turns, &Stop{err}
			}
			return turns, err
		}
	}
}

// pause holds the job back after a try of this round found the agent unavailable, or reports that it should stop.
func (m *mapper) pause(round int, cause *fault.Error) (goesOn bool) {
	pause, goesOn := m.pacer.missed(round, time.Duration(cause.RetryAfterSeconds)*time.Second)
	if goesOn {
		m.runner.Emit(agent.Event{Kind: agent.Paused,
			Text: fmt.Sprintf("waiting %s for a rate limit or an outage: %s", pause.Round(time.Second), cause.Message)})
	}
	return goesOn
}

// failsEveryPart reports whether an error comes from the agent's set-up or account, and not from one task.
func failsEveryPart(turns []agent.Turn, err error) bool {
	neverStarted := len(turns) == 0 || turns[0].Conversation == "" && turns[0].Err != nil
	return neverStarted || slices.Contains([]fault.Code{
		fault.QuotaExhausted, fault.Unauthenticated, fault.NotAllowed, fault.AgyNotFound,
		fault.AgyUnsupported, fault.InvalidArgument, fault.InvalidSchema, fault.Unavailable,
	}, fault.CodeOf(err))
}
