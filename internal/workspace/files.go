package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"agy-bridge/internal/paths"

	"golang.org/x/sync/errgroup"
)

// copyFiles copies names from one root to another, whose final place will be final.
func copyFiles(ctx context.Context, from, to, final string, names []string) error {
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	// The index can list a file under what is now a link. To follow it would read,
	// and then write, outside the two trees.
	made := map[string]bool{".": true}
	var makeDir func(name string) bool
	makeDir = func(name string) bool {
		if _, tried := made[name]; !tried {
			info, err := os.Lstat(filepath.Join(from, name))
			made[name] = makeDir(path.Dir(name)) && err == nil && info.IsDir()
			if made[name] {
				_ = os.Mkdir(filepath.Join(to, name), 0o777) // If this fails, so does the first file in it.
			}
		}
		return made[name]
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !makeDir(path.Dir(name)) })

	copying, ctx := errgroup.WithContext(ctx)
	copying.SetLimit(8)
	for batch := range slices.Chunk(names, 128) {
		copying.Go(func() error {
			for _, name := range batch {
				if err := errors.Join(ctx.Err(), copyEntry(from, to, final, name)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return copying.Wait()
}

func copyEntry(from, to, final, name string) error {
	source, target := filepath.Join(from, name), filepath.Join(to, name)
	info, err := os.Lstat(source)
	switch {
	case err != nil:
	case info.Mode().IsRegular():
		err = copyFile(source, target, info.Mode().Perm())
	case info.Mode().Type() == fs.ModeSymlink:
		var link string
		if link, err = os.Readlink(source); err != nil {
			break
		}
		// It would lead back to the workspace.
		if inside, ok := paths.Relative(from, link); ok && filepath.IsAbs(link) {
			link = filepath.Join(final, inside)
		}
		err = os.Symlink(link, target)
	}
	if errors.Is(err, fs.ErrNotExist) && !paths.Exists(source) { // The user has deleted it.
		return nil
	}
	return err
}

func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
