// Package paths answers questions about places on disk: where a path really leads, and
// what lies inside what. It runs no program.
package paths

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ResolveDir returns the absolute path, free of links, of an existing directory.
func ResolveDir(dir string) (string, error) {
	info, err := os.Stat(dir)
	if problem, ok := errors.AsType[*fs.PathError](err); ok {
		return "", problem.Err // The caller quotes the path.
	}
	if !info.IsDir() {
		return "", errors.New("not a directory")
	}
	if !filepath.IsAbs(dir) { // Abs would also drop "link/..", which the system follows.
		if dir, err = filepath.Abs(dir); err != nil {
			return "", err
		}
	}
	return followLinks(dir)
}

// Resolve follows the links in as much of an absolute path as exists.
func Resolve(path string) string {
	if resolved, err := followLinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Resolve(parent), filepath.Base(path))
	}
	return path
}

// Ancestors lists path and each directory above it, nearest first.
func Ancestors(path string) []string {
	all := []string{path}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		all = append(all, filepath.Dir(path))
	}
	return all
}

// Holds reports whether path, which is free of links, is dir or lies under it. It
// compares files rather than names, which some systems match in any case.
func Holds(dir, path string) bool {
	target, err := os.Stat(dir)
	return err == nil && slices.ContainsFunc(Ancestors(path), func(level string) bool {
		info, err := os.Stat(level)
		return err == nil && os.SameFile(target, info)
	})
}

// HoldsHome reports whether dir takes in the home directory, or a whole disk.
func HoldsHome(dir string) bool {
	home, err := os.UserHomeDir()
	return dir == filepath.Dir(dir) || err == nil && Holds(dir, Resolve(home))
}

// CanReplace reports whether whoever writes in dir could change what path names,
// through the file itself or a link to it. The path need not exist yet.
func CanReplace(dir, path string) bool {
	return Holds(dir, Resolve(path)) || Holds(dir, Resolve(filepath.Dir(path)))
}

// InGitFolder reports whether dir is a .git folder or lies in one.
func InGitFolder(dir string) bool {
	return slices.ContainsFunc(Ancestors(dir), func(level string) bool {
		return strings.EqualFold(filepath.Base(level), ".git")
	})
}

// UpToGitRoot lists dir and its parents up to the root of its repository, without
// running git. An empty .git folder is no repository, but an agent may take it for
// one, so the list goes on past it and ends there only if nothing better follows.
func UpToGitRoot(dir string) []string {
	levels, end := Ancestors(dir), 0
	for i, level := range levels {
		if IsRepository(level) {
			return levels[:i+1]
		}
		if _, err := os.Stat(filepath.Join(level, ".git")); err == nil {
			end = i
		}
	}
	return levels[:end+1]
}

// IsRepository tells a folder with a real .git from one with an empty folder of that
// name, which Codex's sandbox leaves.
func IsRepository(dir string) bool {
	info, err := os.Stat(filepath.Join(dir, ".git"))
	return err == nil && (!info.IsDir() || Exists(filepath.Join(dir, ".git", "HEAD")))
}

// GitRoot returns the last of UpToGitRoot, which is dir itself outside a repository.
func GitRoot(dir string) string {
	levels := UpToGitRoot(dir)
	return levels[len(levels)-1]
}

// Exists reports whether path names anything, even a broken link.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Relative returns path as git names it from root, and whether it lies there.
func Relative(root, path string) (string, bool) {
	name, err := filepath.Rel(root, path)
	return filepath.ToSlash(name), err == nil && filepath.IsLocal(name)
}

// RemoveAll is os.RemoveAll, but also removes read-only folders, such as those of Go's module cache.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// locating are the variables that tie git to one repository. git sets them for its
// hooks, so a bridge that a hook starts inherits them.
var locating = strings.Fields(`GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY
	GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_PREFIX`)

// WithoutGitLocation returns env without those variables, so that git goes by its directory.
func WithoutGitLocation(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(locating, name)
	})
}

// BareGitEnv returns an environment in which git has the folder gitDir, and no settings but those under home.
func BareGitEnv(gitDir, home string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GIT_") })
	return append(env, "GIT_DIR="+gitDir, "GIT_CONFIG_NOSYSTEM=1", "HOME="+home, "XDG_CONFIG_HOME="+home)
}

// Inside reports whether path is root or lies under it, going by their names alone.
func Inside(root, path string) bool {
	_, inside := Relative(root, path)
	return inside
}

// Overlap reports whether one of a is inside one of b, or the other way round.
func Overlap(a, b []string) bool {
	for _, one := range a {
		for _, other := range b {
			if Inside(one, other) || Inside(other, one) {
				return true
			}
		}
	}
	return false
}
