package workspace

import (
	"slices"
	"time"

	"agy-bridge/internal/agent"
)

// margin is how far from a tool's events its writes may fall, since the events reach us a little late.
const margin = time.Second

// Activity is what an agent has done, as far as it tells the agent's changes from someone
// else's. The zero Activity has done nothing.
type Activity struct {
	// Written are the paths that file tools wrote. tried are those of writes that failed, or never ended.
	Written, tried []string
	// ranProgram says that something ran which could have changed any file, and ranCommand that a command did.
	ranProgram, ranCommand bool

	// spans are the times when a tool ran that can change files. open counts those that are still running.
	spans []span
	open  int
	// turnBegan and lastEvent are the times of the latest message and the latest event.
	turnBegan, lastEvent time.Time
}

// span is a stretch of time. One with no end lasts for ever.
type span struct{ start, end time.Time }

// Observe takes in an event of the run, as it happens.
func (a *Activity) Observe(e agent.Event) {
	now := time.Now()
	switch {
	case e.Kind == agent.Asked || e.Kind == agent.AskedAgain:
		a.turnBegan = now
	case e.Kind == agent.Replied:
		a.addTurn(e.Turn, now)
	case e.Kind == agent.CheckStarted:
		a.ranProgram, a.ranCommand = true, true
		a.begin(now)
	case e.Kind == agent.CheckEnded:
		a.end(now)
	case e.Kind != agent.ToolStarted && e.Kind != agent.ToolEnded || !e.Tool.MayChangeFiles():
	case e.Kind == agent.ToolEnded:
		a.end(now)
	// A program that we hear of only when it is over may have run ever since the last event.
	case e.Tool.Outcome != agent.Unfinished && e.Tool.Kind != agent.Write:
		a.begin(a.lastEvent)
	default:
		a.begin(now)
	}
	a.lastEvent = now
}

func (a *Activity) begin(start time.Time) {
	if a.open == 0 {
		a.spans = append(a.spans, span{start: start})
	}
	a.open++
}

func (a *Activity) end(now time.Time) {
	a.open = max(0, a.open-1)
	if a.open == 0 && len(a.spans) > 0 {
		a.spans[len(a.spans)-1].end = now
	}
}

func (a *Activity) addTurn(turn *agent.Turn, now time.Time) {
	if turn.UnknownSteps { // They may have come at any time in it.
		a.ranProgram = true
		a.spans = slices.Insert(a.spans, 0, span{a.turnBegan, now})
	}
	for _, call := range turn.Tools {
		switch {
		case !call.MayChangeFiles() || call.Outcome == agent.Refused:
		case call.Kind != agent.Write || call.Paths == nil && call.Outcome != agent.Failed:
			a.ranProgram = true
			a.ranCommand = a.ranCommand || call.Kind == agent.Command && !call.DidNotWork()
		case call.Outcome == agent.Succeeded:
			a.Written = append(a.Written, call.Paths...)
		default:
			a.tried = append(a.tried, call.Paths...)
		}
	}
}

// mayHaveMade reports whether the agent could have left a file with this stamp, since a snapshot
// at the time start. A file that is gone gives no clue, and nor does a time that was set, as by a move or a touch.
func (a *Activity) mayHaveMade(s stamp, start time.Time) bool {
	modified := time.Unix(0, s.Modified)
	if !s.exists() || modified.Before(start) || modified.After(time.Now().Add(margin)) {
		return true
	}
	return slices.ContainsFunc(a.spans, func(s span) bool {
		return modified.After(s.start.Add(-margin)) && (s.end.IsZero() || modified.Before(s.end.Add(margin)))
	})
}
