package workspace

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/paths"
)

// Staged is the revision that means the index, against HEAD.
const Staged = "staged"

// The ways in which a revision can name no change.
var (
	ErrUnknownRevision = errors.New("git knows no such revision")
	ErrNoMergeBase     = errors.New("the revisions have no merge base")
)

// sides are the commits or trees at the two ends of a change. The old one is empty before a
// first commit, and the new one is empty for work that is not committed.
type sides struct{ old, new string }

// diffTree returns the git command that compares the sides. .gitmodules could otherwise hide a submodule's change.
func (s sides) diffTree(flags ...string) []string {
	return slices.Concat([]string{"diff-tree", "-r", "--ignore-submodules=none"}, flags, []string{s.old, s.new})
}

// sides resolves a revision. It also names the branches in it that are behind their upstreams, if that matters.
func (r *Repository) sides(ctx context.Context, revision string) (s sides, behind []string, err error) {
	if revision == "HEAD" || revision == Staged {
		if s.old, err = r.commit(ctx, "HEAD"); errors.Is(err, ErrUnknownRevision) {
			err = nil
		}
		return s, nil, err
	}
	left, right, isRange := strings.Cut(revision, "..")
	right, hasThreeDots := strings.CutPrefix(right, ".")
	resolve := func(left, right string) (s sides, err error) {
		if s.old, err = r.commit(ctx, left); err != nil {
			return s, err
		}
		if s.new, err = r.commit(ctx, right); err != nil {
			return s, err
		}
		if hasThreeDots || !isRange {
			if s.old, err = usersGit(r.Root).output(ctx, "merge-base", s.old, s.new); err != nil {
				return s, ErrNoMergeBase
			}
		}
		if !isRange {
			s.new = ""
		}
		return s, nil
	}
	if s, err = resolve(left, right); err != nil {
		return s, nil, err
	}
	differs := func(other sides, err error) bool { return err == nil && other != s }
	if r.isBehind(ctx, left) && differs(resolve(left+"@{upstream}", right)) {
		behind = append(behind, left)
	}
	if r.isBehind(ctx, right) && differs(resolve(left, right+"@{upstream}")) {
		behind = append(behind, right)
	}
	return s, behind, nil
}

// isBehind reports whether name is a branch whose upstream has commits that it lacks.
func (r *Repository) isBehind(ctx context.Context, name string) bool {
	if name == "" || name == "HEAD" { // Whoever names no branch means what is checked out.
		return false
	}
	lacking, err := usersGit(r.Root).output(ctx, "rev-list", "-1", "--end-of-options",
		name+".."+name+"@{upstream}", "--")
	return err == nil && lacking != ""
}

// commit returns the id of the commit that name leads to.
func (r *Repository) commit(ctx context.Context, name string) (string, error) {
	user := usersGit(r.Root)
	// The suffix goes on in a second step, since ":/text" would take it as part of the text.
	id, err := user.output(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", cmp.Or(name, "HEAD"))
	if err == nil {
		id, err = user.output(ctx, "rev-parse", "--verify", "--quiet", id+"^{commit}")
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 || strings.HasPrefix(id, "^") {
		return "", ErrUnknownRevision
	}
	return id, err
}

// stagedTree returns the tree that a commit would have now.
func (r *Repository) stagedTree(ctx context.Context, s shadow) (string, error) {
	// Under `git commit -a`, a hook learns from this variable which index is to be committed.
	if named := os.Getenv("GIT_INDEX_FILE"); named != "" {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		root := paths.GitRoot(paths.Resolve(here))
		index := absolute(root, named)
		if root == r.Root || paths.Holds(r.gitDir, paths.Resolve(index)) {
			if err := copyIndex(index, filepath.Join(s.gitDir, "index")); err != nil {
				return "", err
			}
		}
	}
	return s.output(ctx, "write-tree", "--missing-ok")
}
