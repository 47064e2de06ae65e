package bridge

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/check"
	"agy-bridge/internal/confine"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/pattern"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/task"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// proof is what `check` and `protect` add to a task. Either part may be nil.
type proof struct {
	command    *check.Command
	protection *check.Protection
	// seesOriginal says that the check of a copy can read the workspace too.
	seesOriginal bool
}

// planProof plans the call's check and protection, and what it hands on of them. named says that the
// call has a `protect` of its own.
func (c *Config) planProof(ctx context.Context, store *runs.Store, p *plan, named bool) (err error) {
	if !p.mayEdit() { // A question between two edits changes nothing.
		p.next.Check, p.next.Protect, p.next.Breaches = p.last.Check, p.last.Protect, p.last.Breaches
		return nil
	}
	p.next.Check, p.next.Protect = p.request.Check, p.request.Protect
	if p.request.Check != "" {
		p.confinement = c.confinement(ctx, p)
	}
	if len(p.request.Protect) == 0 {
		return nil
	}
	if p.protect, err = pattern.Compile(p.request.Protect, p.spec.Dirs[0], nil); err != nil {
		return fault.BadArgument("protect", "%v", err)
	}
	for _, include := range p.protect.Includes {
		isWatched := func(t workspace.Tree) bool {
			return t.Repository != nil && paths.Inside(t.Dir, paths.Resolve(include.Dir))
		}
		if !slices.ContainsFunc(p.trees, isWatched) || paths.InGitFolder(include.Dir) {
			return fault.BadArgument("protect",
				"%q is outside the workspace's repositories, where changes are not seen", include.Text)
		}
	}
	// The files that the agent has made since must not change what the same patterns cover.
	if slices.Equal(p.request.Protect, p.last.Protect) {
		p.next.Firsts = p.last.Firsts
	}
	p.suspects, err = inheritSuspects(ctx, store, p, named)
	return err
}

// openSandbox returns where the call's check is to run, or nil if it has none. It refuses a
// call whose check could not be confined.
func openSandbox(ctx context.Context, p *plan, run *runs.Run) (*confine.Sandbox, error) {
	if p.request.Check == "" {
		return nil, nil
	}
	policy := p.checkPolicy(run)
	if p.spec.Access == agent.Unrestricted {
		return confine.Unconfined(ctx, policy, p.isolate), nil
	}
	sandbox, err := confine.Open(ctx, policy)
	if err != nil && ctx.Err() == nil {
		err = unconfinable(err)
	}
	return sandbox, err
}

func unconfinable(err error) error {
	return notAllowed("`check` would run what the agent wrote, and cannot be confined: %v", err).
		WithHint("%s", confine.Cure())
}

// checkPolicy is the policy of a check in the user's own directories.
func (p *plan) checkPolicy(run *runs.Run) confine.Policy {
	policy := p.confinement
	policy.Scratch = filepath.Join(run.Scratch(), "check")
	return policy
}

// confinement works out what a call's check may touch.
func (c *Config) confinement(ctx context.Context, p *plan) confine.Policy {
	policy := confine.Policy{
		Dir: p.spec.Dirs[0], Env: agent.Environment(os.Environ(), c.KeepEnv), Writable: slices.Clone(p.spec.Dirs),
		Readable: slices.Concat(c.CheckRead, p.spec.Readable), Hidden: append(p.rules.Secrets(), p.stateDir),
	}
	if p.trees[0].Repository != nil {
		policy.Writable[0] = p.trees[0].Dir
	}
	for _, dir := range policy.Writable {
		policy.ReadOnly = append(policy.ReadOnly, filepath.Join(dir, ".git"))
	}
	for _, t := range p.trees {
		if t.Repository != nil {
			policy.ReadOnly = append(policy.ReadOnly, t.Repository.GitDirs()...)
		}
	}
	// The working tree can reach further than the directories that the agent was let into.
	for _, backend := range c.Backends {
		policy.Hidden = append(policy.Hidden, backend.Traits().Settings...)
		if program, err := backend.Program(ctx); err == nil {
			policy.ReadOnly = append(policy.ReadOnly, program)
		}
		if rules, err := backend.Rules(p.spec.Dirs); err == nil {
			policy.ReadOnly = append(policy.ReadOnly, rules.HookFolders...)
		}
	}
	return policy
}

