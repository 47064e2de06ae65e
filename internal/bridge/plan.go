package bridge

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/confine"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/pattern"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/workspace"
	"agy-bridge/schemas"
)

// plan is all that is decided about a call before its job begins. It is made once, and never changes.
type plan struct {
	// request has what it inherits filled in.
	request Request
	backend agent.Backend
	// spec names the user's own directories, even for an isolated call.
	spec    agent.Spec
	isolate bool
	// trees are those of spec.Dirs, with cwd's first. A call that needs none has none.
	trees []workspace.Tree
	// stateDir is no part of any of them, wherever it lies.
	stateDir string

	// guard is for task.Runner. rules bind the bridge when it reads files for the agent.
	guard func(context.Context, agent.Spec) error
	rules agent.Rules
	// protect is nil if nothing is protected, and suspects are as in check.Protection. confinement is set
	// if there is a check.
	protect     *pattern.Set
	suspects    map[string]string
	confinement confine.Policy

	// last is what the conversation's last call left for this one, and next is what this one leaves.
	last, next runs.Conversation

	warnings []string
}

func (p *plan) mayEdit() bool { return p.spec.Access != agent.ReadOnly }

// continuesCopy reports whether the agent is to work in a copy that an earlier run made.
func (p *plan) continuesCopy() bool { return p.isolate && p.next.Copy == p.last.Copy }

// editedTrees lists the user's trees that the agent may write in.
func (p *plan) editedTrees() []workspace.Tree {
	if !p.mayEdit() || p.isolate {
		return nil
	}
	return p.trees
}

func (p *plan) editedDirs() (dirs []string) {
	for _, t := range p.editedTrees() {
		dirs = append(dirs, t.Dir)
	}
	return dirs
}

// newPlan plans the run runID, for a request that is valid. A follow-up must hold its conversation.
func (c *Config) newPlan(ctx context.Context, store *runs.Store, runID string, r Request) (_ *plan, err error) {
	p := &plan{stateDir: store.Dir()}
	if p.last, err = store.Conversation(r.ConversationID); err != nil {
		p.last.ReadOnly = true // It may have been, and must not gain access unasked.
		p.warn("the conversation is taken to be read-only unless the call says otherwise: %v", err)
	}
	namesProtect := r.Protect != nil
	if r, err = r.inherit(p.last.Inherited); err != nil {
		return nil, err
	}
	if p.backend, err = c.backend(r.Backend); err != nil {
		return nil, err
	}
	if err := r.checkFor(p.backend.Traits()); err != nil {
		return nil, err
	}
	p.request, p.spec, p.isolate = r, c.spec(r, p.backend), isTrue(r.Isolate)
	p.spec.Protected = []string{p.stateDir}

	// The runner guards again. This refuses the call before it becomes a run.
	p.guard = c.guard(p.backend, p.spec.Dirs, p.isolate)
	if err := p.guard(ctx, p.spec); err != nil {
		return nil, err
	}
	if p.rules, err = p.backend.Rules(p.spec.Dirs); err != nil {
		if p.isolate || r.Diff != "" || r.JSONSchemaFile != "" || r.Check != "" || len(r.Files) > 0 {
			return nil, err
		}
		p.rules.Denies = func(string) bool { return true } // This call can do without our reading any file.
	}
	if p.mayEdit() || r.Diff != "" || r.JSONSchemaFile != "" {
		p.trees = c.findTrees(ctx, p.spec.Dirs)
	}
	if err := p.checkRepository(); err != nil {
		return nil, err
	}
	p.spec.Readable = p.gitDirs()
	p.next.Inherited = runs.Inherited{
		Backend: p.backend.Traits().Name, Model: r.Model, ReadOnly: !p.mayEdit(), Isolate: p.isolate,
	}
	p.next.Copy, p.next.Root = p.chooseCopy(store, runID)
	if err := c.planProof(ctx, store, p, namesProtect); err != nil {
		return nil, err
	}
	if p.spec.Schema, err = c.loadSchema(ctx, p); err != nil {
		return nil, err
	}
	if p.spec.Schema != nil {
		p.warnings = append(p.warnings, p.spec.Schema.Warnings...)
	}
	if _, err := p.backend.Program(ctx); err != nil { // A missing agent is a refused call, and no run.
		return nil, err
	}
	return p, nil
}

// inherit fills in what a follow-up does not name, so that it gains no access unasked.
func (r Request) inherit(last runs.Inherited) (Request, error) {
	r.Backend = cmp.Or(r.Backend, last.Backend)
	if r.Backend == last.Backend {
		r.Model = cmp.Or(r.Model, last.Model)
	}
	// A call that asks for either limit has chosen its own, and the two cannot go together.
	if !isTrue(r.ReadOnly) && !isTrue(r.Isolate) {
		if r.ReadOnly == nil && last.ReadOnly {
			r.ReadOnly = new(true)
		} else if r.Isolate == nil && last.Isolate {
			r.Isolate = new(true)
		}
	}
	if name, other := r.conflict(); name != "" {
		return r, fault.BadArgument(other, "conflicts with `%s`, which this call inherits from its conversation", name).
			WithHint("To lift that, pass `%s: false` too.", name)
	}
	if !isTrue(r.ReadOnly) {
		r.Check = cmp.Or(r.Check, last.Check)
		if r.Protect == nil {
			r.Protect = last.Protect
		}
	}
	return r, nil
}

