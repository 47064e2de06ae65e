package workspace

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"agy-bridge/internal/changes"
)

// maxFileBytes is the size of the largest file that a patch covers.
const maxFileBytes = 16 << 20

// sortForPatch returns the changes that a patch may hold, and the names of those that it may not.
func (s *snapshot) sortForPatch(ctx context.Context, all []change) (patched []change, leftOut []string, _ error) {
	var names []string
	for _, c := range all {
		names = append(names, c.Name)
	}
	// Such a file may be a secret that the repository encrypts.
	filtered, err := s.shadow.filtered(ctx, names, anyFilter)
	for _, c := range all {
		if c.private || c.is.Nested || filtered[c.Name] || max(c.Before.Span.Size, c.After.Span.Size) > maxFileBytes {
			leftOut = append(leftOut, c.Name)
		} else if gitMode(c.Before) != gitMode(c.After) || c.Before.Sum != c.After.Sum {
			patched = append(patched, c)
		}
	}
	return patched, leftOut, err
}

// writePatch writes the whole file or none of it: half a patch could still apply. It gives git
// the bytes as they were on disk, as two commits that hold only the changed files.
func (s *snapshot) writePatch(ctx context.Context, patch string, all []change) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		stream := bufio.NewWriter(writer)
		err := s.writeCommit(stream, "before", all, func(c change) changes.Content { return c.Before })
		if err == nil {
			err = s.writeCommit(stream, "after", all, func(c change) changes.Content { return c.After })
		}
		writer.CloseWithError(errors.Join(err, stream.Flush()))
	}()
	// The commits are thrown away at once, so they need not be small or tidy.
	scratch := filepath.Join(s.shadow.gitDir, "patch")
	defer os.RemoveAll(scratch)
	defer os.RemoveAll(filepath.Join(s.shadow.gitDir, "refs", "patch"))
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return err
	}
	g := s.shadow.with("GIT_OBJECT_DIRECTORY="+scratch, "GIT_CONFIG_COUNT=3",
		"GIT_CONFIG_KEY_0=pack.compression", "GIT_CONFIG_VALUE_0=0",
		"GIT_CONFIG_KEY_1=fastimport.unpackLimit", "GIT_CONFIG_VALUE_1=0",
		"GIT_CONFIG_KEY_2=core.ignoreCase", "GIT_CONFIG_VALUE_2=false")
	if err := g.run(ctx, reader, nil, "fast-import", "--quiet", "--force", "--depth=0"); err != nil {
		return err
	}

	file, err := os.OpenFile(filepath.Join(scratch, "text"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	err = g.run(ctx, nil, file, "diff-tree", "-r", "--patch", "--binary", "refs/patch/before", "refs/patch/after")
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), patch)
}

var quoteForGit = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// writeCommit writes one side of the changes, for git fast-import.
func (s *snapshot) writeCommit(w io.Writer, ref string, all []change, side func(change) changes.Content) error {
	fmt.Fprintf(w, "commit refs/patch/%s\ncommitter agy-bridge <> 0 +0000\ndata 0\n", ref)
	for _, c := range all {
		if content := side(c); content.HasBytes() {
			fmt.Fprintf(w, "M %s inline \"%s\"\ndata %d\n", gitMode(content), quoteForGit.Replace(c.Name),
				content.Span.Size)
			if _, err := io.Copy(w, s.pack.Read(content.Span)); err != nil {
				return err
			}
		}
	}
	_, err := fmt.Fprintln(w)
	return err
}

// gitMode is the mode that git would store, or "" if it would store nothing.
func gitMode(c changes.Content) string {
	switch {
	case c.Kind == changes.Link:
		return linkMode
	case c.Kind != changes.Regular:
		return ""
	case c.Perm&0o100 != 0:
		return "100755"
	default:
		return "100644"
	}
}
