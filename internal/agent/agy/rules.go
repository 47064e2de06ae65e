package agy

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// fileRule matches a rule about files, and gives its kind and its target.
var fileRule = agent.Pattern(`(?s)^\s*((?i:read_file|write_file))\s*\(\s*(.+?)\s*\)\s*$`)

// target is what a file rule covers: a path, or the matches of a glob under it, with all that they hold.
type target struct {
	path string // It is absolute.
	glob string // It has forward slashes, and may be empty.
}

// targets reads the text in a rule's brackets. A relative one gives a target for each of dirs.
func targets(pattern string, dirs []string) (all []target) {
	pattern = filepath.ToSlash(pattern)
	if before, found := strings.CutSuffix("/"+pattern, "/**"); found { // A folder covers what it holds in any case.
		pattern = strings.TrimPrefix(before+"/", "/")
	}
	starts := dirs
	if filepath.IsAbs(pattern) || pattern == "~" || strings.HasPrefix(pattern, "~/") {
		pattern = absolutePaths(pattern, nil)[0]
		root := filepath.VolumeName(pattern) + string(filepath.Separator)
		starts, pattern = []string{root}, filepath.ToSlash(strings.TrimPrefix(pattern, root))
	}
	for _, start := range starts {
		all = append(all, targetsUnder(start, pattern)...)
	}
	return all
}

// targetsUnder follows a relative pattern down from dir, as far as it has plain names.
func targetsUnder(dir, pattern string) (all []target) {
	for pattern != "" {
		name, rest, _ := strings.Cut(pattern, "/")
		if strings.ContainsAny(name, "*?[{") && doublestar.ValidatePattern(pattern) {
			all = append(all, target{dir, strings.TrimSuffix(pattern, "/")})
			if !workspace.Exists(filepath.Join(dir, name)) { // A name such as [id] can be a plain one too.
				return all
			}
		}
		dir, pattern = filepath.Join(dir, name), rest
	}
	return append(all, target{path: dir})
}

// absolutePaths expands a leading ~, and takes a relative path from each of dirs.
func absolutePaths(path string, dirs []string) (paths []string) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, _ := os.UserHomeDir()
		path = home + "/" + path[1:]
	}
	if filepath.IsAbs(path) {
		return []string{filepath.Clean(path)}
	}
	for _, dir := range dirs {
		paths = append(paths, filepath.Join(dir, path))
	}
	return paths
}

// expand lists the paths that the target matches now.
func (t target) expand() (paths []string) {
	if t.glob == "" {
		return []string{t.path}
	}
	names, _ := doublestar.Glob(os.DirFS(t.path), t.glob, doublestar.WithNoFollow()) // The glob is valid.
	for _, name := range names {
		paths = append(paths, filepath.Join(t.path, name))
	}
	return paths
}

// covers reports whether the target covers a path, which need not exist.
func (t target) covers(path string) bool {
	if runtime.GOOS != "linux" { // Elsewhere a name usually matches in any case.
		t, path = target{strings.ToLower(t.path), strings.ToLower(t.glob)}, strings.ToLower(path)
	}
	name, inside := workspace.Relative(t.path, path)
	return inside && (t.glob == "" || doublestar.MatchUnvalidated(t.glob, name) || doublestar.MatchUnvalidated(t.glob+"/**", name))
}

// absolute rewrites file rules to name absolute paths. One that is relative or has a glob
// would make every sandboxed command fail.
func (p permissions) absolute(dirs []string) (_ permissions, warnings []string) {
	var unmatched []string
	rewrite := func(rules []string) (rewritten []string) {
		for _, rule := range rules {
			match := fileRule().FindStringSubmatch(rule)
			if match == nil || match[2] == "*" {
				rewritten = append(rewritten, rule)
				continue
			}
			before := len(rewritten)
			for _, t := range targets(match[2], dirs) {
				for _, path := range t.expand() {
					rewritten = append(rewritten, match[1]+"("+path+")")
				}
			}
			if len(rewritten) == before {
				unmatched = append(unmatched, rule)
			}
		}
		return rewritten
	}
	p = permissions{Allow: rewrite(p.Allow), Deny: rewrite(p.Deny)}
	if unmatched != nil {
		warnings = []string{"agy's sandbox takes no glob, so these rules, which match no file now, were left out: " + text.List(unmatched)}
	}
	return p, warnings
}

// Denied goes by the read_file deny rules. A relative one counts from each directory up to
// the repository's root, since a diff and a copy reach that far.
func (b *backend) Denied(dirs []string) func(path string) bool {
	settings, _ := readSettings()                            // Check refuses a sandboxed call if they cannot be read.
	config, _ := text.ReadFile(configPath(), maxConfigBytes) // agy could not use such a file either.
	var denied []target
	for _, rule := range slices.Concat(settings.Permissions.Deny, rulesIn(config, "deny", 8)) {
		match := fileRule().FindStringSubmatch(rule)
		if match == nil || !strings.EqualFold(match[1], "read_file") {
			continue
		}
		if match[2] == "*" {
			return func(string) bool { return true }
		}
		for _, t := range targets(match[2], levels(dirs)) {
			denied = append(denied, t, target{workspace.Resolve(t.path), t.glob})
		}
	}
	denied = slices.Compact(denied)
	return func(path string) bool {
		return slices.ContainsFunc(denied, func(t target) bool { return t.covers(path) })
	}
}
