package workspace

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"agy-bridge/internal/changes"
	"agy-bridge/internal/paths"
)

// Limits on the ignored files that are listed. A larger folder, such as node_modules, is one entry.
const (
	maxIgnoredInFolder = 500
	maxIgnored         = 10_000
)

// entry is what is known of one path in a working tree. The zero entry is nothing.
type entry struct {
	Stamp stamp
	// Tracked says that git's index has the path, and Nested that it belongs to a repository inside this one.
	Tracked, Ignored, Nested bool
	// Repository is for the folder that has such a repository's .git.
	Repository bool
	// Unlisted is for a folder whose own entries are not known.
	Unlisted bool

	// Object is the id of a file that git takes for unchanged.
	Object string
	// Kept says that the bytes are at Span in the snapshot's pack.
	Kept bool
	Span changes.Span
}

// entries are those of a working tree, by name.
type entries map[string]entry

// scanner lists a working tree. It reads the folders itself, and asks git only what is ignored.
type scanner struct {
	shadow shadow
	// rules is the flag that gives git the ignore rules.
	rules string
	// skipped are the names of folders that are no part of the tree, such as the state folder.
	skipped []string
	// earlier, which may be nil, is an earlier scan of the same tree.
	earlier entries

	slots   chan struct{}
	reading sync.WaitGroup
	mu      sync.Mutex
	found   entries
	// ignoredDirs are the ignored folders that have been met, and not yet read.
	ignoredDirs []string
	// exactNames has the entries of the folders that lookUp has had to read.
	exactNames map[string]map[string]bool
}

// scope is what the files of one folder have in common.
type scope struct {
	// ignored has the names that git ignores in their repository.
	ignored         map[string]bool
	nested, inCache bool
}

func (s *scanner) scan(ctx context.Context) (entries, error) {
	ignored, err := s.ignoredNames(ctx, s.shadow.git, "", s.rules)
	if err != nil {
		return nil, err
	}
	s.found, s.slots = make(entries, len(s.earlier)), make(chan struct{}, 8)
	s.readDir(ctx, ".", scope{ignored: ignored})
	s.reading.Wait()
	if s.found["."].Unlisted { // Every file would look deleted.
		return nil, cmp.Or(ctx.Err(), errors.New("its root cannot be read"))
	}

	// If there are too many, those nearest to the root are the likeliest to hold settings.
	slices.SortFunc(s.ignoredDirs, func(a, b string) int { return cmp.Or(byDepth(a, b), cmp.Compare(a, b)) })
	room := maxIgnored
	for _, dir := range s.ignoredDirs {
		room -= s.readIgnoredDir(dir, min(room, maxIgnoredInFolder))
	}
	return s.found, ctx.Err()
}

func byDepth(a, b string) int { return cmp.Compare(strings.Count(a, "/"), strings.Count(b, "/")) }

// ignoredNames asks what g ignores, and puts prefix before each name.
func (s *scanner) ignoredNames(ctx context.Context, g git, prefix, rules string) (map[string]bool, error) {
	names, err := g.list(ctx, nil, "ls-files", "-z", "--others", "--ignored", "--directory", rules)
	ignored := make(map[string]bool, len(names))
	inside := map[string]int{}
	for _, name := range names {
		name = prefix + strings.TrimSuffix(name, "/")
		ignored[name] = true
		inside[path.Dir(name)]++
	}
	// git also names a folder that no rule ignores, along with its entries, if all of those are ignored.
	// To take its word would be to lose a .env because it lies beside a node_modules.
	for dir, count := range inside {
		isNew := s.earlier != nil && !s.earlier[dir].Stamp.exists()
		isWhole := ignored[dir] && (s.ignoresItself(dir) || isDependencyDir(s.shadow.path(dir)))
		if count <= maxIgnoredInFolder && !isNew && !isWhole {
			delete(ignored, dir)
		}
	}
	return ignored, err
}