func (p *plan) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// backend returns the allowed back end of that name, or the default one for "".
func (c *Config) backend(name string) (agent.Backend, error) {
	for _, backend := range c.Backends {
		if name == "" || backend.Traits().Name == name {
			return backend, nil
		}
	}
	return nil, notAllowed("the back end %s is not among those that --backend allows", name).
		WithHint("Ask the user to add it to --backend, if code may go to that vendor.")
}

// spec turns the arguments into what an agent is started with, all but the schema.
func (c *Config) spec(r Request, backend agent.Backend) agent.Spec {
	spec := agent.Spec{
		Dirs:         append([]string{r.Cwd}, r.AddDirs...),
		Conversation: r.ConversationID,
		Timeout:      r.timeout(),
		Model:        r.Model,
		Effort:       r.Effort,
		Agent:        r.Agent,
		Mode:         r.Mode,
	}
	if r.Model == "" && backend == c.Backends[0] { // An effort that suits one model can conflict with another.
		spec.Model, spec.Effort = c.Model, cmp.Or(r.Effort, c.Effort)
	}
	switch {
	case isTrue(r.ReadOnly):
		spec.Access = agent.ReadOnly
	case isFalse(r.Sandbox):
		spec.Access = agent.Unrestricted
	}
	return spec
}

// options are what the run's record says of the call.
func (p *plan) options() runs.Options {
	o := p.request.summary().Options
	o.Backend, o.Model, o.Effort = p.backend.Traits().Name, p.spec.Model, p.spec.Effort
	return o
}

// findTrees lists the working trees of dirs, each once. The first is cwd's.
func (c *Config) findTrees(ctx context.Context, dirs []string) (trees []workspace.Tree) {
	for _, dir := range dirs {
		t := workspace.Tree{Dir: dir}
		t.Repository, t.WhyNot = workspace.Find(ctx, dir)
		if t.Repository != nil {
			// Its root is what gets locked even if it is beyond --root, since another server may edit there.
			t.Dir = t.Repository.Root
			if !c.inRoots(t.Dir) {
				t.Repository, t.WhyNot = nil, fmt.Errorf("its repository, %q, is not inside --root", t.Dir)
			}
		}
		if !slices.ContainsFunc(trees, func(other workspace.Tree) bool { return other.Dir == t.Dir }) {
			trees = append(trees, t)
		}
	}
	return trees
}

// checkRepository refuses a call that needs a repository and has none.
func (p *plan) checkRepository() error {
	const needsRepository = "needs `cwd` to be in a git repository, but %v"
	switch {
	case p.isolate && p.trees[0].Repository == nil:
		return fault.BadArgument("isolate", needsRepository, p.trees[0].WhyNot)
	case p.request.Diff != "" && p.trees[0].Repository == nil:
		return fault.New(fault.InvalidArgument, "a diff "+needsRepository, p.trees[0].WhyNot)
	case len(p.request.Protect) > 0 && p.trees[0].Repository == nil:
		return fault.BadArgument("protect", needsRepository, p.trees[0].WhyNot)
	}
	return nil
}

// gitDirs lists the folders outside the workspace that the agent's git must read.
func (p *plan) gitDirs() (dirs []string) {
	if p.isolate {
		return []string{p.trees[0].Repository.Objects} // The copy's history is there.
	}
	for _, t := range p.editedTrees() {
		if t.Repository != nil && t.Repository.SharedGitDir() != "" {
			dirs = append(dirs, t.Repository.SharedGitDir())
		}
	}
	return dirs
}

// chooseCopy returns the copy that the conversation has from this call on, and its
// repository. It warns if that is not what the caller would expect.
func (p *plan) chooseCopy(store *runs.Store, runID string) (name, root string) {
	if !p.isolate {
		if p.last.Copy != "" {
			p.warn("this call saw the workspace, and not the private copy that its conversation worked in before; " +
				"`isolate` would carry on there")
		}
		if p.mayEdit() { // After an edit of the workspace itself, the old copy is out of date.
			return "", ""
		}
		return p.last.Copy, p.last.Root
	}
	root = p.trees[0].Dir
	if p.last.Copy == "" {
		return runID, root
	}
	if p.last.Root != root || !paths.Exists(store.CopyDir(p.last.Copy)) {
		p.warn("the conversation's copy has expired or is of another repository, so this call began from a new one")
		return runID, root
	}
	if p.request.Diff != "" {
		p.warn("the diff is of the workspace, and does not show what this conversation has changed in its copy")
	}
	return p.last.Copy, root
}

func (c *Config) loadSchema(ctx context.Context, p *plan) (*answer.Schema, error) {
	file := p.request.JSONSchemaFile
	switch {
	case p.request.JSONSchema != nil:
		return answer.Compile(ctx, p.request.JSONSchema)
	case file == "":
		return nil, nil
	case file == review.Schema:
		return answer.Compile(ctx, schemas.Review)
	}
	allowed := answer.Files{Denied: p.rules.Denies}
	if !c.ForUser {
		allowed.Folders = slices.Clone(p.spec.Dirs)
		if repository := p.trees[0].Repository; repository != nil {
			allowed.Folders = append(allowed.Folders, repository.Root)
		}
	}
	if !filepath.IsAbs(file) { // Join would also tidy the fragment.
		file = p.spec.Dirs[0] + string(filepath.Separator) + file
	}
	return answer.Load(ctx, file, allowed)
}
