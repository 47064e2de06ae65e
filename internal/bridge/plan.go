package bridge

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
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

	// guard is for task.Runner, and denied picks the files that the agent must not be shown.
	guard  func(context.Context, agent.Spec) error
	denied func(path string) bool

	// lastRun took the conversation's last turn, and next is what this call leaves for a follow-up.
	lastRun string
	next    runs.Conversation

	warnings []string
}

func (p *plan) mayEdit() bool { return p.spec.Access != agent.ReadOnly }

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

// plan makes the plan of the run runID, for a request that has passed check. A follow-up must hold its conversation.
func (c *Config) plan(ctx context.Context, store *runs.Store, runID string, request Request) (_ *plan, err error) {
	p := &plan{}
	last, err := store.Conversation(request.ConversationID)
	if err != nil { // It may have been read-only, and must not gain access unasked.
		last.ReadOnly = true
		p.warn("the conversation is taken to be read-only unless the call says otherwise: %v", err)
	}
	if p.request, err = request.inherit(last.Inherited); err != nil {
		return nil, err
	}
	if p.backend, err = c.backend(p.request); err != nil {
		return nil, err
	}
	p.spec, p.isolate, p.lastRun = c.spec(p.request, p.backend), isTrue(p.request.Isolate), last.LastRun
	p.spec.Protected = []string{store.Dir()}
	p.guard = c.guard(p.backend, p.spec.Dirs, p.isolate)
	if err := p.guard(ctx, p.spec); err != nil {
		return nil, err
	}

	showsFiles := p.isolate || request.Diff != "" || request.JSONSchemaFile != ""
	if showsFiles {
		if p.denied, err = p.backend.Denied(p.spec.Dirs); err != nil {
			return nil, err
		}
	}
	if showsFiles || p.mayEdit() {
		p.trees = c.findTrees(ctx, p.spec.Dirs)
	}
	if err := p.useRepository(); err != nil {
		return nil, err
	}
	p.chooseCopy(store, runID, last)
	if p.spec.Schema, err = c.loadSchema(ctx, p); err != nil {
		return nil, err
	}
	if p.spec.Schema != nil {
		p.warnings = append(p.warnings, p.spec.Schema.Warnings...)
	}
	_, err = p.backend.Program(ctx)
	return p, err
}

func (p *plan) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// backend returns the back end that a request names, if it is allowed and can take the request.
func (c *Config) backend(r Request) (agent.Backend, error) {
	i := slices.IndexFunc(c.Backends, func(b agent.Backend) bool {
		return r.Backend == "" || b.Traits().Name == r.Backend
	})
	if i < 0 {
		return nil, notAllowed("the back end %s is not among those that --backend allows", r.Backend).
			WithHint("Ask the user to add it to --backend, if code may go to that vendor.")
	}
	traits := c.Backends[i].Traits()
	if len(r.Prompt) > traits.MaxMessageBytes {
		return nil, fault.BadArgument("prompt", "is %d bytes, and %s takes at most %d",
			len(r.Prompt), traits.Name, traits.MaxMessageBytes).
			WithHint("Save the bulk to a file in `cwd`, and name that file in the prompt.")
	}
	if r.hasItems() && traits.JoinsLatest {
		return nil, fault.BadArgument("items", "needs new conversations, but the operator's flags join the latest one")
	}
	return c.Backends[i], nil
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

// useRepository refuses a call that needs a repository and has none, and lets the agent's git read what it needs.
func (p *plan) useRepository() error {
	const needsRepository = "needs `cwd` to be in a git repository, but %v"
	switch {
	case p.isolate && p.trees[0].Repository == nil:
		return fault.BadArgument("isolate", needsRepository, p.trees[0].WhyNot)
	case p.request.Diff != "" && p.trees[0].Repository == nil:
		return fault.BadArgument("diff", needsRepository, p.trees[0].WhyNot)
	case p.isolate:
		p.spec.Readable = []string{p.trees[0].Repository.Objects} // The copy's history is there.
	}
	for _, t := range p.editedTrees() {
		if t.Repository != nil && t.Repository.SharedGitDir() != "" {
			p.spec.Readable = append(p.spec.Readable, t.Repository.SharedGitDir())
		}
	}
	return nil
}

// chooseCopy settles what a follow-up will inherit, and with that the copy of an isolated call.
func (p *plan) chooseCopy(store *runs.Store, runID string, last runs.Conversation) {
	p.next.Inherited = runs.Inherited{
		Backend: p.backend.Traits().Name, Model: p.request.Model, ReadOnly: !p.mayEdit(), Isolate: p.isolate,
	}
	if !p.isolate {
		if last.Copy != "" {
			p.warn("this call saw the workspace, and not the private copy that its conversation worked in before; " +
				"`isolate` would carry on there")
		}
		if !p.mayEdit() { // After an edit of the workspace itself, the old copy would be out of date.
			p.next.Copy, p.next.Root = last.Copy, last.Root
		}
		return
	}
	p.next.Copy, p.next.Root = runID, p.trees[0].Dir
	switch {
	case last.Copy == "":
	case last.Root != p.next.Root || !paths.Exists(store.CopyDir(last.Copy)):
		p.warn("the conversation's earlier copy has expired or is of another repository, " +
			"so this call began from a new one")
	default:
		p.next.Copy = last.Copy
		if p.request.Diff != "" {
			p.warn("the diff is of the workspace, and does not show what this conversation has changed in its copy")
		}
	}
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
	allowed := answer.Files{Denied: p.denied}
	if !c.SchemaAnywhere {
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