// readDir lists a folder that is not ignored, and all below it. Some of that goes on after it returns.
func (s *scanner) readDir(ctx context.Context, dir string, in scope) {
	children, err := statAll(s.shadow.path(dir))
	if err != nil || ctx.Err() != nil {
		s.markUnlisted(dir)
		return
	}
	has := func(name string) bool {
		return slices.ContainsFunc(children, func(child fs.FileInfo) bool { return child.Name() == name })
	}
	in.inCache = in.inCache || isCache(dir, has)
	isRepository := has(".git") && paths.IsRepository(s.shadow.path(dir))
	switch before := s.earlier[dir]; {
	case dir == ".":
	case isRepository || before.Nested && !in.nested:
		// The rules of a repository that is new are the agent's, and could hide any file.
		if s.earlier == nil || before.Nested {
			in.ignored = s.ignoredInRepository(ctx, dir)
		}
		in.nested = true
		s.update(dir, func(e *entry) { e.Nested, e.Repository = true, isRepository })
	// Tools make such folders with a rule that ignores them, which the frozen rules lack.
	case s.earlier != nil && !before.Stamp.exists() && (isCache(dir, has) || has("pyvenv.cfg")) && s.ignoresItself(dir):
		s.update(dir, func(e *entry) { e.Ignored, s.ignoredDirs = true, append(s.ignoredDirs, dir) })
		return
	}

	var folders []string
	s.mu.Lock()
	for _, child := range children {
		name := path.Join(dir, child.Name())
		e := entry{Stamp: stampOf(child), Nested: in.nested, Ignored: in.ignored[name]}
		isSpecial := !e.Stamp.hasBytes() && !child.IsDir() // It is a pipe or the like.
		if isSpecial || s.skips(name) || e.Ignored && in.inCache {
			continue
		}
		s.found[name] = e
		if child.IsDir() && e.Ignored {
			s.ignoredDirs = append(s.ignoredDirs, name)
		} else if child.IsDir() {
			folders = append(folders, name)
		}
	}
	s.mu.Unlock()
	for _, folder := range folders {
		s.inParallel(func() { s.readDir(ctx, folder, in) })
	}
}

// statAll describes each entry of a folder.
func statAll(dir string) ([]fs.FileInfo, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Readdir(-1)
}

func (s *scanner) ignoresItself(dir string) bool {
	return slices.Contains(strings.Fields(string(readRules(s.shadow.path(dir+"/.gitignore")))), "*")
}

func (s *scanner) skips(name string) bool {
	return strings.EqualFold(path.Base(name), ".git") || slices.Contains(s.skipped, name)
}

// inParallel runs read on a goroutine of its own, or at once if there are enough of those.
func (s *scanner) inParallel(read func()) {
	select {
	case s.slots <- struct{}{}:
		s.reading.Go(func() {
			defer func() { <-s.slots }()
			read()
		})
	default:
		read()
	}
}

// update changes an entry, with the mutex held.
func (s *scanner) update(name string, change func(*entry)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.found[name]
	change(&e)
	s.found[name] = e
}

func (s *scanner) markUnlisted(dir string) { s.update(dir, func(e *entry) { e.Unlisted = true }) }

// ignoredInRepository asks a nested repository what it ignores. In a copy it has no .git, and only its rules are left.
func (s *scanner) ignoredInRepository(ctx context.Context, dir string) map[string]bool {
	root := s.shadow.path(dir)
	own := usersGit(root).with("GIT_CEILING_DIRECTORIES=" + filepath.Dir(root))
	ignored, err := s.ignoredNames(ctx, own, dir+"/", "--exclude-standard")
	if err != nil { // If this fails too, nothing there counts as ignored.
		bare := openShadow(s.shadow.gitDir, root).withIndex("no-index")
		ignored, _ = s.ignoredNames(ctx, bare, dir+"/", "--exclude-standard")
	}
	return ignored
}

// readIgnoredDir lists all of an ignored folder if that takes at most limit entries, and
// otherwise none of it. It leaves out caches, and returns how many it listed.
func (s *scanner) readIgnoredDir(top string, limit int) int {
	if isCacheDir(s.shadow.path(top)) {
		delete(s.found, top)
		return 0
	}
	var names []string
	for queue := []string{top}; len(queue) > 0; queue = queue[1:] {
		children, err := readSome(s.shadow.path(queue[0]), limit+1)
		for _, child := range children {
			name := path.Join(queue[0], child.Name())
			if s.skips(name) || child.IsDir() && isCacheDir(s.shadow.path(name)) {
				continue
			}
			names = append(names, name)
			if child.IsDir() {
				queue = append(queue, name)
			}
		}
		if err != nil || len(children) > limit || len(names) > limit {
			s.markUnlisted(top)
			return 0
		}
	}
	for _, name := range names {
		if now := s.shadow.stamp(name); now.hasBytes() || now.Mode.IsDir() {
			s.found[name] = entry{Stamp: now, Ignored: true, Nested: s.found[top].Nested}
		}
	}
	return len(names)
}

// isCache reports whether a folder holds only what a tool can make again. has looks for an entry of it.
func isCache(dir string, has func(name string) bool) bool {
	return filepath.Base(dir) == "__pycache__" || has("CACHEDIR.TAG")
}

func isCacheDir(dir string) bool {
	return isCache(dir, func(name string) bool { return paths.Exists(filepath.Join(dir, name)) })
}

// readSome reads up to n entries of a folder.
func readSome(dir string, n int) ([]fs.DirEntry, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	children, err := file.ReadDir(n)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return children, err
}
