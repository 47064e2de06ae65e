package bridge

import (
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/review"
	"agy-bridge/internal/text"
)

// validate makes the checks that do not depend on the conversation. It returns the request
// with its directories resolved, and the operator's defaults filled in.
func (c *Config) validate(r Request) (Request, error) {
	const maxPipedPrompt = 100_000
	switch {
	case r.Prompt != "":
	case r.isReview():
		r.Prompt = review.Prompt("", isTrue(r.Isolate))
	case len(r.Input) <= maxPipedPrompt:
		r.Prompt, r.Input = r.Input, ""
	default: // It may take several messages, and the last must say what to do.
		r.Prompt = "Do what the input asks."
	}
	if err := r.checkArguments(); err != nil {
		return r, err
	}
	if err := c.checkAccess(r); err != nil {
		return r, err
	}
	if r.Timeout > c.MaxTimeout.Seconds() {
		return r, fault.BadArgument("timeout", "is over the %g seconds that --max-timeout allows",
			c.MaxTimeout.Seconds())
	}
	if r.Timeout == 0 && r.isReview() {
		r.Timeout = c.ReviewTimeout.Seconds()
	}
	if r.Timeout == 0 {
		r.Timeout = c.Timeout.Seconds()
	}
	if c.ReadOnly || r.hasItems() {
		r.ReadOnly = new(true)
	}

	// Links are followed now, so that the directories that we check are the ones that the agent gets.
	var err error
	if r.Cwd, err = c.resolveDir("cwd", r.Cwd); err != nil {
		return r, err
	}
	named := r.AddDirs
	r.AddDirs = nil
	for _, dir := range named {
		if dir, err = c.resolveDir("addDirs", dir); err != nil {
			return r, err
		}
		if dir != r.Cwd && !slices.Contains(r.AddDirs, dir) {
			r.AddDirs = append(r.AddDirs, dir)
		}
	}
	return r, nil
}

func (c *Config) resolveDir(argument, dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		return "", fault.BadArgument(argument, "must be an absolute path, not %q", text.Clip(dir, 200))
	}
	resolved, err := paths.ResolveDir(dir)
	if err != nil {
		return "", fault.BadArgument(argument, "%q: %v", text.Clip(dir, 200), err)
	}
	if !c.inRoots(resolved) {
		return "", notAllowed("%q is outside every --root", resolved).
			WithHint("Work in a directory inside %q. Ask the user to add a --root, if that will not do.", c.Roots)
	}
	return resolved, nil
}

// checkArguments holds the rules that the input schema cannot state, and those that a shell's flags can break.
func (r Request) checkArguments() error {
	switch prompt := strings.TrimSpace(r.Prompt); {
	case r.Cancel:
		return fault.BadArgument("cancel", "needs `runId`, and no other argument")
	case r.Apply:
		return fault.BadArgument("apply", "needs `runId`, and no other argument")
	case r.Undo:
		return fault.BadArgument("undo", "needs `runId`, and no other argument")
	case prompt == "":
		return fault.BadArgument("prompt", "is required")
	case r.Mode == agent.PlanMode && strings.HasPrefix(prompt, "/"):
		return fault.New(fault.InvalidArgument,
			"the prompt cannot start with a slash when `mode` is plan: it would be run as a command")
	case r.Cwd == "":
		return fault.BadArgument("cwd", "is required")
	case r.Effort != "" && !slices.Contains(agent.Efforts, r.Effort):
		return fault.BadArgument("effort", "takes one of %s", strings.Join(agent.Efforts, ", "))
	case r.Mode != "" && r.Mode != agent.PlanMode && r.Mode != agent.EditMode:
		return fault.BadArgument("mode", "takes %s or %s", agent.PlanMode, agent.EditMode)
	case r.JSONSchema != nil && r.JSONSchemaFile != "":
		return fault.BadArgument("jsonSchemaFile", "conflicts with `jsonSchema`")
	case r.Check != "" && strings.TrimSpace(r.Check) == "" || strings.ContainsRune(r.Check, 0):
		return fault.BadArgument("check", "is no command")
	case r.Items != nil && r.ItemsFile != "":
		return fault.BadArgument("itemsFile", "conflicts with `items`")
	case r.Items != nil && len(r.Items) == 0:
		return fault.BadArgument("items", "is empty")
	case r.hasItems() && r.JSONSchema == nil && r.JSONSchemaFile == "":
		return fault.BadArgument("items", "needs `jsonSchema` or `jsonSchemaFile`, which describes one item's answer")
	}
	for _, argument := range []struct{ name, value string }{
		{"model", r.Model}, {"agent", r.Agent}, {"conversationId", r.ConversationID}, {"diff", r.Diff},
	} {
		if strings.ContainsFunc(argument.value, unicode.IsControl) {
			return fault.BadArgument(argument.name, "has a control character")
		}
	}
	if name, other := r.conflict(); name != "" {
		return fault.BadArgument(name, "conflicts with `%s`", other)
	}
	return nil
}

// conflicts lists, for an argument, those that cannot go with it.
var conflicts = []struct {
	name   string
	others []string
}{
	{"items", []string{"conversationId", "diff", "files", "isolate", "mode", "readOnly: false",
		"sandbox: false", "check", "protect"}},
	{"readOnly", []string{"sandbox: false", "mode", "isolate", "check", "protect"}},
	{"isolate", []string{"addDirs"}},
}

// conflict returns two arguments that cannot go together, if there are any.
func (r Request) conflict() (name, other string) {
	given := map[string]bool{
		"addDirs":         len(r.AddDirs) > 0,
		"check":           r.Check != "",
		"protect":         len(r.Protect) > 0,
		"conversationId":  r.ConversationID != "",
		"diff":            r.Diff != "",
		"files":           len(r.Files) > 0,
		"isolate":         isTrue(r.Isolate),
		"items":           r.hasItems(),
		"mode":            r.Mode != "",
		"readOnly":        isTrue(r.ReadOnly),
		"readOnly: false": isFalse(r.ReadOnly),
		"sandbox: false":  isFalse(r.Sandbox),
	}
	for _, rule := range conflicts {
		for _, other := range rule.others {
			if given[rule.name] && given[other] {
				return rule.name, other
			}
		}
	}
	return "", ""
}

// checkFor holds a request to the limits of its back end.
func (r Request) checkFor(backend agent.Traits) error {
	if len(r.Prompt) > backend.MaxMessageBytes {
		return fault.BadArgument("prompt", "is %d bytes, and %s takes at most %d",
			len(r.Prompt), backend.Name, backend.MaxMessageBytes).
			WithHint("Save the bulk to a file in `cwd`, and name that in `files`.")
	}
	if r.hasItems() && backend.JoinsLatest {
		return fault.New(fault.InvalidArgument, "items need new conversations, but agy's flags join the latest one").
			WithHint("Ask the user to take --continue out of those flags.")
	}
	return nil
}
