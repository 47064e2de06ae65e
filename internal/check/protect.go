package check

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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
	// Suspects are more of those, which count only if the patterns cover their files.
	Suspects map[string]string
	Tree     *Tree
	// Rescue, unless it is empty, is a folder for the files that the agent is told to put back, since
	// one that no file tool wrote may hold the user's work. Rescued names those that were saved there.
	Rescue  string
	Rescued []string

	rescuedVersions []string
}

// Note tells the agent of the patterns.
func (p *Protection) Note() string {
	return "Do not change, delete or add to the files that these patterns match (a ! excludes), from your working " +
		"directory: " + strings.Join(p.Texts, ", ")
}

// Begin notes how the run finds the files, once the tree has its snapshot. It returns the patterns that match none.
func (p *Protection) Begin(ctx context.Context) (unmatched []string, _ error) {
	idle := slices.Clone(p.Patterns.Includes)
	noteFile := func(path string, ignored bool) {
		idle = slices.DeleteFunc(idle, func(include pattern.Pattern) bool {
			return include.Match(path, ignored) && !p.Patterns.Excludes(path)
		})
	}
	for file := range p.Tree.Files() {
		noteFile(file.Path, file.Ignored)
		if file.IsLink && p.Patterns.Match(file.Path, file.Ignored) { // A test reads what the link leads to.
			p.Patterns.Include(paths.Resolve(file.Path))
		}
	}
	for path, first := range p.Suspects {
		if p.Patterns.Match(path, false) {
			p.Firsts[path] = first
		}
	}
	// One run may write the tests, and the next be told to leave them alone.
	if p.Tree.HasHistory() {
		earlier, err := p.Tree.changes(ctx)
		if err != nil {
			return nil, err
		}
		for _, c := range earlier {
			if p.covers(c) {
				p.requireAsNow(c.Path)
			}
			noteFile(c.Path, c.Ignored)
		}
	}
	for _, include := range idle {
		switch {
		case include.IsGlob() || p.Patterns.Excludes(include.Path):
		case p.Tree.Fingerprint(include.Path) != "": // It lies in an ignored folder that no snapshot lists.
			p.requireAsNow(include.Path)
			continue
		default:
			p.Tree.watched = append(p.Tree.watched, include.Path)
		}
		unmatched = append(unmatched, include.Text)
	}
	return unmatched, nil
}

// requireAsNow has a file keep its present content, unless an earlier run left it as a breach.
func (p *Protection) requireAsNow(path string) {
	if _, isBreach := p.Firsts[path]; !isBreach {
		p.Firsts[path] = p.Tree.Fingerprint(path)
	}
}

// covers reports whether a change is to a protected file.
func (p *Protection) covers(c workspace.Change) bool {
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
		if _, hasFirst := p.Firsts[c.Path]; !hasFirst && !c.Foreign && p.covers(c) {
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
	failure := fault.New(fault.CheckFailed, "protected files were changed, deleted or added: %s", text.List(names)).
		WithHint("Do not act on the response. Undo the run, or tell the agent to put those files back.")
	if p.rescue(breaches) != nil { // The repair could destroy the only copy.
		return failure
	}
	return &task.Repair{
		Err: failure,
		Message: agent.Message{
			Text: "You, or a program that you wrote, changed files that are protected. Put them back exactly as they " +
				"were, and do the task without changing them. If that cannot be done, put them back and say why.",
			Data: text.Clip(strings.Join(lines, "\n"), maxOutputBytes),
		},
	}
}

// rescue saves those of the breached files that may hold someone else's work. Each time has its own folder.
func (p *Protection) rescue(breaches map[string]string) error {
	if p.Rescue == "" {
		return nil
	}
	folder := filepath.Join(p.Rescue, strconv.Itoa(len(p.Rescued)+1))
	for _, path := range slices.Sorted(maps.Keys(breaches)) {
		info, err := os.Lstat(path)
		if err != nil || !info.Mode().IsRegular() || slices.Contains(p.Tree.Activity.Written, path) {
			continue
		}
		version := path + " " + p.Tree.Fingerprint(path)
		if slices.Contains(p.rescuedVersions, version) {
			continue
		}
		saved := filepath.Join(folder, strings.TrimPrefix(path, filepath.VolumeName(path)))
		if err := paths.CopyFile(path, saved); err != nil {
			return err
		}
		p.Rescued, p.rescuedVersions = append(p.Rescued, saved), append(p.rescuedVersions, version)
	}
	return nil
}
