package task

import (
	"context"
	"iter"
	"slices"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
)

// A Part is one piece of a large job. It runs its tasks through run, one at a time.
type Part[T any] func(ctx context.Context, run RunFunc) (T, error)

// RunFunc is Runner.Run for a part. Once the job has stopped, it fails at once with a *Stop.
type RunFunc func(context.Context, Task) ([]agent.Turn, error)

// A Stop is an error that would fail every other part in the same way, and so ends the job.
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
	return func(ctx context.Context, t Task) ([]agent.Turn, error) {
		if m.going.Err() != nil {
			return nil, &Stop{context.Cause(m.going)}
		}
		t.SingleUse = true // Nobody learns a part's conversation, so no follow-up can come.
		turns, err := r.Run(ctx, t)
		if err != nil && (ctx.Err() != nil || failsEveryPart(turns, err)) {
			m.stop(err)
			return turns, &Stop{err}
		}
		return turns, err
	}
}

// failsEveryPart reports whether an error comes from the agent's set-up or account, and not from one task.
func failsEveryPart(turns []agent.Turn, err error) bool {
	neverStarted := len(turns) == 0 || turns[0].Conversation == "" && turns[0].Err != nil
	return neverStarted || slices.Contains([]fault.Code{
		fault.QuotaExhausted, fault.Unauthenticated, fault.NotAllowed, fault.AgyNotFound,
		fault.AgyUnsupported, fault.InvalidArgument, fault.InvalidSchema,
	}, fault.CodeOf(err))
}
