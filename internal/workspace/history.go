package workspace

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/paths"
)

// cloneHistory gives a copy a .git of its own, with the repository's branches and index.
func (r *Repository) cloneHistory(ctx context.Context, gitDir string) error {
	s, err := r.readSettings(ctx)
	if err != nil {
		return err
	}
	user := usersGit(r.Root)
	refs, err := user.output(ctx, "for-each-ref", "--format=%(objectname) %(refname)",
		"refs/heads", "refs/remotes", "refs/tags")
	if err = errors.Join(err, r.fork(gitDir, s)); err != nil {
		return err
	}
	head, err := user.output(ctx, "symbolic-ref", "-q", "HEAD")
	if err == nil {
		head = "ref: " + head
	} else if head, err = user.output(ctx, "rev-parse", "HEAD"); err != nil { // HEAD is detached.
		return err
	}
	if r.IsShallow() {
		err = paths.CopyFile(filepath.Join(r.commonDir, "shallow"), filepath.Join(gitDir, "shallow"))
	}
	return errors.Join(err,
		writeFile(filepath.Join(gitDir, "HEAD"), []byte(head+"\n")),
		writeFile(filepath.Join(gitDir, "packed-refs"), []byte(strings.TrimPrefix(refs+"\n", "\n"))))
}

// hideDenied keeps a copy's index from showing a denied file, whether as deleted or as it was staged.
func (r *Repository) hideDenied(ctx context.Context, s shadow, index string, isDenied func(string) bool) error {
	// An agent may have written the configuration beside that index, so git gets a folder of ours.
	s.git = s.with("GIT_INDEX_FILE=" + index)
	list := func() ([]string, error) {
		names, err := s.list(ctx, nil, "ls-files", "-z")
		return slices.Compact(slices.DeleteFunc(names, func(name string) bool { return !isDenied(name) })), err
	}
	denied, err := list()
	if len(denied) == 0 {
		return err
	}
	head, err := r.commit(ctx, "HEAD")
	if err == nil {
		err = s.stream(ctx, denied, nil, "reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", head)
	} else if errors.Is(err, ErrUnknownRevision) { // There is no commit yet.
		err = s.updateIndex(ctx, denied, "--force-remove")
	}
	if err == nil {
		denied, err = list() // One that was only staged has now gone.
	}
	if err != nil {
		return err
	}
	return s.updateIndex(ctx, denied, "--skip-worktree")
}
