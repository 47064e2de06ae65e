// Package pattern picks files by the patterns that a caller writes in `files` and `protect`.
//
// A pattern is a path, a folder or a glob, from the working directory. One that names an
// existing path is no glob. A glob with no slash matches at any depth. Whatever matches a folder
// covers all that it holds, and a ! before a pattern excludes what it matches.
package pattern

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"agy-bridge/internal/paths"
)

// A Set is a list of patterns. It matches what any of them includes and none excludes. One
// that only excludes includes the rest of the working directory.
type Set struct {
	// Includes are in the caller's order.
	Includes []Pattern
	excludes []Pattern
}

// A Pattern is one pattern, less any !.
type Pattern struct {
	// Text is as the caller wrote it.
	Text string
	// Path is the absolute path that the text spells, and Dir is the deepest path that holds all of its matches.
	Path, Dir string
	// glob, which is empty for a plain path, leads on from Dir.
	glob string
	// resolved is Dir with its links followed.
	resolved string
}

// Compile reads patterns from the directory cwd, which is free of links. move, unless it is nil, says
// where an absolute pattern really starts.
func Compile(patterns []string, cwd string, move func(path string) string) (*Set, error) {
	return reader{cwd: cwd, rest: cwd, move: move, exists: paths.Exists, resolve: paths.Resolve}.read(patterns)
}

// ForChange returns what picks the paths of a change in the repository at root. The change has made the files on
// disk, and with a link or an odd name could bend a pattern. So a path is also picked if the words alone pick it.
func ForChange(patterns []string, cwd, root string) (picks func(path string) bool, _ error) {
	r := reader{cwd: cwd, rest: root, exists: paths.Exists, resolve: paths.Resolve}
	byDisk, err := r.read(patterns)
	if err != nil {
		return nil, err
	}
	r.resolve = func(path string) string { return path }
	r.exists = func(path string) bool {
		name, _ := paths.Relative(cwd, path)
		isGlob := strings.ContainsAny(name, wildcards) && doublestar.ValidatePattern(name)
		isRoute := !strings.ContainsAny(name, "*?{") && paths.Exists(path) // Folders such as [id] are common.
		return (!isGlob || isRoute) && !strings.HasPrefix(name, "!")
	}
	byWords, err := r.read(patterns)
	return func(path string) bool { return byDisk.Match(path, false) || byWords.Match(path, false) }, err
}

const wildcards = "*?[{"

// reader turns patterns into a set.
type reader struct {
	// rest is the folder that is included if every pattern excludes.
	cwd, rest string
	// exists and resolve are the reader's view of the disk.
	exists        func(path string) bool
	move, resolve func(path string) string
}

func (r reader) read(patterns []string) (*Set, error) {
	s := &Set{}
	for _, text := range patterns {
		list := &s.Includes
		if strings.HasPrefix(text, "!") && !r.exists(filepath.Join(r.cwd, text)) {
			list, text = &s.excludes, text[1:]
		}
		if r.move != nil && filepath.IsAbs(text) {
			text = r.move(text)
		}
		p, err := r.compile(text)
		if err != nil {
			return nil, fmt.Errorf("%q %w", text, err)
		}
		*list = append(*list, p)
	}
	if s.Includes == nil && s.excludes != nil {
		s.Include(r.rest)
	}
	return s, nil
}

// Include adds a file or folder, given by its absolute path, which is free of links.
func (s *Set) Include(path string) {
	s.Includes = append(slices.Clip(s.Includes), Pattern{Text: path, Path: path, Dir: path, resolved: path})
}

func (r reader) compile(text string) (Pattern, error) {
	if strings.TrimSpace(text) == "" || strings.ContainsRune(text, 0) {
		return Pattern{}, errors.New("names no path")
	}
	p := Pattern{Text: text, Path: filepath.Clean(text)}
	if !filepath.IsAbs(text) {
		p.Path = filepath.Join(r.cwd, text)
	}
	// The glob starts below the last level that exists, so app/[id]/*.tsx means what it seems to.
	levels := paths.Ancestors(p.Path)
	existing := levels[max(0, slices.IndexFunc(levels, r.exists))]
	rest, _ := paths.Relative(existing, p.Path)
	p.Dir = p.Path
	if strings.ContainsAny(rest, wildcards) {
		if !doublestar.ValidatePattern(rest) {
			return Pattern{}, errors.New("is neither a path that exists nor a well-formed glob")
		}
		p.Dir, p.glob = existing, rest
		if !strings.Contains(strings.TrimSuffix(filepath.ToSlash(text), "/"), "/") {
			p.glob = "**/" + rest
		}
	}
	p.resolved = r.resolve(p.Dir)
	return p, nil
}

// IsGlob reports whether the pattern has wildcards.
func (p Pattern) IsGlob() bool { return p.glob != "" }

// Names reports whether the pattern spells out this very path.
func (p Pattern) Names(file string) bool { return file == p.Path || !p.IsGlob() && file == p.resolved }

// Match reports whether the pattern covers a file, given by its absolute path. Of the files that git
// ignores, it covers only one that it names.
func (p Pattern) Match(file string, ignored bool) bool {
	if p.Names(file) {
		return true
	}
	if ignored {
		return false
	}
	// What looks like a glob may be the plain name of a folder that has been deleted.
	_, isInside := under(p.Path, file)
	return isInside || p.matchesFrom(p.Dir, file) || p.resolved != p.Dir && p.matchesFrom(p.resolved, file)
}

func (p Pattern) matchesFrom(dir, file string) bool {
	name, isInside := under(dir, file)
	if !isInside || !p.IsGlob() {
		return isInside
	}
	for ; name != "."; name = path.Dir(name) {
		if doublestar.MatchUnvalidated(p.glob, name) {
			return true
		}
	}
	return false
}

// under returns the name of a file that lies below dir. Both paths are clean.
func under(dir, file string) (name string, isInside bool) {
	const separator = string(filepath.Separator)
	name, isInside = strings.CutPrefix(file, strings.TrimSuffix(dir, separator)+separator)
	return filepath.ToSlash(name), isInside
}

// Match reports whether the set picks a file, as Pattern.Match does.
func (s *Set) Match(file string, ignored bool) bool {
	return !s.Excludes(file) && slices.ContainsFunc(s.Includes, func(p Pattern) bool { return p.Match(file, ignored) })
}

// Excludes reports whether a pattern with a ! covers a file.
func (s *Set) Excludes(file string) bool {
	return slices.ContainsFunc(s.excludes, func(p Pattern) bool { return p.Match(file, false) })
}
