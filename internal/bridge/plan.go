package bridge

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
	"agy-bridge/schemas"
)

// ReviewSchema is the jsonSchemaFile that means schemas/review.json.
const ReviewSchema = "review"

const needsRepository = "needs cwd to be in a git repository, but %v"

// plan is a request that has passed every check that needs no agent. It never changes.
type plan struct {
	// request has what it inherits filled in.
	request Request
	backend agent.Backend
	// spec names the user's own directories, even for an isolated call.
	spec    agent.Spec
	isolate bool
	trees   []tree
	// denied picks the files that the agent must not be shown.
	denied func(path string) bool

	warnings []string
}

// tree is a working tree that the workspace touches, or a directory outside any.
type tree struct {
	dir string
	// repository is nil outside one, and then whyNot says what stands in the way.
	repository *workspace.Repository
	whyNot     error
}

func (p *plan) mayEdit() bool { return p.spec.Access != agent.ReadOnly }

// inherited is what this call passes on to a follow-up.
func (p *plan) inherited() runs.Inherited {
	return runs.Inherited{Backend: p.backend.Traits().Name, Model: p.request.Model, ReadOnly: !p.mayEdit(), Isolate: p.isolate}
}

// plan checks a request. last is what the conversation's last call passed on.
func (b *Bridge) plan(ctx context.Context, request Request, last runs.Inherited) (_ *plan, err *fault.Error) {
	c := &b.config
	if err := cmp.Or(checkArguments(request), c.checkAccess(request)); err != nil {
		return nil, err
	}
	if request, err = c.inherit(request, last); err != nil {
		return nil, err
	}
	p := &plan{request: request, isolate: isTrue(request.Isolate)}
	if p.backend, err = c.backend(request.Backend); err != nil {
		return nil, err
	}
	if p.spec, err = c.spec(request, p.backend); err != nil {
		return nil, err
	}
	p.spec.Protected = []string{b.store().Dir()}
	if err := b.guard(ctx, p, p.spec); err != nil {
		return nil, err
	}
	if p.mayEdit() || request.Diff != "" || request.JSONSchemaFile != "" {
		p.trees = c.findTrees(ctx, p.spec.Dirs)
	}
	if p.isolate || request.Diff != "" || request.JSONSchemaFile != "" {
		if p.denied, err = p.backend.Denied(p.spec.Dirs); err != nil {
			return nil, err
		}
	}
	for _, t := range p.trees {
		if t.repository != nil && p.spec.Access == agent.Sandboxed && !p.isolate && t.repository.SharedGitDir() != "" {
			p.spec.Readable = append(p.spec.Readable, t.repository.SharedGitDir()) // git fails without it.
		}
	}
	switch {
	case p.isolate && p.trees[0].repository == nil:
		return nil, badArgument("isolate", needsRepository, p.trees[0].whyNot)
	case request.Diff != "" && p.trees[0].repository == nil:
		return nil, badArgument("diff", needsRepository, p.trees[0].whyNot)
	}
	if p.spec.Schema, err = c.loadSchema(ctx, p); err != nil {
		return nil, err
	}
	if p.spec.Schema != nil {
		p.warnings = p.spec.Schema.Warnings
	}
	_, err = p.backend.Program(ctx)
	return p, err
}

// checkArguments holds the rules that the input schema cannot state.
func checkArguments(r Request) *fault.Error {
	switch prompt := strings.TrimSpace(cmp.Or(r.Prompt, r.Input)); {
	case r.Cancel:
		return badArgument("cancel", "needs runId")
	case prompt == "":
		return badArgument("prompt", "is required")
	case r.Mode == agent.PlanMode && strings.HasPrefix(prompt, "/"):
		return badArgument("prompt", `cannot start with "/" when mode is plan: the agent would run it as a command`)
	case r.Cwd == "":
		return badArgument("cwd", "is required")
	case r.JSONSchema != nil && r.JSONSchemaFile != "":
		return badArgument("jsonSchemaFile", "conflicts with jsonSchema")
	case r.Items != nil && len(r.Items) == 0:
		return badArgument("items", "is empty")
	case r.Items != nil && r.JSONSchema == nil && r.JSONSchemaFile == "":
		return badArgument("items", "needs jsonSchema or jsonSchemaFile, which describes one item's answer")
	}
	for _, word := range [][2]string{{"model", r.Model}, {"agent", r.Agent}, {"conversationId", r.ConversationID}, {"diff", r.Diff}} {
		if strings.ContainsFunc(word[1], unicode.IsControl) {
			return badArgument(word[0], "has a control character")
		}
	}
	if name, other := conflict(r); name != "" {
		return badArgument(name, "conflicts with %s", other)
	}
	return nil
}

// conflict returns two arguments that cannot go together, if there are any.
func conflict(r Request) (name, other string) {
	given := map[string]bool{
		"readOnly": isTrue(r.ReadOnly), "readOnly: false": isFalse(r.ReadOnly), "sandbox: false": isFalse(r.Sandbox), "isolate": isTrue(r.Isolate),
		"mode": r.Mode != "", "addDirs": len(r.AddDirs) > 0, "items": r.Items != nil, "conversationId": r.ConversationID != "", "diff": r.Diff != "",
	}
	for _, rule := range [][]string{
		{"items", "conversationId", "diff", "isolate", "mode", "readOnly: false", "sandbox: false"},
		{"readOnly", "sandbox: false", "mode", "isolate"},
		{"isolate", "addDirs"},
	} {
		if i := slices.IndexFunc(rule[1:], func(other string) bool { return given[other] }); given[rule[0]] && i >= 0 {
			return rule[0], rule[1+i]
		}
	}
	return "", ""
}

