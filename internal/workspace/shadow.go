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
}

func openShadow(gitDir, workTree string) shadow {
	env := append(paths.BareGitEnv(gitDir, gitDir), "GIT_WORK_TREE="+workTree, "GIT_LITERAL_PATHSPECS=1")
	return shadow{git: git{workTree, env}, gitDir: gitDir}
}

// newShadow makes a shadow of the repository in gitDir. Objects already there stay.
func (r *Repository) newShadow(ctx context.Context, gitDir string) (shadow, error) {
	settings, err := r.readSettings(ctx)
	if err != nil {
		return shadow{}, err
	}
	return openShadow(gitDir, r.Root), errors.Join(
		os.RemoveAll(filepath.Join(gitDir, "index")),
		r.fork(gitDir, settings),
		// This is where XDG_CONFIG_HOME leads git.
		writeFile(filepath.Join(gitDir, "git", "attributes"), settings.attributes),
	)
}

// withIndex returns a git that has another index of this name.
func (s shadow) withIndex(name string) git {
	return s.with("GIT_INDEX_FILE=" + filepath.Join(s.gitDir, name))
}

// path returns the place on disk of a name that git printed.
func (s shadow) path(name string) string { return filepath.Join(s.dir, filepath.FromSlash(name)) }

// stamp returns the stamp of a file, which is zero if it cannot be looked at.
func (s shadow) stamp(name string) stamp {
	info, err := os.Lstat(s.path(name))
	if err != nil {
		return stamp{}
	}
	return stampOf(info)
}

// index is what a shadow's index lists.
type index struct {
	files, submodules []string
	// unchanged has the object of each file that git has looked at, and takes for unchanged.
	unchanged map[string]string
}

func (s shadow) readIndex(ctx context.Context) (x index, err error) {
	// Each is "TAG MODE OBJECT STAGE\tNAME". A file that has changed comes again, with the tag C.
	lines, err := s.list(ctx, nil, "ls-files", "-z", "-v", "--stage", "--modified")
	x.unchanged = make(map[string]string, len(lines))
	for _, line := range lines {
		about, name, _ := strings.Cut(line, "\t")
		tag, mode, object := about[:1], about[2:8], about[9:len(about)-2]
		if mode == submoduleMode {
			x.submodules = append(x.submodules, name)
			continue
		}
		x.files = append(x.files, name)
		if tag == "H" { // The other tags are for a change, a conflict, or a file that git is told to pass over.
			x.unchanged[name] = object
		} else {
			delete(x.unchanged, name)
		}
	}
	x.files, x.submodules = slices.Compact(x.files), slices.Compact(x.submodules)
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
