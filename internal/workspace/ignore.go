package workspace

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

func (s shadow) frozenRulesFile() string { return filepath.Join(s.gitDir, "frozen-ignore") }

// frozenRules is the flag that makes git ignore by the rules that freezeRules saved.
func (s shadow) frozenRules() string { return "--exclude-from=" + s.frozenRulesFile() }

// freezeRules saves every ignore rule now in force, in one file. If the agent's own
// edit to a .gitignore counted, a .env could look new, and an undo would delete it.
func (s shadow) freezeRules(ctx context.Context, tracked []string) error {
	// The extra pattern shows the .gitignore files that ignore themselves, as .venv's does.
	untracked, _, err := s.untracked(ctx, "--exclude-standard", "--exclude=!.gitignore")
	if err != nil {
		return err
	}
	ruleFiles := slices.DeleteFunc(slices.Concat(tracked, untracked), func(name string) bool {
		return path.Base(name) != ".gitignore"
	})
	// The last match wins, so deeper files go later.
	slices.SortStableFunc(ruleFiles, byDepth)

	rules := readRules(filepath.Join(s.gitDir, "info", "exclude"))
	for _, name := range ruleFiles {
		if info, err := os.Lstat(s.path(name)); err != nil || !info.Mode().IsRegular() {
			continue // git does not follow a link to a .gitignore.
		}
		for line := range strings.Lines(string(readRules(s.path(name)))) {
			rules = append(rules, rebaseRule(path.Dir(name), strings.TrimRight(line, "\r\n"))+"\n"...)
		}
	}
	return writeFile(s.frozenRulesFile(), rules)
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?")

// rebaseRule rewrites a line of dir's .gitignore to mean the same in the root's.
func rebaseRule(dir, line string) string {
	pattern, negated := strings.CutPrefix(line, "!")
	body := strings.TrimSuffix(strings.TrimRight(pattern, " "), "/")
	if dir == "." || body == "" || strings.HasPrefix(line, "#") {
		return line
	}
	prefix := "/" + escapeGlob.Replace(dir) + "/"
	if !strings.Contains(body, "/") { // Such a pattern matches at any depth.
		prefix += "**/"
	}
	if negated {
		prefix = "!" + prefix
	}
	return prefix + strings.TrimPrefix(pattern, "/")
}
