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
}

// scope is what the files of one folder have in common.
type scope struct {
	// ignored has the names that git ignores in their repository.
	ignored         map[string]bool
	nested, inCache bool
}

func (s *scanner) scan(ctx context.Context) (entries, error) {
	ignored, err := ignoredNames(ctx, s.shadow.git, "", s.rules)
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
func ignoredNames(ctx context.Context, g git, prefix, rules string) (map[string]bool, error) {
	names, err := g.list(ctx, nil, "ls-files", "-z", "--others", "--ignored", "--directory", rules)
	ignored := make(map[string]bool, len(names))
	for _, name := range names {
		ignored[prefix+strings.TrimSuffix(name, "/")] = true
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
	isCache := path.Base(dir) == "__pycache__" || has("CACHEDIR.TAG")
	in.inCache = in.inCache || isCache
	switch before := s.earlier[dir]; {
	case dir == ".":
	case before.Nested && !in.nested || has(".git") && isRepository(s.shadow.path(dir)):
		in.nested, in.ignored = true, s.ignoredInRepository(ctx, dir)
		s.update(dir, func(e *entry) { e.Nested = true })
	// Tools make such folders with a rule that ignores them, which the frozen rules lack.
	case s.earlier != nil && !before.Stamp.exists() && has(".gitignore") && (isCache || has("pyvenv.cfg")):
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

// isRepository tells a real .git from an empty folder of that name, which Codex's sandbox leaves.
func isRepository(dir string) bool {
	info, err := os.Stat(filepath.Join(dir, ".git"))
	return err == nil && (!info.IsDir() || paths.Exists(filepath.Join(dir, ".git", "HEAD")))
}

// ignoredInRepository asks a nested repository what it ignores. In a copy it has no .git, and only its rules are left.
func (s *scanner) ignoredInRepository(ctx context.Context, dir string) map[string]bool {
	root := s.shadow.path(dir)
	own := usersGit(root).with("GIT_CEILING_DIRECTORIES=" + filepath.Dir(root))
	ignored, err := ignoredNames(ctx, own, dir+"/", "--exclude-standard")
	if err != nil { // If this fails too, nothing there counts as ignored.
		bare := openShadow(s.shadow.gitDir, root).with("GIT_INDEX_FILE=" + filepath.Join(s.shadow.gitDir, "no-index"))
		ignored, _ = ignoredNames(ctx, bare, dir+"/", "--exclude-standard")
	}
	return ignored
}

// readIgnoredDir lists all of an ignored folder if that takes at most limit entries, and
// otherwise none of it. It leaves out caches, and returns how many it listed.
func (s *scanner) readIgnoredDir(top string, limit int) int {
	if isCache(s.shadow.path(top)) {
		delete(s.found, top)
		return 0
	}
	var names []string
	for queue := []string{top}; len(queue) > 0; queue = queue[1:] {
		children, err := readSome(s.shadow.path(queue[0]), limit+1)
		for _, child := range children {
			name := path.Join(queue[0], child.Name())
			if s.skips(name) || child.IsDir() && isCache(s.shadow.path(name)) {
				continue
			}
			if names = append(names, name); child.IsDir() {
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

// isCache reports whether a folder holds only what a tool can make again.
func isCache(dir string) bool {
	return filepath.Base(dir) == "__pycache__" || paths.Exists(filepath.Join(dir, "CACHEDIR.TAG"))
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

// lookUp adds name to a scan that did not list it, with the folders above, if it is there to
// be found. It follows no link.
func (s *scanner) lookUp(name string) {
	if _, listed := s.found[name]; listed || name == "." || s.skips(name) {
		return
	}
	dir := path.Dir(name)
	s.lookUp(dir)
	if dir != "." && !s.found[dir].Stamp.Mode.IsDir() {
		return
	}
	e := entry{Ignored: true, Nested: s.found[dir].Nested}
	switch info, err := os.Lstat(s.shadow.path(name)); {
	case errors.Is(err, fs.ErrNotExist):
		return
	case err != nil: // It may well be there still.
		e.Stamp.Mode = fs.ModeIrregular
	// Where names ignore case, this is another file, or the scan would have it.
	case !s.found[dir].Unlisted && !hasExactly(s.shadow.path(dir), path.Base(name)):
		return
	default:
		e.Stamp, e.Unlisted = stampOf(info), info.IsDir()
	}
	s.found[name] = e
}

func hasExactly(dir, name string) bool {
	children, _ := os.ReadDir(dir) // A folder that cannot be read has none to show.
	return slices.ContainsFunc(children, func(child fs.DirEntry) bool { return child.Name() == name })
}
