package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"agy-bridge/internal/text"
)

// This file decides what a diff shows of each changed file.

// object is one side of a path in a tree. The zero object is nothing.
type object struct {
	mode, id string
	isBinary bool
}

// The modes of git's entries that are no plain files.
const (
	noMode        = "000000"
	linkMode      = "120000"
	submoduleMode = "160000"
)

func (o object) isBlob() bool { return strings.HasPrefix(o.mode, "100") || o.mode == linkMode }

// pair is a path that differs between the sides.
type pair struct {
	name     string
	old, new object
	// looksBinary is git's view, which one NUL or an attribute in the change is enough to give.
	looksBinary bool
}

// chooseShown sorts the changed paths, and makes the two trees of those that are shown.
func (d *Diff) chooseShown(ctx context.Context) error {
	pairs, err := d.listPairs(ctx)
	if err != nil {
		return err
	}
	pairs = slices.DeleteFunc(pairs, func(p pair) bool { return !d.admit(p.name) })
	var names []string
	for _, p := range pairs {
		names = append(names, p.name)
	}
	hidden, err := d.hiddenByBase(ctx, names)
	if err != nil {
		return err
	}
	pairs = slices.DeleteFunc(pairs, func(p pair) bool { return hidden[p.name] })
	if pairs, err = d.convertBinaries(ctx, pairs); err != nil {
		return err
	}

	var oldEntries, newEntries strings.Builder
	isShown := map[string]bool{}
	for _, p := range pairs {
		isShown[p.name] = p.new.mode != submoduleMode // Its commit is, but not the code in that.
		oldEntries.WriteString(p.old.indexInfo(p.name))
		newEntries.WriteString(p.new.indexInfo(p.name))
	}
	for _, name := range names {
		if isShown[name] {
			d.Files = append(d.Files, name)
		} else {
			d.nameOnly(name)
		}
	}
	if d.shown.old, err = d.shadow.makeTree(ctx, "old-index", oldEntries.String()); err != nil {
		return err
	}
	d.shown.new, err = d.shadow.makeTree(ctx, "new-index", newEntries.String())
	return err
}

func (d *Diff) listPairs(ctx context.Context) (pairs []pair, _ error) {
	// All of the raw entries come first, each as ":MODE MODE ID ID STATUS" and a name. Then each path
	// has "ADDED\tREMOVED\tNAME", with dashes for what git takes for a binary.
	fields, err := d.shadow.list(ctx, nil, d.trees.diffTree("-z", "--raw", "--numstat")...)
	if err != nil {
		return nil, err
	}
	for ; len(fields) > 1 && strings.HasPrefix(fields[0], ":"); fields = fields[2:] {
		raw := strings.Fields(fields[0][1:])
		pairs = append(pairs,
			pair{name: fields[1], old: object{mode: raw[0], id: raw[2]}, new: object{mode: raw[1], id: raw[3]}})
	}
	looksBinary := map[string]bool{}
	for _, counts := range fields {
		if name, hasDashes := strings.CutPrefix(counts, "-\t-\t"); hasDashes {
			looksBinary[name] = true
		}
	}
	for i := range pairs {
		pairs[i].looksBinary = looksBinary[pairs[i].name]
	}
	return pairs, nil
}

// hiddenByBase picks the names that the old side's attributes say are not for reading.
func (d *Diff) hiddenByBase(ctx context.Context, names []string) (map[string]bool, error) {
	return d.base().pickByAttribute(ctx, names, func(attribute, value string) bool {
		switch attribute {
		case "linguist-generated":
			return value == "set" || value == "true"
		case "diff":
			return value == "unset"
		default:
			return value == "lfs" || encrypts(value)
		}
	}, "--cached", "linguist-generated", "diff", "filter")
}

// encrypts reports whether a filter of this name keeps a secret, which is plain in the working file.
func encrypts(filter string) bool { return strings.Contains(strings.ToLower(filter), "crypt") }

// convertBinaries gives those of pairs that only look binary new objects, in UTF-8, and drops the real binaries.
func (d *Diff) convertBinaries(ctx context.Context, pairs []pair) ([]pair, error) {
	var suspects []*object
	var ids []string
	for i := range pairs {
		for _, side := range []*object{&pairs[i].old, &pairs[i].new} {
			if pairs[i].looksBinary && side.isBlob() {
				suspects, ids = append(suspects, side), append(ids, side.id)
			}
		}
	}
	err := d.shadow.eachBlob(ctx, ids, func(i int, blob io.Reader, _ int64) error {
		content, err := text.ReadContent(blob, maxTextBytes)
		switch {
		case errors.Is(err, text.ErrBinary):
			suspects[i].isBinary = true
			return nil
		case errors.Is(err, text.ErrTooLong):
			return ErrDiffTooLarge
		case err != nil:
			return err
		}
		var id strings.Builder
		err = d.shadow.run(ctx, strings.NewReader(content), &id, "hash-object", "-w", "--stdin")
		suspects[i].id = strings.TrimSpace(id.String())
		return err
	})
	return slices.DeleteFunc(pairs, pair.hasNothingToShow), err
}

// hasNothingToShow is false for a binary that becomes a text, which is shown as a new file.
func (p pair) hasNothingToShow() bool {
	deletesBinary := p.old.isBinary && p.new.mode == noMode
	onlyChangesEncoding := p.old == p.new
	return p.new.isBinary || deletesBinary || onlyChangesEncoding
}

// maxTextBytes bounds a text that is compared or searched.
const maxTextBytes = 4 * MaxDiffBytes

// indexInfo is the object's entry for `git update-index --index-info`, or is empty if there is none.
func (o object) indexInfo(name string) string {
	if o.mode == noMode || o.isBinary {
		return ""
	}
	return fmt.Sprintf("%s %s\t%s\x00", o.mode, o.id, name)
}

// makeTree makes a tree of entries, by way of a new index with this name. It fails rather than leave one out.
func (s shadow) makeTree(ctx context.Context, index, entries string) (string, error) {
	g := s.withIndex(index)
	if err := g.run(ctx, strings.NewReader(entries), nil, "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	held, err := g.list(ctx, nil, "ls-files", "-z")
	if err != nil {
		return "", err
	}
	if len(held) != strings.Count(entries, "\x00") {
		return "", errors.New("git refuses the name of a changed file")
	}
	return g.output(ctx, "write-tree", "--missing-ok")
}
