package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"agy-bridge/internal/text"
)

// setAside moves the ignored files that the agent made out of the copy, which is about to go.
// The warning, which may be empty, says where they are.
func (c *Copy) setAside(now entries) (warning string, err error) {
	var moved []string
	for name, e := range now {
		if e.Ignored && !now[path.Dir(name)].Ignored {
			err = errors.Join(err, c.moveAside(name, &moved))
		}
		if e.Repository { // Its files are among the changes, but its history is not.
			err = errors.Join(err, c.moveAside(name+"/.git", &moved))
		}
	}
	if moved != nil {
		slices.Sort(moved)
		warning = "the agent made files that git ignores, which are kept until this run's record expires: " +
			text.List(moved)
	}
	return warning, err
}

// moveAside moves what is new at name or below it, and adds the new places to moved. It leaves
// what a tool can make again.
func (c *Copy) moveAside(name string, moved *[]string) error {
	source, target := c.base.shadow.path(name), filepath.Join(c.dir, asideDir, filepath.FromSlash(name))
	if c.base.shadow.stamp(name).Mode.IsDir() && path.Base(name) != ".git" {
		if isCacheDir(source) || isDependencyDir(source) {
			return nil
		}
		children, err := os.ReadDir(source)
		for _, child := range children {
			err = errors.Join(err, c.moveAside(path.Join(name, child.Name()), moved))
		}
		return err
	}
	if _, wasCopied := c.base.Entries[name]; wasCopied {
		return nil
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o700), os.Rename(source, target)); err != nil {
		return err
	}
	*moved = append(*moved, target)
	return nil
}

// moveInto moves all that the folder from holds to the same places in the folder to, and removes from.
func moveInto(from, to string) error {
	children, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, child := range children {
		source, target := filepath.Join(from, child.Name()), filepath.Join(to, child.Name())
		if info, missing := os.Lstat(target); missing == nil && info.IsDir() && child.IsDir() {
			err = moveInto(source, target)
		} else {
			err = os.Rename(source, target)
		}
		if err != nil {
			return err
		}
	}
	return os.Remove(from)
}