// inherit fills in what a follow-up does not name, so that it gains no access unasked.
func (c *Config) inherit(r Request, last runs.Inherited) (Request, *fault.Error) {
	r.Backend = cmp.Or(r.Backend, last.Backend)
	if r.Backend == last.Backend {
		r.Model = cmp.Or(r.Model, last.Model)
	}
	switch {
	case c.ReadOnly || r.Items != nil:
		r.ReadOnly = new(true)
	case isTrue(r.ReadOnly) || isTrue(r.Isolate):
	case r.ReadOnly == nil && last.ReadOnly:
		r.ReadOnly = new(true)
	case r.Isolate == nil && last.Isolate:
		r.Isolate = new(true)
	}
	if name, other := conflict(r); name != "" {
		return r, badArgument(other, "conflicts with %s, which this call inherits from its conversation", name).WithHint("To lift that, pass %s: false too.", name)
	}
	return r, nil
}

func (c *Config) backend(name string) (agent.Backend, *fault.Error) {
	i := slices.IndexFunc(c.Backends, func(b agent.Backend) bool { return name == "" || b.Traits().Name == name })
	if i < 0 {
		return nil, notAllowed("the back end %s is not among those that --backend allows", name).
			WithHint("Ask the user to add it to --backend, if code may go to that vendor.")
	}
	return c.Backends[i], nil
}

// spec turns the arguments into what an agent is started with, all but the schema.
func (c *Config) spec(r Request, backend agent.Backend) (spec agent.Spec, err *fault.Error) {
	spec = agent.Spec{Conversation: r.ConversationID, Timeout: c.Timeout, Model: r.Model, Effort: r.Effort, Agent: r.Agent, Mode: r.Mode}
	if r.Model == "" && backend == c.Backends[0] { // An effort that suits one model can conflict with another.
		spec.Model, spec.Effort = c.Model, cmp.Or(r.Effort, c.Effort)
	}
	switch traits := backend.Traits(); {
	case len(r.Prompt) > traits.MaxMessageBytes:
		return spec, badArgument("prompt", "is %d bytes, and %s takes at most %d", len(r.Prompt), traits.Name, traits.MaxMessageBytes).
			WithHint("Save the bulk to a file in cwd, and name that file in the prompt.")
	case r.Items != nil && traits.JoinsLatest:
		return spec, badArgument("items", "needs new conversations, but the operator's flags make the agent join the latest one")
	case r.Timeout > c.MaxTimeout.Seconds():
		return spec, badArgument("timeout", "is over this server's limit of %g seconds", c.MaxTimeout.Seconds())
	case r.Timeout > 0: // It is rounded up, because to agy 0 means no limit.
		spec.Timeout = time.Duration(math.Ceil(r.Timeout*1000)) * time.Millisecond
	}
	switch {
	case isTrue(r.ReadOnly):
		spec.Access = agent.ReadOnly
	case isFalse(r.Sandbox):
		spec.Access = agent.Unrestricted
	}
	spec.Dirs, err = resolveDirs(r)
	return spec, err
}

// resolveDirs follows links, so that the directories we check are the ones the agent gets.
func resolveDirs(r Request) (dirs []string, _ *fault.Error) {
	name := "cwd"
	for _, dir := range append([]string{r.Cwd}, r.AddDirs...) {
		if !filepath.IsAbs(dir) {
			return nil, badArgument(name, "must be an absolute path, not %q", text.Clip(dir, 200))
		}
		resolved, err := paths.ResolveDir(dir)
		if err != nil {
			return nil, badArgument(name, "%q: %v", text.Clip(dir, 200), err)
		}
		if !slices.Contains(dirs, resolved) {
			dirs = append(dirs, resolved)
		}
		name = "addDirs"
	}
	return dirs, nil
}

// findTrees lists the working trees of dirs, each once. The first is cwd's.
func (c *Config) findTrees(ctx context.Context, dirs []string) (trees []tree) {
	for _, dir := range dirs {
		t := tree{dir: dir}
		t.repository, t.whyNot = workspace.Find(ctx, dir)
		if t.repository != nil {
			// Its root is what gets locked even if it is beyond --root, since another server may edit there.
			t.dir = t.repository.Root
			if !c.inRoots(t.dir) {
				t.repository, t.whyNot = nil, fmt.Errorf("its repository, %q, is not inside --root", t.dir)
			}
		}
		if !slices.ContainsFunc(trees, func(other tree) bool { return other.dir == t.dir }) {
			trees = append(trees, t)
		}
	}
	return trees
}

func (c *Config) loadSchema(ctx context.Context, p *plan) (*answer.Schema, *fault.Error) {
	switch file := p.request.JSONSchemaFile; {
	case p.request.JSONSchema != nil:
		return answer.Compile(ctx, p.request.JSONSchema)
	case file == "":
		return nil, nil
	case file == ReviewSchema:
		return answer.Compile(ctx, schemas.Review)
	default:
		allowed := answer.Files{Denied: p.denied}
		if !c.SchemaAnywhere {
			allowed.Folders = slices.Clone(p.spec.Dirs)
			if repository := p.trees[0].repository; repository != nil {
				allowed.Folders = append(allowed.Folders, repository.Root)
			}
		}
		if !filepath.IsAbs(file) { // Join would also tidy the fragment.
			file = p.spec.Dirs[0] + string(filepath.Separator) + file
		}
		return answer.Load(ctx, file, allowed)
	}
}
