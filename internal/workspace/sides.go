package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"agy-bridge/internal/text"
)

// This file reads single files from the two sides of a diff.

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
	renames, err := d.shadow.list(ctx, nil,
		d.shown.diffTree("-z", "--find-renames", "--diff-filter=R", "--name-status")...)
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

// BaseText returns a file of the old side, which the change cannot have written, or "" if there is none. It
// follows links from file to file, and fails with text.ErrTooLong past limit bytes.
func (d *Diff) BaseText(ctx context.Context, name string, limit int) (content string, _ error) {
	const maxLinks = 8
	for links := range maxLinks {
		found, err := d.entryAt(ctx, d.trees.old, name)
		if err != nil || !found.isBlob() && links == 0 {
			return "", err
		}
		if !found.isBlob() {
			break
		}
		err = d.readBlob(ctx, found, func(blob io.Reader) (err error) {
			content, err = text.ReadContent(blob, limit)
			return err
		})
		if err != nil || found.mode != linkMode {
			return content, err
		}
		name = path.Join(path.Dir(name), content)
	}
	return "", errors.New("a link that leads straight to no file of the repository")
}

func (d *Diff) textAt(ctx context.Context, tree, name string) (content string, exists bool, _ error) {
	found, err := d.entryAt(ctx, tree, name)
	if err != nil || !found.isBlob() {
		return "", found.mode == submoduleMode, err
	}
	err = d.readBlob(ctx, found, func(blob io.Reader) error {
		content = textOf(blob)
		return nil
	})
	return content, true, err
}

// ErrMissingObject is for a file that a tree names and git does not have, as in a partial clone.
var ErrMissingObject = errors.New("missing from git's objects")

func (d *Diff) readBlob(ctx context.Context, o object, read func(io.Reader) error) error {
	outcome := ErrMissingObject
	err := d.shadow.eachBlob(ctx, []string{o.id}, func(_ int, blob io.Reader, _ int64) error {
		outcome = read(blob)
		return nil
	})
	if err != nil {
		return err
	}
	return outcome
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
	source, err := d.shadow.open(name, d.shadow.stamp(name), d.shadow.dir)
	if err != nil {
		return ""
	}
	defer source.Close()
	return textOf(source)
}

// textOf returns nothing for a file that is binary, too large or unreadable, which has no lines to quote.
func textOf(r io.Reader) string {
	content, _ := text.ReadContent(r, maxTextBytes)
	return content
}
