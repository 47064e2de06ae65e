package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// Tests need the packages that are installed in the workspace. A copy can borrow them, apart from
// its snapshot: they are copied again for each run that asks, and no change to them is kept.

// isDependencyDir reports whether a folder holds installed packages.
func isDependencyDir(dir string) bool {
	return filepath.Base(dir) == "node_modules" || isVirtualEnv(dir)
}

func isVirtualEnv(dir string) bool { return paths.Exists(filepath.Join(dir, "pyvenv.cfg")) }

// packageCaches are what test runners write among the packages.
var packageCaches = []string{".cache", ".tmp", ".vite", ".vite-temp", ".vitest"}

// CopyDependencies gives a copy the workspace's ignored folders of packages, less the paths that denied
// picks. A virtual environment has the workspace's paths built in, so it comes only with virtualEnvs.
func (w *Workspace) CopyDependencies(ctx context.Context, virtualEnvs bool, denied func(path string) bool) error {
	c := w.copy
	ignored, err := c.original.list(ctx, nil, "ls-files", "-z", "--others", "--ignored",
		"--directory", "--exclude-standard")
	if err != nil {
		return err
	}
	if c.state.Dependencies == nil {
		c.state.Dependencies = map[string]string{}
	}
	for _, name := range ignored {
		name = strings.TrimSuffix(name, "/")
		source, target := c.original.path(name), c.base.shadow.path(name)
		isFolder := c.original.stamp(name).Mode.IsDir() || path.Base(name) == "node_modules"
		if !isFolder || !isDependencyDir(source) || isVirtualEnv(source) && !virtualEnvs {
			continue
		}
		// Its place may be taken, or the agent may have removed the folder above or made it a link.
		if above, _ := paths.ResolveDir(filepath.Dir(target)); above != filepath.Dir(target) || paths.Exists(target) {
			continue
		}
		if err := c.copyFolder(ctx, name, denied); err != nil {
			return err
		}
		c.state.Dependencies[name] = digest(target)
	}
	return c.save()
}

// copyFolder copies all of a folder from the workspace, or none of it.
func (c *Copy) copyFolder(ctx context.Context, top string, denied func(path string) bool) error {
	partial := filepath.Join(c.dir, partialDir)
	defer func() { _ = paths.RemoveAll(partial) }()
	place := func(name string) string { return partial + filepath.FromSlash(strings.TrimPrefix(name, top)) }
	var files []string
	err := filepath.WalkDir(c.original.path(top), func(file string, found fs.DirEntry, err error) error {
		name, _ := paths.Relative(c.base.Root, file)
		switch {
		case err != nil || denied(file): // What the user cannot read, no test can need.
			if found != nil && found.IsDir() {
				return fs.SkipDir
			}
		case found.IsDir():
			return os.Mkdir(place(name), 0o777)
		default:
			files = append(files, name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = forEach(ctx, files, func(name string) error {
		now := c.original.stamp(name)
		content, err := c.original.open(name, now, c.base.Root)
		if err != nil {
			return nil
		}
		return errors.Join(c.writeEntry(place(name), now, content), content.Close())
	})
	if err != nil || !paths.Exists(partial) {
		return err
	}
	return os.Rename(partial, c.base.shadow.path(top))
}

// digest sums up the stamps of all the files in a folder of packages, but those in caches.
func digest(top string) string {
	sum := sha256.New()
	_ = filepath.WalkDir(top, func(file string, found fs.DirEntry, err error) error {
		switch {
		case err != nil || file == top:
		case found.Name() == "__pycache__" || filepath.Dir(file) == top && slices.Contains(packageCaches, found.Name()):
			if found.IsDir() {
				return fs.SkipDir
			}
		case found.IsDir():
		default:
			if info, err := found.Info(); err == nil {
				fmt.Fprintln(sum, file, stampOf(info))
			}
		}
		return nil
	})
	return string(sum.Sum(nil))
}

// isBorrowed reports whether name lies in a folder that CopyDependencies brought. c may be nil.
func (c *Copy) isBorrowed(name string) bool {
	for ; c != nil && name != "."; name = path.Dir(name) {
		if _, found := c.state.Dependencies[name]; found {
			return true
		}
	}
	return false
}

// dependencyWarning names the borrowed folders that have been changed, or is empty.
func (c *Copy) dependencyWarning() string {
	var changed []string
	for name, first := range c.state.Dependencies {
		if digest(c.base.shadow.path(name)) != first {
			changed = append(changed, name)
		}
	}
	if changed == nil {
		return ""
	}
	slices.Sort(changed)
	return "installed packages were changed in the copy, and the check may rest on that; " +
		"the patch, apply and a follow-up lack those changes: " + text.List(changed)
}
