package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// Repository is a git working tree.
type Repository struct {
	// Root is the top of the working tree, free of links.
	Root string
	// Objects is the folder of git's objects, which a copy's history also reads.
	Objects string

	gitDir, commonDir string
	hash              string // The object format: sha1 or sha256.
}

// Find returns the repository that dir is part of, or says why there is none.
func Find(ctx context.Context, dir string) (*Repository, error) {
	if !slices.ContainsFunc(paths.Ancestors(dir),
		func(level string) bool { return paths.Exists(filepath.Join(level, ".git")) }) {
		return nil, errors.New("it is in no git repository")
	}
	out, err := usersGit(dir).output(ctx, "rev-parse", "--show-toplevel", "--absolute-git-dir",
		"--git-common-dir", "--show-object-format")
	if err != nil {
		return nil, err
	}
	lines := strings.Split(out, "\n")
	if len(lines) != 4 {
		return nil, errors.New("the repository's path has a line break")
	}
	r := &Repository{Root: paths.Resolve(filepath.Clean(lines[0])), gitDir: lines[1],
		commonDir: absolute(dir, lines[2]), hash: lines[3]}
	r.Objects = filepath.Join(r.commonDir, "objects")
	switch {
	case !paths.Holds(r.Root, dir):
		return nil, fmt.Errorf("its git repository keeps its files elsewhere, in %q", r.Root)
	case paths.HoldsHome(r.Root):
		return nil, fmt.Errorf("its git repository, %q, holds the home directory", r.Root)
	case dir != r.Root && usersGit(dir).stream(ctx, nil, nil, "check-ignore", "-q", ".") == nil:
		return nil, fmt.Errorf("the git repository %q ignores it", r.Root)
	}
	return r, nil
}

// SharedGitDir returns the git folder if it lies outside the working tree, as for a linked
// worktree or a submodule, and otherwise "".
func (r *Repository) SharedGitDir() string {
	if dir := paths.Resolve(r.commonDir); !paths.Holds(r.Root, dir) {
		return dir
	}
	return ""
}

// IsShallow reports whether the repository is a clone that lacks some history.
func (r *Repository) IsShallow() bool { return paths.Exists(filepath.Join(r.commonDir, "shallow")) }

// PromisorRemote returns the remote that a partial clone fetches its missing files from, or "" for a whole clone.
func (r *Repository) PromisorRemote(ctx context.Context) string {
	// git fails if no key matches.
	settings, _ := usersGit(r.Root).list(ctx, nil, "config", "-z", "--get-regexp", `^remote\..*\.promisor$`)
	for _, setting := range settings {
		if key, value, _ := strings.Cut(setting, "\n"); value == "true" {
			return strings.TrimSuffix(strings.TrimPrefix(key, "remote."), ".promisor")
		}
	}
	return ""
}

// GitDirs lists the folders in which git keeps the repository's own files.
func (r *Repository) GitDirs() []string { return []string{r.gitDir, r.commonDir} }

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// fileSettings decide how git reads working files. None of them names a program.
var fileSettings = []string{"autocrlf", "eol", "filemode", "ignorecase", "precomposeunicode", "symlinks"}

// settings is the part of the user's git configuration that a git folder of ours needs.
type settings struct {
	config               string
	excludes, attributes []byte // The user's global files.
}

func (r *Repository) readSettings(ctx context.Context) (settings, error) {
	entries, err := usersGit(r.Root).list(ctx, nil, "config", "--list", "-z")
	home, _ := os.UserHomeDir()
	global := filepath.Join(home, ".config", "git")
	if xdg := os.Getenv("XDG_CONFIG_HOME"); xdg != "" {
		global = filepath.Join(xdg, "git")
	}
	files := map[string]string{"excludesfile": filepath.Join(global, "ignore"),
		"attributesfile": filepath.Join(global, "attributes")}
	config := []string{
		"[extensions]", "objectformat = " + r.hash,
		"[core]", "repositoryformatversion = 1", "bare = false", "splitindex = false", "untrackedcache = false",
		"safecrlf = false", "quotepath = false", "longpaths = true",
	}
	for _, entry := range entries {
		key, value, hasValue := strings.Cut(entry, "\n")
		switch name, isCore := strings.CutPrefix(key, "core."); {
		case isCore && slices.Contains(fileSettings, name) && hasValue:
			config = append(config, fmt.Sprintf("%s = %q", name, value))
		case isCore && slices.Contains(fileSettings, name):
			config = append(config, name)
		case isCore && files[name] != "" && strings.HasPrefix(value, "~/"):
			files[name] = filepath.Join(home, value[2:])
		case isCore && files[name] != "":
			files[name] = absolute(r.Root, value)
		}
	}
	return settings{strings.Join(config, "\n") + "\n", readRules(files["excludesfile"]),
		readRules(files["attributesfile"])}, err
}

// readRules reads a file of patterns as git does: as bytes, and as empty if it cannot be read.
func readRules(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	content, _ := os.ReadFile(path)
	return append(text.TrimBOM(content), '\n')
}

// fork makes dir a git folder that borrows the repository's objects, and has its own
// copy of the index and of the settings that bear on files.
func (r *Repository) fork(dir string, s settings) error {
	files := map[string][]byte{
		"HEAD":                    []byte("ref: refs/heads/main\n"),
		"config":                  []byte(s.config),
		"objects/info/alternates": []byte(filepath.ToSlash(r.Objects) + "\n"),
		"info/exclude":            slices.Concat(s.excludes, readRules(filepath.Join(r.commonDir, "info", "exclude"))),
		"info/attributes":         readRules(filepath.Join(r.commonDir, "info", "attributes")),
	}
	err := os.MkdirAll(filepath.Join(dir, "refs"), 0o700)
	for name, content := range files {
		err = errors.Join(err, writeFile(filepath.Join(dir, name), content))
	}
	entries, unreadable := os.ReadDir(r.gitDir)
	for _, entry := range entries {
		if name := entry.Name(); name == "index" || strings.HasPrefix(name, "sharedindex.") {
			err = errors.Join(err, copyIndex(filepath.Join(r.gitDir, name), filepath.Join(dir, name)))
		}
	}
	return errors.Join(err, unreadable)
}

// copyIndex keeps the time, by which git knows the files that it must read again.
func copyIndex(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	return errors.Join(paths.CopyFile(from, to), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func writeFile(path string, content []byte) error {
	return paths.WriteFile(path, bytes.NewReader(content))
}
