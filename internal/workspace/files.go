package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"agy-bridge/internal/paths"
)

// makeFiles writes the copy's files in root, which will be renamed to c.Root, and notes their stamps.
func (c *Copy) makeFiles(ctx context.Context, root string) error {
	wanted := maps.Clone(c.base.Entries)
	maps.Copy(wanted, c.state.Left)
	if err := os.MkdirAll(root, 0o700); err != nil {
		return err
	}
	var files []string
	made := map[string]bool{".": true}
	for _, name := range wanted.names() {
		switch e := wanted[name]; {
		case !made[path.Dir(name)]: // Its folder is denied.
		case e.Stamp.Mode.IsDir():
			if err := os.Mkdir(filepath.Join(root, name), 0o700); err != nil {
				return err
			}
			made[name] = true
			_ = os.Chmod(filepath.Join(root, name), e.Stamp.Mode|0o700) // The stamp will have what came of it.
		case e.Stamp.hasBytes():
			files = append(files, name)
		}
	}

	// Most files are still as they were in the workspace, and to copy them is quicker than to ask git.
	var mu sync.Mutex
	var stale []string
	err := forEach(ctx, files, func(name string) error {
		isRight, err := c.makeFile(root, name, wanted[name])
		if !isRight {
			mu.Lock()
			defer mu.Unlock()
			stale = append(stale, name)
		}
		return err
	})
	if err != nil {
		return err
	}
	// git is asked from the workspace, since the copy is not in its place yet.
	if err := c.base.fetch(ctx, c.original, stale); err != nil {
		return err
	}
	for _, name := range stale {
		e := c.base.Entries[name]
		if !e.Kept { // It stays as the workspace has it now, which is not what git has.
			e.Object = ""
			c.base.Entries[name] = e
			continue
		}
		_ = os.Remove(filepath.Join(root, name)) // It may not have been made.
		if _, err := c.makeFile(root, name, e); err != nil {
			return err
		}
	}
	c.restamp(root)
	c.base.Made = time.Now()
	return nil
}

// forEach calls do for each name, several at a time.
func forEach(ctx context.Context, names []string, do func(string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for batch := range slices.Chunk(names, 128) {
		group.Go(func() error {
			for _, name := range batch {
				if err := errors.Join(ctx.Err(), do(name)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// makeFile writes one file or link, from the pack or else from the workspace. It reports whether
// that is surely what the snapshot saw. Only a failure to write is an error.
func (c *Copy) makeFile(root, name string, e entry) (isRight bool, _ error) {
	target := filepath.Join(root, name)
	if e.Kept {
		return true, c.writeEntry(target, e.Stamp, c.base.pack.Read(e.Span))
	}
	now, source := c.original.stamp(name), c.original.path(name)
	// A folder above may have become a link, through which any file could be read.
	if !now.hasBytes() || now != c.state.Sources[name] && paths.Resolve(filepath.Dir(source)) != filepath.Dir(source) {
		return false, nil
	}
	content, err := c.original.open(name, now, c.base.Root)
	if err != nil {
		return false, nil
	}
	defer content.Close()
	err = c.writeEntry(target, now, content)
	return c.original.stamp(name) == c.state.Sources[name], err
}

// writeEntry makes a file or a link like the one that had the stamp. A file keeps its time, for tools such as make.
func (c *Copy) writeEntry(target string, like stamp, content io.Reader) error {
	if like.Mode.Type() == fs.ModeSymlink {
		link, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		return os.Symlink(relocate(string(link), c.base.Root, c.Root), target) // It would lead back to the workspace.
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Chmod(like.Mode.Perm()), file.Close()); err != nil {
		return err
	}
	return os.Chtimes(target, time.Time{}, time.Unix(0, like.Modified))
}

// restamp gives the snapshot the stamps of the files in root. One that could not be made is dropped, or
// it would read as deleted. One that a run has changed keeps its old stamp, so that it is compared again.
func (c *Copy) restamp(root string) {
	made := openShadow(c.original.gitDir, root)
	for name, e := range c.base.Entries {
		if _, changed := c.state.Left[name]; changed {
			continue
		}
		if e.Stamp = made.stamp(name); e.Stamp.exists() {
			c.base.Entries[name] = e
		} else {
			delete(c.base.Entries, name)
		}
	}
}
