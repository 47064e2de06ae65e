package workspace

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"agy-bridge/internal/text"
)

// MaxDiffBytes is the size of the largest diff.
const MaxDiffBytes = 16 << 20

// The ways in which a change can give no diff.
var (
	ErrEmptyDiff    = errors.New("there is no change")
	ErrDiffTooLarge = fmt.Errorf("the change is over %d MiB", MaxDiffBytes>>20)
)

// Diff is a change to put before an agent. Its names start from the repository's root.
//
// Each of the change's two sides becomes a tree (revision.go, uncommitted.go). The entries that differ are
// sorted into those to show and those to name (shown.go), and git compares two trees that hold only the first.
type Diff struct {
	// Path is the file that has the text, in valid UTF-8, and Size is its length.
	Path string
	Size int
	// Files are all that the change touches, in order.
	Files []string
	// LeftOut names what has changed, or may have, and whose content the text does not show.
	LeftOut []string
	// Denied names what has changed and is no part of the diff, because the agent may not read it.
	Denied []string
	// OnDisk says that the new side is the working files.
	OnDisk bool

	shadow  shadow
	options DiffOptions
	// trees are the whole sides, and shown are those that the text is made from.
	trees, shown sides
	// unrecorded are the working files whose content the new tree lacks.
	unrecorded map[string]bool
	// behind names the revision's branches that are out of date.
	behind []string
}

// DiffOptions say which change is wanted.
type DiffOptions struct {
	// Revision is HEAD for the uncommitted work, or Staged. Any other single revision is everything
	// since the merge base, uncommitted work included. A..B and A...B are as in `git diff`.
	Revision string
	// Dir is a private folder for the diff's files, which the caller removes.
	Dir string
	// Picks says which paths are part of the change, and Denies which of those must not be shown.
	Picks, Denies func(path string) bool
}

// Diff gathers a change.
func (r *Repository) Diff(ctx context.Context, o DiffOptions) (*Diff, error) {
	d, err := r.compareSides(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := d.write(ctx); err != nil {
		return nil, err
	}
	unshown := slices.Concat(d.LeftOut, d.Denied)
	switch {
	case d.Size > 0:
		return d, nil
	case len(unshown) > 0:
		return nil, fmt.Errorf("%w that a diff can show, only in %s", ErrEmptyDiff, text.ListWithin(unshown, 3000))
	default:
		return nil, ErrEmptyDiff
	}
}

// compareSides returns a diff that lacks only its text.
func (r *Repository) compareSides(ctx context.Context, o DiffOptions) (*Diff, error) {
	commits, behind, err := r.sides(ctx, o.Revision)
	if err != nil {
		return nil, err
	}
	s, err := r.newShadow(ctx, o.Dir)
	if err != nil {
		return nil, err
	}
	// git would pass over a name that is unsafe on some system. Nothing is checked out here, so none does harm.
	s.git = s.with("GIT_CONFIG_PARAMETERS='core.protectNTFS=false' 'core.protectHFS=false'")
	d := &Diff{Path: filepath.Join(o.Dir, "diff"), shadow: s, options: o, trees: commits, behind: behind}
	if commits.old == "" { // There is no commit yet.
		if d.trees.old, err = s.output(ctx, "mktree"); err != nil {
			return nil, err
		}
	}
	if err := d.base().stream(ctx, nil, nil, "read-tree", d.trees.old); err != nil {
		return nil, err
	}
	switch {
	case o.Revision == Staged:
		d.trees.new, err = r.stagedTree(ctx, s)
	case commits.new == "":
		d.OnDisk = true
		err = d.takeWorkingFiles(ctx)
	}
	if err != nil {
		return nil, err
	}
	if err := d.chooseShown(ctx); err != nil {
		return nil, err
	}
	for _, names := range []*[]string{&d.Files, &d.LeftOut, &d.Denied} {
		*names = slices.Compact(slices.Sorted(slices.Values(*names)))
	}
	return d, nil
}

// base is git with the old side as its index. Its attributes count, so that a change cannot hide its own files.
func (d *Diff) base() git { return d.shadow.withIndex("base-index") }

// admit reports whether a changed path is part of the diff, and notes one that is denied.
func (d *Diff) admit(name string) bool {
	path := d.shadow.path(name)
	if !d.options.Picks(path) {
		return false
	}
	if d.options.Denies(path) {
		d.Denied = append(d.Denied, name)
		return false
	}
	return true
}

// nameOnly notes a changed path whose content is not shown.
func (d *Diff) nameOnly(name string) {
	d.Files, d.LeftOut = append(d.Files, name), append(d.LeftOut, name)
}

// write makes the text. It holds none of it in memory.
func (d *Diff) write(ctx context.Context) error {
	file, err := os.OpenFile(d.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, 64<<10)
	bounded := &boundedWriter{w: buffered}
	out := text.MessageWriter(bounded)
	err = d.shadow.stream(ctx, nil, out, d.shown.diffTree("--patch", "--text", "--find-renames")...)
	err = errors.Join(err, out.Close(), buffered.Flush(), file.Close())
	d.Size = bounded.written
	return cmp.Or(bounded.err, err)
}

// boundedWriter fails a write past MaxDiffBytes, which ends the git that is writing.
type boundedWriter struct {
	w       io.Writer
	written int
	err     error
}

func (b *boundedWriter) Write(p []byte) (int, error) {
	b.written += len(p)
	if b.written > MaxDiffBytes {
		b.err = ErrDiffTooLarge
		return 0, b.err
	}
	return b.w.Write(p)
}

// Warnings say what the diff does not show, and where it may not be the change that was meant.
func (d *Diff) Warnings() (warnings []string) {
	const maxListBytes = 20_000
	if len(d.LeftOut) > 0 {
		warnings = append(warnings, "the diff only names what is binary, marked as generated, encrypted, in LFS "+
			"or in another repository: "+text.ListWithin(d.LeftOut, maxListBytes))
	}
	if len(d.Denied) > 0 {
		warnings = append(warnings, "the diff leaves out files that a read_file rule in agy's settings denies: "+
			text.ListWithin(d.Denied, maxListBytes))
	}
	for _, branch := range d.behind {
		warnings = append(warnings, fmt.Sprintf("the branch %q is behind its upstream, and that changes the diff; "+
			"to go by the upstream, name %q", branch, branch+"@{upstream}"))
	}
	return warnings
}
