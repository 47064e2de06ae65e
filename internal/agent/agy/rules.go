package agy

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// fileRule matches a rule about files, and gives its kind and its target.
var fileRule = text.Pattern(`(?s)^\s*((?i:read_file|write_file))\s*\(\s*(.+?)\s*\)\s*$`)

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
			if !paths.Exists(filepath.Join(dir, name)) { // A name such as [id] can be a plain one too.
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
	name, inside := paths.Relative(t.path, path)
	return inside && (t.glob == "" || doublestar.MatchUnvalidated(t.glob, name) ||
		doublestar.MatchUnvalidated(t.glob+"/**", name))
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
		warnings = []string{"agy's sandbox takes no glob, so these rules, " +
			"which match no file that it can see now, were left out: " + text.List(unmatched)}
	}
	return p, warnings
}

// Rules goes by the read_file deny rules. A relative one counts from each directory up to
// the repository's root, since a diff and a copy reach that far.
func (b *backend) Rules(dirs []string) (agent.Rules, error) {
	settings, err := readSettings()
	if err != nil {
		return agent.Rules{}, err
	}
	var denied []target
	deniesAll := false
	for _, rule := range slices.Concat(settings.Permissions.Deny, otherRules(dirs, "deny")) {
		switch match := fileRule().FindStringSubmatch(rule); {
		case match == nil || !strings.EqualFold(match[1], "read_file"):
		case match[2] == "*":
			deniesAll = true
		default:
			for _, t := range targets(match[2], levels(dirs)) {
				denied = append(denied, t, target{paths.Resolve(t.path), t.glob})
			}
		}
	}
	denied = slices.Compact(denied)
	return agent.Rules{
		Denies: func(path string) bool {
			return deniesAll || slices.ContainsFunc(denied, func(t target) bool { return t.covers(path) })
		},
		Secrets: func() (all []string) {
			for _, t := range denied {
				all = append(all, t.expand()...)
			}
			return append(all, absolutePaths(os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"), nil)...)
		},
		HookFolders: hookFolders(dirs),
	}, nil
}

// otherRules returns the rules in one list, "allow" or "deny", of all the files that --settings does not replace.
func otherRules(dirs []string, list string) (rules []string) {
	for _, path := range otherRuleFiles(dirs) {
		content, _ := text.ReadFile(path, maxConfigBytes) // agy could not use such a file either.
		rules = append(rules, rulesIn(content, list, 8)...)
	}
	return rules
}

// breaksCommands reports whether a rule is one that the sandbox cannot take as it is.
func breaksCommands(rule string) bool {
	match := fileRule().FindStringSubmatch(rule)
	return match != nil && match[2] != "*" && (!filepath.IsAbs(match[2]) || strings.ContainsAny(match[2], "*?"))
}

// otherRuleFiles lists the files besides its settings in which agy may keep rules: its
// shared configuration with its projects, and the workspace's own.
func otherRuleFiles(dirs []string) (paths []string) {
	walk(filepath.Dir(configPath()), func(path string, _ fs.FileInfo) {
		if filepath.Ext(path) == ".json" {
			paths = append(paths, path)
		}
	})
	for _, level := range levels(dirs) {
		for _, folder := range append([]string{".gemini"}, hookFolderNames...) {
			paths = append(paths, filepath.Join(level, folder, "settings.json"),
				filepath.Join(level, folder, "config.json"))
		}
	}
	return paths
}

// rulesIn finds every list of that name, because these files' layouts are not published.
func rulesIn(value jsontext.Value, list string, depth int) (rules []string) {
	if depth == 0 {
		return nil
	}
	for _, m := range rawjson.Members(value) {
		for _, item := range rawjson.Elements(m.Value) {
			if rule := rawjson.Unquote(item); m.Name == list && rule != "" {
				rules = append(rules, rule)
			}
			rules = append(rules, rulesIn(item, list, depth-1)...)
		}
		rules = append(rules, rulesIn(m.Value, list, depth-1)...)
	}
	return slices.Compact(rules)
}
