package workspace

import (
	"context"
	"errors"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"agy-bridge/internal/paths"
)

// ListFiles yields the paths of the files and links under dir that git does not ignore, in order. dir lies in
// top, a directory of the workspace. Nested repositories have their own rules. It ends after an error.
func ListFiles(ctx context.Context, top, dir string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		listFiles(ctx, dir, isUnderGit(ctx, top, paths.GitRoot(dir)), yield)
	}
}

// isUnderGit reports whether the rules of a repository at root count in top, a directory of the workspace.
// They do not if it ignores all of top, or holds the home directory.
func isUnderGit(ctx context.Context, top, root string) bool {
	if !isRepository(root) {
		return false
	}
	if paths.Inside(top, root) {
		return true
	}
	// If git refuses the repository, it must get to say so, or its ignored files would be shown.
	_, err := Find(ctx, top)
	_, gitFailed := errors.AsType[*exec.ExitError](err)
	return err == nil || gitFailed || errors.Is(err, exec.ErrNotFound)
}

func listFiles(ctx context.Context, dir string, isTracked bool, yield func(string, error) bool) (goOn bool) {
	names, err := listNames(ctx, dir, isTracked)
	if err != nil {
		yield("", err)
		return false
	}
	goOn = true
	for _, name := range names {
		path := filepath.Join(dir, name)
		switch info, err := os.Lstat(path); {
		case err != nil: // It is tracked, and has been deleted.
		case !info.IsDir():
			goOn = yield(path, nil)
		case isRepository(path) || !isTracked: // Otherwise it is a submodule that is not checked out.
			goOn = listFiles(ctx, path, isRepository(path), yield)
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
