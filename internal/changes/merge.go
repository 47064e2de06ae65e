package changes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// merge makes the change of a step in a file that has been edited since, and reports whether that
// could be done. It adds the file as it is now to the pack, and the result too.
func (s *Set) merge(ctx context.Context, st *step) (result Content, merged bool, _ error) {
	dir := filepath.Join(s.dir, "merge")
	defer os.RemoveAll(dir)
	now, err := st.tree.Open(st.file.Name)
	if err != nil {
		return result, false, err
	}
	defer now.Close()
	if st.found.content.Span, err = s.pack.Add(now); err != nil {
		return result, false, err
	}
	for name, content := range map[string]Content{"now": st.found.content, "from": st.from, "to": st.to} {
		if err := writeFile(filepath.Join(dir, name), s.pack.Read(content.Span)); err != nil {
			return result, false, err
		}
	}

	// With no repository and no settings, git runs no merge driver.
	cmd := exec.CommandContext(ctx, "git", "merge-file", "--stdout", "--quiet", "now", "from", "to")
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GIT_") })
	cmd.Env = append(cmd.Env, "GIT_DIR="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "HOME="+dir, "XDG_CONFIG_HOME="+dir)
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() { // The edits clash, or are not text.
		return result, false, nil
	}
	if err != nil {
		return result, false, fmt.Errorf("git merge-file: %w", err)
	}
	result.Kind = Regular
	result.Sum, _ = Sum(bytes.NewReader(out)) // Reading from memory cannot fail.
	result.Span, err = s.pack.Add(bytes.NewReader(out))
	return result, true, err
}

// writeFile makes a private file, and the folders above it.
func writeFile(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
