package workspace

import (
	"context"
	"errors"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"agy-bridge/internal/paths"
)

// ListFiles yields the paths of the files and links under dir that git does not ignore,
// in order. dir lies in top, a directory of the workspace. Nested repositories have their
// own rules. A folder that cannot be listed gives an error.
func ListFiles(ctx context.Context, top, dir string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		start := outermostTracked(top, dir, isUnderGit(ctx, top))
		if start == "" || paths.GitRoot(start) == paths.GitRoot(dir) {
			listFiles(ctx, dir, start != "", yield)
			return
		}
		// dir is in a nested repository, all of which the outer one may ignore.
		listFiles(ctx, start, true, func(path string, err error) bool {
			return err == nil && !paths.Inside(dir, path) || yield(path, err)
		})
	}
}

// isUnderGit reports whether a repository's rules count in top. They do not if it ignores
// all of top, or holds the home directory.
func isUnderGit(ctx context.Context, top string) bool {
	if !paths.IsRepository(paths.GitRoot(top)) {
		return false
	}
	// If git refuses the repository, it must get to say so, or its ignored files would be shown.
	_, err := Find(ctx, top)
	_, gitFailed := errors.AsType[*exec.ExitError](err)
	return err == nil || gitFailed || errors.Is(err, exec.ErrNotFound)
}

// outermostTracked returns the first folder on the way from top down to dir that git has a say in, or "".
func outermostTracked(top, dir string, topIsUnderGit bool) string {
	if topIsUnderGit {
		return top
	}
	for _, level := range slices.Backward(paths.Ancestors(dir)) {
		if paths.Inside(top, level) && paths.IsRepository(level) {
			return level
		}
	}
	return ""
}

// Ignores tells which of many files git ignores, from one listing. It is for one goroutine. The zero
// Ignores is ready for use.
type Ignores struct {
	// underGit has isUnderGit for each top, and listed has when each folder's files were put in visible.
	underGit, visible map[string]bool
	listed            map[string]time.Time
}

// Has reports whether git ignores the file at path, which is free of links and lies in top, a directory
// of the workspace. A file counts as ignored if git cannot say.
func (i *Ignores) Has(ctx context.Context, top, path string) bool {
	if i.underGit == nil {
		i.underGit, i.visible, i.listed = map[string]bool{}, map[string]bool{}, map[string]time.Time{}
	}
	if _, known := i.underGit[top]; !known {
		i.underGit[top] = isUnderGit(ctx, top)
	}
	start := outermostTracked(top, filepath.Dir(path), i.underGit[top])
	if start == "" {
		return paths.InGitFolder(path)
	}
	if !i.visible[path] && !predates(path, i.listed[start]) { // A slow pipe can name a file that has just been made.
		i.listed[start] = time.Now()
		listFiles(ctx, start, true, func(path string, _ error) bool {
			i.visible[path] = true
			return true
		})
	}
	return !i.visible[path]
}

func listFiles(ctx context.Context, dir string, isTracked bool, yield func(string, error) bool) (goOn bool) {
	names, err := listNames(ctx, dir, isTracked)
	if err != nil {
		return yield("", err)
	}
	goOn = true
	for _, name := range names {
		path := filepath.Join(dir, name)
		switch info, err := os.Lstat(path); {
		case err != nil: // It is tracked, and has been deleted.
		case !info.IsDir():
			goOn = yield(path, nil)
		case paths.IsRepository(path) || !isTracked: // Otherwise it is a submodule that is not checked out.
			goOn = listFiles(ctx, path, paths.IsRepository(path), yield)
		}
		if !goOn {
			return false
		}
	}
	return true
}

// listNames has git list all of a tracked folder. Of any other it reads one level.
func listNames(ctx context.Context, dir string, isTracked bool) (names []string, err error) {
	if isTracked {
		names, err = usersGit(dir).list(ctx, nil, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
		return slices.Compact(slices.Sorted(slices.Values(names))), err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !paths.InGitFolder(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, errors.Join(err, ctx.Err())
}

// predates reports whether a file was in its place before a moment.
func predates(path string, moment time.Time) bool {
	info, err := os.Lstat(path)
	if err != nil || moment.IsZero() {
		return false
	}
	s := stampOf(info)
	if s.Changed != 0 { // A move keeps the other time.
		s.Modified = s.Changed
	}
	return s.isOlderThan(moment)
}
