package confine

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/paths"
)

// A rule says what a command may do at a path and below it. Where there is none, it may read.
type rule struct {
	access access
	// path is where the command finds it, and source is where it really is.
	path, source string
}

type access int

const (
	hidden access = iota
	readable
	writable
)

// temporaryFolders hold other programs' files and sockets. A command gets empty ones in their place.
var temporaryFolders = []string{"/tmp", "/var/tmp", "/run", "/var/run"}

// rules turns a policy into rules, of which a later one overrides an earlier.
func (p Policy) rules() []rule {
	home, _ := os.UserHomeDir() // Without one there is nothing of it to hide, or to show.
	var all []rule
	var masked []string
	for _, dir := range append(slices.Clone(temporaryFolders), home, os.TempDir(), os.Getenv("XDG_RUNTIME_DIR")) {
		resolved, err := paths.ResolveDir(dir)
		if err == nil && filepath.IsAbs(dir) && resolved != "/" && !slices.Contains(masked, resolved) {
			all, masked = append(all, rule{hidden, resolved, resolved}), append(masked, resolved)
		}
	}

	// The agent decides where a path in the workspace leads, so such a one must open up nothing.
	workspace := p.workspace()
	isAgents := func(path string) bool { return isInAny(workspace, path) || isInAny(workspace, paths.Resolve(path)) }
	unmasks := func(path string) bool {
		return slices.ContainsFunc(masked, func(dir string) bool { return paths.Inside(paths.Resolve(path), dir) })
	}
	var secrets []string
	for _, path := range p.Hidden {
		secrets = append(secrets, paths.Resolve(path))
	}
	shown := slices.DeleteFunc(slices.Concat(toolchains(home, isAgents), packagesAbove(workspace)),
		func(path string) bool {
			return unmasks(path) || isInAny(secrets, paths.Resolve(path))
		})
	all = append(all, show(slices.DeleteFunc(append(shown, p.Readable...), isAgents), append(masked, secrets...))...)
	caches := slices.DeleteFunc(paths.BuildCaches(), func(dir string) bool { return isAgents(dir) || unmasks(dir) })
	for _, dir := range append(caches, p.Writable...) {
		all = append(all, rule{writable, dir, dir})
	}
	for _, path := range p.ReadOnly {
		if path = paths.Resolve(path); paths.Exists(path) && isInAny(p.Writable, path) {
			all = append(all, rule{readable, path, path})
		}
	}

	for _, path := range slices.Concat(secrets, sockets()) {
		if paths.Exists(path) { // To mask what is missing would be to make it.
			all = hide(all, paths.Resolve(path))
		}
	}
	return sorted(all)
}

// hide adds the rules that hide a path in each place where it shows.
func hide(all []rule, path string) []rule {
	places := []string{path}
	for _, r := range all {
		if name, isInside := paths.Relative(r.source, path); isInside {
			places = append(places, filepath.Join(r.path, name))
		}
	}
	for _, place := range places {
		if accessAt(all, place) != hidden {
			all = append(all, rule{hidden, place, path})
		}
	}
	return all
}

// show returns rules to read those of the paths that exist and lie in a masked folder.
func show(all, masked []string) (rules []rule) {
	for _, path := range all {
		source := paths.Resolve(path)
		if !filepath.IsAbs(path) || !paths.Exists(source) {
			continue
		}
		// A link in a masked folder is gone, so what it leads to must stand in its place too.
		for _, place := range []string{source, resolveUpTo(masked, path)} {
			if isInAny(masked, place) {
				rules = append(rules, rule{readable, place, source})
			}
		}
	}
	var needed []rule
	for _, r := range sorted(rules) {
		if !slices.ContainsFunc(needed, func(outer rule) bool { return paths.Inside(outer.path, r.path) }) {
			needed = append(needed, r)
		}
	}
	return needed
}

// resolveUpTo follows the links in path only until it is in one of dirs.
func resolveUpTo(dirs []string, path string) string {
	for _, level := range slices.Backward(paths.Ancestors(filepath.Clean(path))) {
		if resolved := paths.Resolve(level); isInAny(dirs, resolved) {
			rest, _ := paths.Relative(level, path)
			return filepath.Join(resolved, rest)
		}
	}
	return path
}

func isInAny(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return dir != "" && paths.Inside(dir, path) })
}

// sorted puts the rule for a folder before those for what it holds.
func sorted(rules []rule) []rule {
	return slices.SortedStableFunc(slices.Values(rules), func(a, b rule) int {
		return cmp.Compare(len(a.path), len(b.path))
	})
}

func accessAt(rules []rule, path string) access {
	found := rule{access: readable}
	for _, r := range rules {
		if paths.Inside(r.path, path) && len(r.path) >= len(found.path) {
			found = r
		}
	}
	return found.access
}

// sockets lists the host's sockets that have a path, on Linux. One on a read-only disk can still be connected to.
func sockets() (all []string) {
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if _, name, found := strings.Cut(strings.TrimSuffix(line, "\n"), " /"); found {
			all = append(all, "/"+name)
		}
	}
	all = slices.Compact(slices.Sorted(slices.Values(all)))
	// The name may be one from another mount namespace, where it is something else here.
	return slices.DeleteFunc(all, func(path string) bool {
		info, err := os.Lstat(path)
		return err != nil || info.Mode().Type() != os.ModeSocket || paths.Inside("/dev", path)
	})
}

// gitIdentity is for tests that commit. The user's own settings are hidden, since they can hold tokens.
const gitIdentity = "[user]\n\tname = check\n\temail = check@localhost\n"

// workspace lists the folders that the agent decides about, as the command sees them.
func (p Policy) workspace() []string { return append(slices.Clone(p.Writable), p.Copy.Of) }

// environment returns the variables of a confined command, whose temporary folder is tmp.
func (p Policy) environment(tmp string) []string {
	env := slices.DeleteFunc(slices.Clone(p.Env), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		// A proxy is out of reach, may come with a password, and would be asked for the loopback too.
		return strings.HasSuffix(name, "_PROXY") || slices.Contains(placesOutside, name)
	})
	// A link to the workspace may lie in a hidden folder, and the search would then go on to another program.
	for i, entry := range env {
		if list, isPath := strings.CutPrefix(entry, "PATH="); isPath {
			dirs := filepath.SplitList(list)
			for j, dir := range dirs {
				if filepath.IsAbs(dir) && isInAny(p.workspace(), paths.Resolve(dir)) {
					dirs[j] = paths.Resolve(dir)
				}
			}
			env[i] = "PATH=" + strings.Join(dirs, ":")
		}
	}
	return append(env, "TMPDIR="+tmp, "CARGO_NET_OFFLINE=true")
}

// placesOutside name folders that a command could not write.
var placesOutside = []string{"TMPDIR", "TMP", "TEMP", "GOTMPDIR", "XDG_RUNTIME_DIR", "CARGO_TARGET_DIR"}
