package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/text"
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
	// LeftOut names what has changed, or may have, and whose content the text does not show.
	LeftOut []string
	// Denied names what has changed and is no part of the diff, because the agent may not read it.
	Denied []string
	// OnDisk says that the new side is the working files.
	OnDisk bool

	shadow  shadow
	newSide string
	// stamped are the working files whose content newSide does not have.
	stamped map[string]stamp
}

// Diff gathers the change that revision names. It keeps the new side in dir, which
// the caller removes. The paths that denied picks are left out.
//
// HEAD is the uncommitted work. Any other single revision is everything since the
// merge base, uncommitted work included. A..B and A...B are as in `git diff`.
func (r *Repository) Diff(ctx context.Context, revision, dir string, denied func(path string) bool) (*Diff, error) {
	oldSide, newSide, err := r.sides(ctx, revision)
	if err != nil {
		return nil, err
	}
	s, err := r.newShadow(ctx, dir)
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
		if err := d.takeWorkingFiles(ctx); err != nil {
			return nil, err
		}
	}
	if oldSide == "" { // There is no commit yet.
		if oldSide, err = s.output(ctx, "mktree"); err != nil {
			return nil, err
		}
	}
	counts, err := s.list(ctx, nil, "diff-tree", "-r", "-z", "--numstat", oldSide, d.newSide)
	if err != nil {
		return nil, err
	}
	for _, entry := range counts { // Each is "ADDED\tREMOVED\tNAME", with dashes for a file that git takes for binary.
		fields := strings.SplitN(entry, "\t", 3)
		d.Files = append(d.Files, fields[2])
		if fields[0] == "-" {
			d.LeftOut = append(d.LeftOut, fields[2])
		}
	}
	slices.Sort(d.Files)
	isDenied := func(name string) bool { return denied(s.path(name)) }
	for _, name := range d.Files {
		if isDenied(name) {
			d.Denied = append(d.Denied, name)
		}
	}
	d.Files, d.LeftOut = slices.DeleteFunc(d.Files, isDenied), slices.DeleteFunc(d.LeftOut, isDenied)
	if d.Denied != nil {
		if oldSide, err = s.without(ctx, oldSide, d.Denied); err != nil {
			return nil, err
		}
		if d.newSide, err = s.without(ctx, d.newSide, d.Denied); err != nil {
			return nil, err
		}
	}
	if unshown := slices.Concat(d.LeftOut, d.Denied); len(d.Files) == 0 && len(unshown) > 0 {
		return nil, fmt.Errorf("%w that a diff can show, only in %s", ErrEmptyDiff, text.List(unshown))
	} else if len(d.Files) == 0 {
		return nil, ErrEmptyDiff
	}
	var out boundedBuffer
	err = s.stream(ctx, nil, &out, "diff-tree", "-r", "--patch", "--find-renames", oldSide, d.newSide)
	d.Text = out.content
	return d, cmp.Or(out.err, err)
}

// Warnings say what the diff does not show.
func (d *Diff) Warnings() (warnings []string) {
	if len(d.LeftOut) > 0 {
		warnings = append(warnings, "the diff does not show the content of what is binary, filtered (as by LFS), "+
			"too large or in another repository: "+text.List(d.LeftOut))
	}
	if len(d.Denied) > 0 {
		warnings = append(warnings,
			"the diff leaves out files that a read_file rule in agy's settings denies: "+text.List(d.Denied))
	}
	return warnings
}

// nothing denies no path.
func nothing(string) bool { return false }

// without returns a tree that is like the one given, but lacks names.
func (s shadow) without(ctx context.Context, tree string, names []string) (string, error) {
	spare := s.with("GIT_INDEX_FILE=" + filepath.Join(s.gitDir, "spare-index"))
	if err := spare.stream(ctx, nil, nil, "read-tree", tree); err != nil {
		return "", err
	}
	if err := spare.updateIndex(ctx, names, "--force-remove"); err != nil {
		return "", err
	}
	return spare.output(ctx, "write-tree", "--missing-ok")
}

// takeWorkingFiles makes the working files the new side.
func (d *Diff) takeWorkingFiles(ctx context.Context) error {
	s := d.shadow
	x, indexErr := s.readIndex(ctx)
	differences, err := s.differences(ctx)
	if err := errors.Join(indexErr, err); err != nil {
		return err
	}
	d.LeftOut = differences.repositories
	for _, name := range x.submodules {
		inner, err := Find(ctx, s.path(name))
		if err != nil || inner.Root != s.path(name) { // It is not checked out.
			continue
		}
		if head, err := inner.commit(ctx, "HEAD"); err == nil {
			if err := s.stream(ctx, nil, nil, "update-index", "--cacheinfo", "160000", head, name); err != nil {
				return err
			}
		}
		if _, err := inner.Diff(ctx, "HEAD", filepath.Join(s.gitDir, "submodules", name),
			nothing); !errors.Is(err, ErrEmptyDiff) {
			d.LeftOut = append(d.LeftOut, name)
		}
	}
	// A filtered file is named and not shown. It may be a secret that is encrypted in the repository.
	d.newSide, d.stamped, err = s.record(ctx, differences)
	for _, name := range slices.Sorted(maps.Keys(d.stamped)) {
		d.LeftOut = append(d.LeftOut, name)
		if d.stamped[name].Size <= maxFileBytes { // The agent can open it.
			d.Files = append(d.Files, name)
		}
	}
	return err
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

// sides returns the two commits. The old one is empty before a first commit, and the
// new one is empty for the working files.
func (r *Repository) sides(ctx context.Context, revision string) (oldSide, newSide string, err error) {
	if revision == "HEAD" {
		if oldSide, err = r.commit(ctx, revision); errors.Is(err, ErrUnknownRevision) {
			err = nil
		}
		return oldSide, "", err
	}
	left, right, isRange := strings.Cut(revision, "..")
	right, fromMergeBase := strings.CutPrefix(right, ".")
	if oldSide, err = r.commit(ctx, left); err == nil {
		newSide, err = r.commit(ctx, right)
	}
	if err == nil && (fromMergeBase || !isRange) {
		if oldSide, err = usersGit(r.Root).output(ctx, "merge-base", oldSide, newSide); err != nil {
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
	if stamp, isStamped := d.stamped[name]; isStamped && stamp.Mode.IsRegular() {
		if file, err := os.Open(d.shadow.path(name)); err == nil {
			defer file.Close()
			_, _ = io.Copy(&counter, file) // After a failure, fewer lines are allowed.
		}
		return counter.ended + counter.open, true
	}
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
