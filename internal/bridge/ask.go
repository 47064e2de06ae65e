package bridge

import (
	"context"
	"os"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/check"
	"agy-bridge/internal/confine"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/task"
	"agy-bridge/internal/workspace"
)

// groundwork is what a call with one question has made ready before its turn came.
type groundwork struct {
	input input
	// sandbox is nil if there is no check.
	sandbox *confine.Sandbox
	next    *handover
}

// ask is the job of a call with one question: it has the agent answer, and reports what changed.
func ask(ctx context.Context, p *plan, g groundwork, run *runs.Run, runner *task.Runner) (runs.Outcome, error) {
	hasWaited := run.Begun()
	w, err := openWorkspace(ctx, p, run)
	if err != nil {
		return runs.Outcome{}, err
	}
	defer w.Close()
	if err := g.input.refresh(ctx, p, w, hasWaited, run); err != nil {
		return runs.Outcome{}, err
	}
	tree, emit := &check.Tree{Workspace: w}, runner.Emit
	runner.Emit = func(e agent.Event) {
		tree.Observe(e)
		emit(e)
	}
	proof := newProof(p, g.sandbox, tree, run, runner.Emit)
	q, err := newQuestion(p, g.input, 0, w, proof)
	if err != nil {
		return runs.Outcome{}, err
	}
	q.task.Prepare = func(ctx context.Context) error {
		if err := snapshot(ctx, p, w, run); err != nil {
			return err
		}
		if p.isolate && g.sandbox != nil { // Packages can take seconds to copy, as the agent does to start.
			if err := w.CopyDependencies(ctx, g.sandbox.CanMount(), p.rules.Denies); err != nil {
				return copyError(ctx, err)
			}
		}
		return proof.begin(ctx, run, g.next)
	}

	run.Begin("starting " + p.backend.Traits().Name)
	turns, err := runner.Run(ctx, q.task)
	run.Warn(q.warnings(turns, err)...)
	proof.end(ctx, err, p, run, g.next)
	report := w.Report(ctx, &tree.Activity, outputs(run.Claim))
	run.Warn(report.Warnings...)

	outcome := runs.Outcome{EditedFiles: report.Files, Patch: report.Patch}
	outcome.Answer, outcome.Response = q.answer.Result(turns, err)
	return outcome, err
}

func outputs(claim *runs.Claim) workspace.Outputs {
	return workspace.Outputs{Patch: claim.PatchPath(), Changes: claim.ChangesDir()}
}

// snapshot makes the run undoable, or stops it before its message is sent.
func snapshot(ctx context.Context, p *plan, w *workspace.Workspace, run *runs.Run) error {
	err := w.Snapshot(ctx, run.Scratch(), p.stateDir)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return fault.New(fault.AgyFailed, "cannot take the snapshot that an undo would need: %v", err).
			WithHint("Nothing ran. Correct what the message names, such as the free space in the state folder. " +
				"A `readOnly` call needs no snapshot.")
	}
	return nil
}

// openWorkspace returns where the agent is to work. For an isolated call it makes the copy, or carries on from
// its conversation's. That must come before the agent starts, since the user's rules are matched against its files.
func openWorkspace(ctx context.Context, p *plan, run *runs.Run) (*workspace.Workspace, error) {
	if !p.isolate {
		return workspace.InPlace(p.spec.Dirs, p.editedTrees()), nil
	}
	run.Describe(func(s *runs.Summary) { s.Copy, s.Root = p.next.Copy, p.next.Root })
	run.Begin("copying the working files")
	dir, err := run.TakeCopy(p.next.Copy)
	if err != nil {
		return nil, copyError(ctx, err)
	}
	made, err := p.trees[0].Repository.Isolate(ctx, dir, p.stateDir, p.rules.Denies)
	if err != nil {
		return nil, copyError(ctx, err)
	}
	w := workspace.InCopy(made, p.spec.Dirs[0])
	if err := os.MkdirAll(w.Dirs[0], 0o700); err != nil { // It may have been made since the copy was.
		w.Close()
		return nil, copyError(ctx, err)
	}
	run.ShowPathsAs(w.Original)
	return w, nil
}

func copyError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fault.New(fault.AgyFailed, "cannot make the private copy: %v", err).
		WithHint("Nothing ran. Check the free space in the state folder. " +
			"If an earlier copy cannot be made again, apply its run and start a new conversation.")
}
