package workspace

import (
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"agy-bridge/internal/paths"
)

// ListFiles yields the paths of the files and links under dir that git does not ignore, in order. It looks into
// nested repositories, each under its own rules. It ends after an error.
func ListFiles(ctx context.Context, dir string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		_, err := Find(ctx, dir)
		listFiles(ctx, dir, err == nil, yield)
	}
}

func listFiles(ctx context.Context, dir string, isTracked bool, yield func(string, error) bool) (goOn bool) {
	names, err := listNames(ctx, dir, isTracked)
	if err != nil {
		yield("", err)
		return false
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		switch info, err := os.Lstat(path); {
		case err != nil: // It is tracked, and has been deleted.
		case !info.IsDir():
			if !yield(path, nil) {
				return false
			}
		case isTracked && !isRepository(path): // It is a submodule that is not checked out, or took a file's place.
		case !listFiles(ctx, path, isRepository(path), yield):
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
