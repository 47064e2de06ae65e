package confine

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/paths"
)

// bwrap returns bubblewrap's arguments, and the command's environment. Unless confined, it only mounts the copy.
func bwrap(p Policy, confined bool) (args, env []string, err error) {
	args, env = []string{"--die-with-parent", "--dev-bind", "/", "/"}, p.Env
	var rules []rule
	if confined {
		// As root, a command would keep the capability to take our mounts off again.
		args = []string{"--die-with-parent", "--unshare-all", "--new-session", "--cap-drop", "ALL",
			"--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"}
		env, rules = p.environment("/tmp"), p.rules()
		if rules, err = withGitIdentity(rules, p.Scratch); err != nil {
			return nil, nil, err
		}
	} else if p.Copy.At != "" {
		rules = []rule{{writable, p.Copy.At, p.Copy.At}}
	}
	dir := p.Dir
	if p.Copy.At != "" {
		dir, _ = p.Copy.original(dir)
		if rules, err = withCopy(rules, p); err != nil {
			return nil, nil, err
		}
	}

	for _, r := range sorted(rules) {
		switch info, _ := os.Stat(r.source); {
		case r.access == writable:
			args = append(args, "--bind", r.source, r.path)
		case r.access == readable:
			args = append(args, "--ro-bind", r.source, r.path)
		case info != nil && info.IsDir():
			args = append(args, "--tmpfs", r.path)
		default: // This reads as an error, since devices do not work on such a mount.
			args = append(args, "--ro-bind", os.DevNull, r.path)
		}
	}
	return append(args, "--chdir", dir, "--"), env, nil
}

func withGitIdentity(rules []rule, scratch string) ([]rule, error) {
	home, _ := os.UserHomeDir()
	place := filepath.Join(paths.Resolve(home), ".gitconfig")
	if !filepath.IsAbs(home) || accessAt(rules, place) != hidden {
		return rules, nil
	}
	file := filepath.Join(scratch, "gitconfig")
	return append(rules, rule{readable, place, file}), os.WriteFile(file, []byte(gitIdentity), 0o600)
}

// original returns the path in the original that a path in the copy stands for.
func (c Copy) original(path string) (_ string, isInCopy bool) {
	name, isInCopy := paths.Relative(c.At, path)
	return filepath.Join(c.Of, name), isInCopy
}

// withCopy shows the copy in the place of its original too, so that no absolute path, such
// as that of an editable install, can lead back to the code as it was.
func withCopy(rules []rule, p Policy) ([]rule, error) {
	c := p.Copy
	// The objects that the copy's history reads may be under the mount, so they get another place.
	objects, pointer := filepath.Join(p.Scratch, "objects"), filepath.Join(p.Scratch, "alternates")
	err := errors.Join(os.MkdirAll(objects, 0o700), os.WriteFile(pointer, []byte(objects+"\n"), 0o600))
	if file := filepath.Join(c.At, ".git", "objects", "info", "alternates"); paths.Exists(file) &&
		paths.Resolve(file) == file {
		rules = append(rules, rule{readable, file, pointer})
	}

	var mirrored []rule
	for _, r := range rules {
		if place, isInCopy := c.original(r.path); isInCopy {
			mirrored = append(mirrored, rule{r.access, place, r.source})
		}
	}
	rules = slices.DeleteFunc(rules, func(r rule) bool {
		return r.access == hidden && strings.HasPrefix(r.path, c.Of+"/") && !paths.Inside(c.At, r.path)
	})
	return slices.Concat(rules, mirrored, []rule{{readable, objects, c.Objects}}), err
}
