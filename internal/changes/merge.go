package changes

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"agy-bridge/internal/paths"
)

// maxMergeBytes is the size of the largest file that is merged. git needs several times that in memory.
const maxMergeBytes = 16 << 20

func (st *step) fitsMerge() bool {
	return max(st.found.info.Size(), st.from.Span.Size, st.to.Span.Size) <= maxMergeBytes
}

// merge makes the change of a step in a file that has been edited since, and reports whether that
// could be done. If so, it adds the result to the pack, and the file as it is now too.
func (s *Set) merge(ctx context.Context, st *step) (result Content, merged bool, _ error) {
	dir := filepath.Join(s.dir, "merge")
	defer os.RemoveAll(dir)
	now, err := st.tree.ReadFile(st.file.Name)
	if err != nil {
		return result, false, err
	}
	for name, content := range map[string]io.Reader{
		"now": bytes.NewReader(now), "from": s.pack.Read(st.from.Span), "to": s.pack.Read(st.to.Span),
	} {
		if err := paths.WriteFile(filepath.Join(dir, name), content); err != nil {
			return result, false, err
		}
	}

	// With no repository and no settings, git runs no merge driver.
	cmd := exec.CommandContext(ctx, "git", "merge-file", "--stdout", "--quiet", "now", "from", "to")
	cmd.Dir, cmd.Env = dir, paths.BareGitEnv(os.DevNull, dir)
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() { // The edits clash, or are not text.
		return result, false, nil
	}
	if err != nil {
		return result, false, fmt.Errorf("git merge-file: %w", err)
	}
	if st.found.content.Span, err = s.pack.Add(bytes.NewReader(now)); err != nil {
		return result, false, err
	}
	result = Content{Kind: Regular, Sum: sha256.Sum256(out)}
	result.Span, err = s.pack.Add(bytes.NewReader(out))
	return result, true, err
}
