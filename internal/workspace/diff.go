package workspace

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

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
	err = d.shadow.stream(ctx, nil, out, "diff-tree", "-r", "--patch", "--text", "--find-renames",
		d.shown.old, d.shown.new)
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
	if b.written += len(p); b.written > MaxDiffBytes {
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

// NewText returns a file as the new side has it, and whether the change knows that file. A binary has no
// text, and nor has a file that the change deletes.
func (d *Diff) NewText(ctx context.Context, name string) (content string, known bool, err error) {
	if d.unrecorded[name] && !d.options.Denies(d.shadow.path(name)) {
		return d.workingText(name), true, nil
	}
	content, known, err = d.textAt(ctx, d.trees.new, name)
	return content, known || slices.Contains(d.Files, name), err
}

// OldText returns a file as the old side has it, under the name that it had there.
func (d *Diff) OldText(ctx context.Context, name string) (string, error) {
	// Each rename is three fields: its status, and the two names.
	renames, err := d.shadow.list(ctx, nil, "diff-tree", "-r", "-z", "--find-renames", "--diff-filter=R",
		"--name-status", d.shown.old, d.shown.new)
	if err != nil {
		return "", err
	}
	for rename := range slices.Chunk(renames, 3) {
		if rename[2] == name {
			name = rename[1]
			break
		}
	}
	content, _, err := d.textAt(ctx, d.trees.old, name)
	return content, err
}

// BaseText returns a file of the old side, which the change cannot have written. It follows a link to another.
func (d *Diff) BaseText(ctx context.Context, name string) (string, error) {
	content, _, err := d.textAt(ctx, d.trees.old, name)
	if found, _ := d.entryAt(ctx, d.trees.old, name); err == nil && found.mode == linkMode {
		content, _, err = d.textAt(ctx, d.trees.old, path.Join(path.Dir(name), content))
	}
	return content, err
}

func (d *Diff) textAt(ctx context.Context, tree, name string) (content string, exists bool, _ error) {
	found, err := d.entryAt(ctx, tree, name)
	if err != nil || !found.isBlob() {
		return "", found.mode == submoduleMode, err
	}
	err = d.shadow.eachBlob(ctx, []string{found.id}, func(_ int, blob io.Reader, size int64) error {
		content, _, err = readText(blob, size)
		return err
	})
	return content, true, err
}

// entryAt looks for a name in a tree. One that is denied is not there.
func (d *Diff) entryAt(ctx context.Context, tree, name string) (object, error) {
	if !fs.ValidPath(name) || name == "." || strings.ContainsRune(name, 0) || d.options.Denies(d.shadow.path(name)) {
		return object{}, nil
	}
	entries, err := d.shadow.list(ctx, nil, "ls-tree", "-z", tree, "--", name)
	if len(entries) != 1 {
		return object{}, err
	}
	fields := strings.Fields(entries[0]) // It is "MODE TYPE ID\tNAME".
	return object{mode: fields[0], id: fields[2]}, err
}

func (d *Diff) workingText(name string) string {
	now := d.shadow.stamp(name)
	source, err := d.shadow.open(name, now, d.shadow.dir)
	if err != nil {
		return "" // It has no lines to quote.
	}
	defer source.Close()
	content, _, _ := readText(source, now.Size)
	return content
}