// newProof sets up the call's check and protection in a tree.
func newProof(p *plan, sandbox *confine.Sandbox, tree *check.Tree, run *runs.Run, emit agent.Observer) (pr proof) {
	if p.protect != nil {
		pr.protection = &check.Protection{Patterns: new(*p.protect), Texts: p.request.Protect, Cwd: p.spec.Dirs[0],
			Firsts: map[string]string{}, Suspects: p.suspects, Tree: tree}
		maps.Copy(pr.protection.Firsts, p.next.Firsts)
		if !p.isolate { // Only the agent writes in a copy.
			pr.protection.Rescue = run.BreachesDir()
		}
	}
	if sandbox == nil {
		return pr
	}
	policy := p.checkPolicy(run)
	pr.command = &check.Command{Text: p.request.Check, Timeout: p.spec.Timeout, Tree: tree, Emit: emit}
	if p.isolate {
		pr.command.Relocation = tree.Relocation()
		policy.Dir, policy.Writable = tree.Dirs[0], []string{tree.Relocation().To}
		policy.ReadOnly = tree.PathsInCopy(policy.ReadOnly)
		if sandbox.CanMount() {
			policy.Copy = confine.Copy{At: tree.Relocation().To, Of: p.next.Root,
				Objects: p.trees[0].Repository.Objects}
		} else { // With the original out of sight, an editable install fails and does not mislead.
			policy.Env = pr.command.Relocation.Apply(policy.Env, nil)
			policy.Hidden = append(slices.Clip(policy.Hidden), p.next.Root)
			policy.Readable = append(slices.Clip(policy.Readable), p.trees[0].Repository.Objects)
			pr.seesOriginal = p.spec.Access == agent.Unrestricted
		}
	}
	pr.command.Run = func(ctx context.Context, output io.Writer) (int, error) {
		now := policy
		now.ReadOnly = slices.Concat(policy.ReadOnly, tree.GitFolders())
		return sandbox.Run(ctx, now, p.request.Check, output)
	}
	return pr
}

// notes tell the agent what will be required of it.
func (pr proof) notes() (notes []string) {
	if pr.command != nil {
		notes = append(notes, pr.command.Note())
	}
	if pr.protection != nil {
		notes = append(notes, pr.protection.Note())
	}
	return notes
}

// conditions come last among a task's, since a check is the slowest.
func (pr proof) conditions() (all []task.Condition) {
	if pr.protection != nil {
		all = append(all, pr.protection.Check)
	}
	if pr.command != nil {
		all = append(all, pr.command.Check)
	}
	if pr.protection != nil && pr.command != nil { // The check runs what the agent wrote, which may change files too.
		all = append(all, pr.protection.Check)
	}
	return all
}

// begin is called once the workspace has its snapshot.
func (pr proof) begin(ctx context.Context, run *runs.Run, next *handover) error {
	if pr.protection == nil {
		return nil
	}
	unmatched, err := pr.protection.Begin(ctx)
	if unmatched != nil {
		run.Warn("these patterns of `protect` match no file: " + text.List(unmatched))
	}
	next.Breaches = runs.Breaches{Firsts: pr.protection.Firsts, UnjudgedRun: run.ID}
	return err
}

// end is called when the task has ended, with its error. A breach outlives the run, however that ended.
func (pr proof) end(ctx context.Context, err error, p *plan, run *runs.Run, next *handover) {
	if pr.protection != nil && next.wasSent() {
		if breaches, err := pr.protection.Breaches(context.WithoutCancel(ctx)); err == nil {
			next.Breaches = runs.Breaches{Firsts: breaches}
			next.save()
		}
	}
	if pr.protection != nil && pr.protection.Rescued != nil {
		run.Warn("protected files had changed, and were to be put back; in case that was someone " +
			"else's work, it is saved: " + text.List(pr.protection.Rescued))
	}
	if pr.command == nil || err != nil {
		return
	}
	if tests := pr.command.ChangedTests(p.trees[0].Dir); tests != nil && pr.protection == nil {
		run.Warn("the check passed, but tests were changed or deleted (`protect` forbids that): " + text.List(tests))
	}
	if files := pr.command.ChangedMeanwhile(p.trees[0].Dir); files != nil {
		run.Warn("the check passed, but files changed while it ran: " + text.List(files))
	}
	if pr.seesOriginal {
		run.Warn("the check ran unconfined beside the workspace, so a package that is installed as editable " +
			"may have led it to the original code")
	}
}

// inheritSuspects returns what a follow-up's protected files must hold, by its conversation's earlier runs. It
// may have other files too, since only the protection itself knows what its links lead to.
func inheritSuspects(ctx context.Context, store *runs.Store, p *plan, named bool) (map[string]string, error) {
	firsts := map[string]string{}
	maps.Copy(firsts, p.last.Firsts)
	if p.last.UnjudgedRun == "" {
		return firsts, nil
	}
	// That run's server died, so all that it may have changed counts.
	if err := awaitRecovery(ctx, store, p.last.UnjudgedRun); err != nil {
		return nil, err
	}
	changed, err := workspace.StoredChanges(store.ChangesDir(p.last.UnjudgedRun))
	if err != nil && (!named || !errors.Is(err, fs.ErrNotExist)) {
		return nil, fault.New(fault.CheckFailed,
			"what the conversation's last run did to protected files is not known").
			WithHint("Look at those files, and then pass `protect` again to accept them as they are.")
	}
	for _, c := range changed {
		_, known := firsts[c.Path]
		if !known && !c.Cached && (!c.Ignored || p.protect.Match(c.Path, true)) {
			firsts[c.Path] = c.Before
		}
	}
	return firsts, nil
}
