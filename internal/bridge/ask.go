package bridge

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/check"
	"agy-bridge/internal/confine"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/task"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// question is what a call with one question has made ready before its turn came.
type question struct {
	input input
	// sandbox is nil if there is no check.
	sandbox *confine.Sandbox
	next    *handover
}

// ask is the job of a call with one question: it has the agent answer, and reports what changed.
func ask(ctx context.Context, p *plan, q question, run *runs.Run, runner *task.Runner) (runs.Outcome, error) {
	w, err := openWorkspace(ctx, p, q.sandbox, run)
	if err != nil {
		return runs.Outcome{}, err
	}
	defer w.Close()
	in, tree, emit := q.input, &check.Tree{Workspace: w}, runner.Emit
	runner.Emit = func(e agent.Event) {
		tree.Observe(e)
		emit(e)
	}
	proof := newProof(p, q.sandbox, tree, run, runner.Emit)

	t := task.Task{Spec: p.spec, Message: in.message}
	t.Prepare = func(ctx context.Context) error {
		if err := snapshot(ctx, p, w, run); err != nil {
			return err
		}
		return proof.begin(ctx, run, q.next)
	}
	t.Spec.Dirs, t.Spec.Readable = w.Dirs, slices.Concat(p.spec.Readable, in.readable())
	if p.isolate {
		t.Spec.Relocation = agent.Relocation{From: p.next.Root, To: w.CopyRoot()}
	}
	t.Message.Text = text.Paragraphs(append([]string{t.Message.Text, describeRoot(p, w)}, proof.notes()...)...)
	t.SingleUse = p.isolate || in.attachment != "" // The files that the agent was given go with the run.

	// With the diff in its message, an agent that only judges has what it needs even if its tools fail.
	isReview := p.request.JSONSchemaFile == review.Schema && in.diff != nil
	diffSuffices := in.showsDiff() && (isReview || !p.mayEdit())
	answer := &task.Answer{Schema: p.spec.Schema}
	if !diffSuffices {
		t.Conditions = append(t.Conditions, task.ToolsWorked)
	}
	if isReview {
		t.Conditions = append(t.Conditions, review.SawWholeDiff)
		answer.Verify = func(ctx context.Context, value jsontext.Value) []fault.Violation {
			return review.CheckFindings(ctx, value, in.diff)
		}
	}
	t.Conditions = append(t.Conditions, answer.Check, in.wasRead)
	t.Conditions = append(t.Conditions, proof.conditions()...)

	run.Begin("starting " + p.backend.Traits().Name)
	turns, err := runner.Run(ctx, t)
	tools := agent.Tools(turns)
	if failure := task.CheckTools(tools); diffSuffices && err == nil && failure != nil {
		run.Warn(fault.From(failure).Message + "; the answer rests on the diff alone")
	}
	if failed := task.FailedEdits(tools); failed != nil && p.mayEdit() {
		run.Warn("an edit failed, and no later one is known to have made it good: " + text.List(failed))
	}
	proof.end(ctx, err, p, run, q.next)
	report := w.Report(ctx, &tree.Activity, outputs(run.Claim))
	run.Warn(report.Warnings...)

	outcome := runs.Outcome{EditedFiles: report.Files, Patch: report.Patch}
	outcome.Answer, outcome.Response = answer.Result(turns, err)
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

// openWorkspace returns where the agent is to work. For an isolated call it makes the
// copy, or carries on from its conversation's.
func openWorkspace(
	ctx context.Context, p *plan, sandbox *confine.Sandbox, run *runs.Run,
) (*workspace.Workspace, error) {
	if !p.isolate {
		return workspace.InPlace(p.spec.Dirs, p.editedTrees()), nil
	}
	run.Describe(func(s *runs.Summary) { s.Copy, s.Root = p.next.Copy, p.next.Root })
	run.Begin("copying the working files")
	w, err := makeCopy(ctx, p, sandbox, run)
	if ctx.Err() != nil && err != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fault.New(fault.AgyFailed, "cannot make the private copy: %v", err).
			WithHint("Nothing ran. Check the free space in the state folder. " +
				"If an earlier copy cannot be made again, apply its run and start a new conversation.")
	}
	run.ShowPathsAs(w.Original)
	return w, nil
}

func makeCopy(ctx context.Context, p *plan, sandbox *confine.Sandbox, run *runs.Run) (*workspace.Workspace, error) {
	dir, err := run.TakeCopy(p.next.Copy)
	if err != nil {
		return nil, err
	}
	made, err := p.trees[0].Repository.Isolate(ctx, dir, p.stateDir, p.rules.Denies)
	if err != nil {
		return nil, err
	}
	w := workspace.InCopy(made, p.spec.Dirs[0])
	err = os.MkdirAll(w.Dirs[0], 0o700) // It may have been made since the copy was.
	if err == nil && sandbox != nil {
		err = w.CopyDependencies(ctx, sandbox.CanMount(), p.rules.Denies)
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// describeRoot tells the agent where the repository is, when the message's paths depend on that.
func describeRoot(p *plan, w *workspace.Workspace) string {
	switch {
	case p.isolate:
		return fmt.Sprintf("You work in %s, a private copy of the repository %s. "+
			"Use the copy for any path in that repository. It lacks the files that git ignores, "+
			"unless .worktreeinclude lists them or a check needs them.", w.CopyRoot(), p.next.Root)
	case p.request.Diff != "":
		return "The repository's root is " + p.trees[0].Dir
	default:
		return ""
	}
}
