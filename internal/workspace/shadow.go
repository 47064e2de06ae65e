package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/paths"
)

// shadow is a private git folder that looks at a working tree. It has its own index
// and objects, and no configuration but ours. So it writes nothing of the user's, and
// runs none of the filters, monitors and diff programs that `git status` would.
type shadow struct {
	git
	gitDir string
	// settings are those that it was made with. One that was only opened has none.
	settings settings
}

func openShadow(gitDir, workTree string) shadow {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GIT_") })
	env = append(env, "GIT_DIR="+gitDir, "GIT_WORK_TREE="+workTree, "GIT_LITERAL_PATHSPECS=1",
		"GIT_CONFIG_NOSYSTEM=1", "HOME="+gitDir, "XDG_CONFIG_HOME="+gitDir)
	return shadow{git: git{workTree, env}, gitDir: gitDir}
}

// newShadow makes a shadow of the repository in gitDir. Objects already there stay.
func (r *Repository) newShadow(ctx context.Context, gitDir string) (s shadow, err error) {
	s = openShadow(gitDir, r.Root)
	if s.settings, err = r.readSettings(ctx); err != nil {
		return s, err
	}
	return s, errors.Join(
		os.RemoveAll(filepath.Join(gitDir, "index")),
		r.fork(gitDir, s.settings),
		// This is where XDG_CONFIG_HOME leads git.
		writeFile(filepath.Join(gitDir, "git", "attributes"), s.settings.attributes),
	)
}

// path returns the place on disk of a name that git printed.
func (s shadow) path(name string) string { return filepath.Join(s.dir, filepath.FromSlash(name)) }

// index is what a shadow's index lists.
type index struct {
	files, submodules []string
	// hidden files are marked assume-unchanged or skip-worktree, so git does not look at them.
	// Those that a sparse checkout lacks are absent instead.
	hidden, absent []string
}

func (s shadow) readIndex(ctx context.Context) (x index, err error) {
	entries, err := s.list(ctx, nil, "ls-files", "-z", "-v", "--stage")
	for _, entry := range entries { // Each is "TAG MODE OBJECT STAGE\tNAME".
		_, name, _ := strings.Cut(entry, "\t")
		if strings.HasPrefix(entry[2:], "160000") {
			x.submodules = append(x.submodules, name)
			continue
		}
		x.files = append(x.files, name)
		switch isHidden := strings.ContainsAny(entry[:1], "hsS"); {
		case isHidden && paths.Exists(s.path(name)):
			x.hidden = append(x.hidden, name)
		case isHidden:
			x.absent = append(x.absent, name)
		}
	}
	x.files = slices.Compact(x.files) // A conflict lists a file up to three times.
	return x, err
}

// untracked lists the files that are neither in the index nor ignored under these
// flags, and apart from them the repositories that lie in the tree.
func (s shadow) untracked(ctx context.Context, ignoring ...string) (files, repositories []string, err error) {
	names, err := s.list(ctx, nil, append([]string{"ls-files", "-z", "--others"}, ignoring...)...)
	for _, name := range names {
		if dir, isDir := strings.CutSuffix(name, "/"); isDir {
			repositories = append(repositories, dir)
		} else {
			files = append(files, name)
		}
	}
	return files, repositories, err
}

// nestedFiles lists the files of submodules and nested repositories, by their own ignore rules.
func (s shadow) nestedFiles(ctx context.Context, dirs []string) (all []string, _ error) {
	for _, dir := range dirs {
		if info, err := os.Lstat(s.path(dir)); err != nil || !info.IsDir() {
			continue
		}
		inner := openShadow(s.gitDir, s.path(dir))
		inner.git = inner.with("GIT_INDEX_FILE=" + filepath.Join(s.gitDir, "no-index"))
		files, repositories, err := inner.untracked(ctx, "--exclude-standard")
		deeper, deeperErr := inner.nestedFiles(ctx, repositories)
		if err := errors.Join(err, deeperErr); err != nil {
			return nil, err
		}
		var tracked []string
		if paths.Exists(filepath.Join(inner.dir, ".git")) { // A tracked file counts even if the rules match it.
			tracked, _ = usersGit(inner.dir).with("GIT_CEILING_DIRECTORIES="+filepath.Dir(inner.dir)).list(ctx,
				nil, "ls-files", "-z")
			tracked = slices.DeleteFunc(tracked, func(name string) bool { return inner.stamp(name).Mode.IsDir() })
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(files, deeper, tracked)))) {
			all = append(all, dir+"/"+name)
		}
	}
	return all, nil
}
