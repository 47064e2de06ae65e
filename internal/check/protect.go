package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/pattern"
	"agy-bridge/internal/task"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// A Protection is a set of paths that a run must leave as it found them. Its Check method is a task.Condition.
type Protection struct {
	Patterns *pattern.Set
	// Texts are the patterns as the caller wrote them, and Cwd is where they start.
	Texts []string
	Cwd   string
	// Firsts has the fingerprint that a file must have, where that is not the one in the tree's snapshot. The
	// caller puts in the breaches of earlier runs.
	Firsts map[string]string
	Tree   *Tree
}

// Note tells the agent of the patterns.
func (p *Protection) Note() string {
	return "Do not change, delete or add to the files that these patterns match (a ! excludes), from your working " +
		"directory: " + strings.Join(p.Texts, ", ")
}

// Begin notes how the run finds the files, once the tree has its snapshot. It returns the patterns that match none.
func (p *Protection) Begin(ctx context.Context) (unmatched []string, _ error) {
	for _, include := range p.Patterns.Includes {
		if !include.IsGlob() && p.Tree.Fingerprint(include.Path) == "" {
			p.Tree.watched = append(p.Tree.watched, include.Path)
		}
	}
	idle := slices.Clone(p.Patterns.Includes)
	noteFile := func(path string, ignored bool) {
		idle = slices.DeleteFunc(idle, func(include pattern.Pattern) bool {
			return include.Match(path, ignored) && !p.Patterns.Excludes(path)
		})
	}
	// One run may write the tests, and the next be told to leave them alone.
	if p.Tree.HasHistory() {
		earlier, err := p.Tree.changes(ctx)
		if err != nil {
			return nil, err
		}
		for _, c := range earlier {
			if _, isBreach := p.Firsts[c.Path]; !isBreach && p.Covers(c) {
				p.Firsts[c.Path] = p.Tree.Fingerprint(c.Path)
			}
			noteFile(c.Path, c.Ignored)
		}
	}
	for path, ignored := range p.Tree.Files() {
		if noteFile(path, ignored); len(idle) == 0 {
			break
		}
	}
	for _, include := range idle {
		unmatched = append(unmatched, include.Text)
	}
	return unmatched, nil
}

// Covers reports whether a change is to a protected file.
func (p *Protection) Covers(c workspace.Change) bool {
	return !c.Cached && p.Patterns.Match(c.Path, c.Ignored)
}

// Breaches returns the fingerprint that each file should have, of those that do not.
func (p *Protection) Breaches(ctx context.Context) (map[string]string, error) {
	changes, err := p.Tree.changes(ctx)
	if err != nil {
		return nil, err
	}
	breaches := map[string]string{}
	for _, c := range changes {
		if _, hasFirst := p.Firsts[c.Path]; !hasFirst && !c.Foreign && p.Covers(c) {
			breaches[c.Path] = c.Before
		}
	}
	for path, first := range p.Firsts {
		if p.Tree.Fingerprint(path) != first {
			breaches[path] = first
		}
	}
	return breaches, nil
}

// Check asks the agent to put back each protected file that is not as it was.
func (p *Protection) Check(ctx context.Context, _ []agent.Turn) error {
	breaches, err := p.Breaches(ctx)
	if err != nil || len(breaches) == 0 {
		return err
	}
	var names, lines []string
	for _, path := range slices.Sorted(maps.Keys(breaches)) {
		name, _ := paths.Relative(p.Cwd, path)
		cure := "put back its first content"
		if breaches[path] == "" {
			cure = "delete it"
		}
		names, lines = append(names, name), append(lines, fmt.Sprintf("%q: %s", name, cure))
	}
	return &task.Repair{
		Err: fault.New(fault.CheckFailed, "protected files were changed, deleted or added: %s", text.List(names)).
			WithHint("Do not act on the response. Undo the run, or tell the agent to put those files back."),
		Message: agent.Message{
			Text: "You, or a program that you wrote, changed files that are protected. Put them back exactly as they " +
				"were, and do the task without changing them. If that cannot be done, put them back and say why.",
			Data: text.Clip(strings.Join(lines, "\n"), maxOutputBytes),
		},
	}
}
