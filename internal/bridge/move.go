package bridge

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/changes"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
)

// A Move puts a run's changes in the workspace, or takes them out. It is not a run itself.
type Move struct {
	RunID string
	Undo  bool
	// All has an undo take the changes that may be someone else's too.
	All bool
}

// Move carries out a move. The report is valid even with an error.
func (b *Bridge) Move(ctx context.Context, m Move) (_ changes.Report, err error) {
	defer fault.Recover(&err)
	ctx, leave := b.enter(ctx)
	defer leave()
	record, err := b.settledRecord(ctx, m.RunID)
	if err != nil {
		return changes.Report{}, err
	}
	if err := b.config.checkMove(ctx, m, record.Summary); err != nil {
		return changes.Report{}, err
	}
	if record.Summary.Options.ReadOnly {
		return changes.Report{}, nil
	}
	set, err := changes.Open(b.store().ChangesDir(m.RunID))
	if err != nil {
		return changes.Report{}, notKept(record.Result, m, err)
	}
	defer set.Close()
	roots := set.Roots()
	if record.Summary.Copy != "" { // The set may be empty, and yet take out what an earlier run of its copy brought.
		roots = []string{record.Summary.Root}
	}
	if !b.config.inRoots(roots...) {
		return changes.Report{}, notAllowed("the run's changes are in a working tree outside this server's --root")
	}
	unlock, err := b.queues.LockTrees(ctx, b.store(), roots, b.config.Timeout)
	if err != nil {
		return changes.Report{}, err
	}
	defer unlock()
	spares := b.pool.Shield(roots) // A move can bring a hook, as a command can.
	defer spares.Lift()
	spares.Raise()

	var report changes.Report
	others := b.otherRunsOfCopy(record.Summary)
	if m.Undo {
		report, err = set.Undo(ctx, others, m.All)
	} else {
		report, err = set.Apply(ctx, others)
	}
	if outside := set.Lacks(record.Result.EditedFiles); outside != nil && err == nil {
		report.Warnings = append(report.Warnings, "left alone, since they were not tracked: "+text.List(outside))
	}
	return report, err
}

// settledRecord loads a run's record, after recovering the run if its process has died.
func (b *Bridge) settledRecord(ctx context.Context, id string) (runs.Record, error) {
	s, err := b.Summary(id)
	if err != nil {
		return runs.Record{}, err
	}
	if s.Status == runs.Running && !b.store().Alive(id) {
		if err := awaitRecovery(ctx, b.store(), id); err != nil {
			return runs.Record{}, err
		}
	}
	record, err := b.store().Load(id)
	if err != nil {
		return record, recordError(err)
	}
	return record, nil
}

// checkMove says why a run's changes may not be moved.
func (c *Config) checkMove(ctx context.Context, m Move, s runs.Summary) error {
	switch {
	case agent.Nested():
		return nested()
	case c.ReadOnly:
		return notAllowed("agy-bridge was started with --read-only, which rules out `apply` and `undo`").
			WithHint("Ask the user to run `agy-bridge apply` or `agy-bridge undo` with the run's id, " +
				"and without --read-only or AGY_BRIDGE_READ_ONLY.")
	case s.Status == runs.Running:
		return fault.New(fault.Busy, "the run %s has not ended", s.ID).
			WithHint("Nothing was written. Wait for the run to end, or cancel it.")
	case s.Killed && !s.Options.Isolate && !s.Options.ReadOnly && m.Undo && !m.All:
		return fault.New(fault.InvalidArgument,
			"the run's server was killed, so the agent's changes cannot be told from later ones").
			WithHint("Ask the user to run `agy-bridge undo %s --all`, which takes out both. "+
				"`agy-bridge apply` would put them back.", s.ID)
	case s.Options.Isolate && !m.Undo && !c.ForUser: // A copy must be no way round the guard on editing in place.
		return c.guardWritable(ctx, agent.Spec{Dirs: []string{s.Options.Cwd}})
	}
	return nil
}

// notKept explains why a run's changes could not be opened.
func notKept(result runs.Result, m Move, err error) error {
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return recordError(err)
	case result.Patch != "":
		command := "git apply"
		if m.Undo {
			command += " -R"
		}
		return fault.New(fault.InvalidArgument, "the run has only its patch, as do those of an earlier release").
			WithHint("Read the patch, and then run `%s --whitespace=nowarn` on it in the repository's root: %s",
				command, result.Patch)
	default:
		return fault.New(fault.InvalidArgument, "the run kept no changes").
			WithHint("Its result and its warnings say why. Changes are kept only in a git repository.")
	}
}

// otherRunsOfCopy lists the folders of the changes that other runs made in the copy of s, if it has one.
func (b *Bridge) otherRunsOfCopy(s runs.Summary) (dirs []string) {
	if s.Copy == "" {
		return nil
	}
	for other, err := range b.store().List() {
		if err == nil && other.ID < s.Copy { // A copy is named after its first run.
			break
		}
		if err == nil && other.Copy == s.Copy && other.ID != s.ID {
			dirs = append(dirs, b.store().ChangesDir(other.ID))
		}
	}
	return dirs
}

// KeptChanges reports whether a run can be applied and undone.
func (b *Bridge) KeptChanges(id string) bool { return paths.Exists(b.store().ChangesDir(id)) }

// LatestChange returns the newest run that has changes in the working tree of dir, or may come to
// have. all counts those too whose only changes may be someone else's.
func (b *Bridge) LatestChange(ctx context.Context, dir string, all bool) (id string, _ error) {
	root := paths.GitRoot(dir)
	isHere := func(other string) bool { return paths.GitRoot(other) == root }
	for s, err := range b.Runs() {
		if err != nil || s.Options.ReadOnly ||
			!isHere(s.Options.Cwd) && !slices.ContainsFunc(s.Options.AddDirs, isHere) {
			continue
		}
		record, err := b.settledRecord(ctx, s.ID)
		if err != nil { // To go on would be to pick an older run than the one that is meant.
			return "", err
		}
		if b.mayHaveChanges(record, root, all) {
			return s.ID, nil
		}
	}
	return "", fault.New(fault.InvalidArgument, "no run on record has changes in %q", root).
		WithHint("Go to the working tree that the run changed, or name the run. `agy-bridge runs` lists them.")
}

func (b *Bridge) mayHaveChanges(record runs.Record, root string, all bool) bool {
	s := record.Summary
	set, err := changes.Open(b.store().ChangesDir(s.ID))
	if err != nil { // Nothing says what it changed, unless its agent never had a message.
		return s.Status == runs.Running || record.Result.Attempts > 0 || s.Killed && s.Conversation != ""
	}
	defer set.Close()
	isFollowUp := s.Copy != "" && s.Copy != s.ID // Its change may be to take back all that came before.
	return isFollowUp || set.ChangesIn(root, all || s.Killed)
}
