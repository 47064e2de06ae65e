package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// MaxDiffBytes is the size of the largest diff.
const MaxDiffBytes = 64 << 20

// The ways in which a revision can give no diff.
var (
	ErrUnknownRevision = errors.New("git knows no such revision")
	ErrNoMergeBase     = errors.New("the revisions have no merge base")
	ErrEmptyDiff       = errors.New("there is no change")
	ErrDiffTooLarge    = fmt.Errorf("the change is over %d MiB", MaxDiffBytes>>20)
)

// Diff is a change to put before an agent. Names are relative to the repository's root.
type Diff struct {
	Text  []byte
	Files []string
	// LeftOut names the changed files that are too large to show.
	LeftOut []string
	// OnDisk says that the new side is the working files.
	OnDisk bool

	shadow  shadow
	newSide string
}

// Diff gathers the change that revision names. It keeps the new side in dir, which
// the caller removes.
//
// HEAD is the uncommitted work. Any other single revision is everything since the
// merge base, uncommitted work included. A..B and A...B are as in `git diff`.
func (r *Repository) Diff(ctx context.Context, revision, dir string) (*Diff, error) {
	oldSide, newSide, err := r.sides(ctx, revision)
	if err != nil {
		return nil, err
	}
	settings, err := r.readSettings(ctx)
	if err != nil {
		return nil, err
	}
	s, err := r.newShadow(dir, settings)
	if err != nil {
		return nil, err
	}
	// Otherwise a change could mark its own files as binary, and so hide them from its review.
	attributes := filepath.Join(dir, "info", "attributes")
	if err := writeFile(attributes, append(readRules(attributes), "* !diff\n"...)); err != nil {
		return nil, err
	}

	d := &Diff{OnDisk: newSide == "", shadow: s, newSide: newSide}
	if d.OnDisk {
		now, err := s.snapshot(ctx, scope{ignoring: "--exclude-standard"})
		if err != nil {
			return nil, err
		}
		d.newSide, d.LeftOut = now.Tree, slices.Sorted(maps.Keys(now.Stamps))
	}
	if oldSide == "" { // There is no commit yet.
		if oldSide, err = s.output(ctx, "mktree"); err != nil {
			return nil, err
		}
	}
	if d.Files, err = s.list(ctx, nil, "diff-tree", "-r", "-z", "--name-only", oldSide, d.newSide); err != nil {
		return nil, err
	}
	if len(d.Files) == 0 {
		return nil, ErrEmptyDiff
	}
	var out boundedBuffer
	err = s.stream(ctx, nil, &out, "diff-tree", "-r", "--patch", "--find-renames", oldSide, d.newSide)
	d.Text = out.content
	return d, cmp.Or(out.err, err)
}

// sides returns the two commits. The old one is empty before a first commit, and the
// new one is empty for the working files.
func (r *Repository) sides(ctx context.Context, revision string) (oldSide, newSide string, err error) {
	user := usersGit(r.Root)
	commit := func(name string) string {
		// The suffix goes on in a second step, since ":/text" would take it as part of the text.
		id, failure := user.output(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", cmp.Or(name, "HEAD"))
		if failure == nil && !strings.HasPrefix(id, "^") {
			if id, failure = user.output(ctx, "rev-parse", "--verify", "--quiet", id+"^{commit}"); failure == nil {
				return id
			}
		}
		err = ErrUnknownRevision
		return ""
	}
	if revision == "HEAD" {
		return commit(revision), "", ctx.Err()
	}
	left, right, isRange := strings.Cut(revision, "..")
	right, fromMergeBase := strings.CutPrefix(right, ".")
	oldSide, newSide = commit(left), commit(right)
	if err == nil && (fromMergeBase || !isRange) {
		if oldSide, err = user.output(ctx, "merge-base", oldSide, newSide); err != nil {
			err = ErrNoMergeBase
		}
	}
	if !isRange {
		newSide = ""
	}
	return oldSide, newSide, err
}

// Lines counts a file's lines on the new side, and reports whether the change knows
// the file. One that it deletes has no lines.
func (d *Diff) Lines(ctx context.Context, name string) (lines int, known bool) {
	if !fs.ValidPath(name) {
		return 0, false
	}
	var counter lineCounter
	if d.shadow.stream(ctx, nil, &counter, "cat-file", "blob", d.newSide+":"+name) != nil {
		return 0, slices.Contains(d.Files, name)
	}
	return counter.ended + counter.open, true
}

// lineCounter counts what is written to it. open is 1 for a last line with no newline.
type lineCounter struct{ ended, open int }

func (c *lineCounter) Write(p []byte) (int, error) {
	c.ended, c.open = c.ended+bytes.Count(p, []byte("\n")), 1
	if bytes.HasSuffix(p, []byte("\n")) {
		c.open = 0
	}
	return len(p), nil
}

// boundedBuffer fails a write past MaxDiffBytes, which ends the git that is writing.
type boundedBuffer struct {
	content []byte
	err     error
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.content)+len(p) > MaxDiffBytes {
		b.err = ErrDiffTooLarge
		return 0, b.err
	}
	b.content = append(b.content, p...)
	return len(p), nil
}
