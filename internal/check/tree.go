// Package check holds the conditions with which the bridge itself proves an edit: that a
// command passes (command.go), and that some paths are unchanged (protect.go).
package check

import (
	"context"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/workspace"
)

// Tree is a workspace as a run's conditions see it. It looks again only after something has run there.
type Tree struct {
	*workspace.Workspace
	// Activity is what has run.
	Activity workspace.Activity

	// watched are paths whose making would count, though git may ignore them.
	watched []string
	seen    []workspace.Change
	isFresh bool
}

// Observe takes in an event of the run.
func (t *Tree) Observe(e agent.Event) {
	t.Activity.Observe(e)
	if e.Kind == agent.Replied || e.Kind == agent.CheckEnded {
		t.isFresh = false
	}
}

func (t *Tree) changes(ctx context.Context) ([]workspace.Change, error) {
	if t.isFresh {
		return t.seen, nil
	}
	seen, err := t.Changes(ctx, &t.Activity, t.watched)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fault.New(fault.AgyFailed, "cannot tell what has changed: %v", err)
	}
	t.seen, t.isFresh = seen, true
	return seen, nil
}
