package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// differences are what a working tree has that the shadow's index does not.
type differences struct {
	// names are the files that are new, or may have changed.
	names               []string
	deleted, conflicted map[string]bool
	// repositories are the folders with a .git of their own, which git does not look into.
	repositories []string
}

func (s shadow) differences(ctx context.Context) (d differences, _ error) {
	var statuses []string
	var both errgroup.Group
	both.Go(func() (err error) {
		statuses, err = s.list(ctx, nil, "diff-files", "-z", "--name-status", "--ignore-submodules=all")
		return err
	})
	both.Go(func() (err error) {
		d.names, d.repositories, err = s.untracked(ctx, "--exclude-standard")
		return err
	})
	if err := both.Wait(); err != nil {
		return d, err
	}
	d.deleted, d.conflicted = map[string]bool{}, map[string]bool{}
	for pair := range slices.Chunk(statuses, 2) {
		status, name := pair[0], pair[1]
		d.names = append(d.names, name)
		d.deleted[name], d.conflicted[name] = d.deleted[name] || status == "D", d.conflicted[name] || status == "U"
		// A repository has taken a file's place.
		if status != "M" && s.stamp(name).Mode.IsDir() && paths.Exists(s.path(name+"/.git")) {
			d.repositories = append(d.repositories, name)
		}
	}
	return d, nil
}

// takeWorkingFiles makes the working files the new side. It avoids `git add -A`, which runs git inside
// submodules and dies on a nested repository with no commit.
func (d *Diff) takeWorkingFiles(ctx context.Context) error {
	s := d.shadow
	x, indexErr := s.readIndex(ctx)
	found, err := s.differences(ctx)
	if err := errors.Join(indexErr, err); err != nil {
		return err
	}
	for _, name := range found.repositories {
		if d.admit(name) {
			d.LeftOut = append(d.LeftOut, name)
		}
	}
	for _, name := range x.submodules {
		if err := d.takeSubmodule(ctx, name); err != nil {
			return err
		}
	}
	present, absent, err := d.sortWorkingFiles(ctx, found)
	if err != nil {
		return err
	}
	if err := s.updateIndex(ctx, absent, "--force-remove"); err != nil {
		return err
	}
	if err := s.updateIndex(ctx, present, "--add", "--remove", "--replace"); err != nil {
		return err
	}
	d.trees.new, err = s.output(ctx, "write-tree", "--missing-ok")
	return err
}

// takeSubmodule records the commit that a submodule is at, and names one that has uncommitted work.
func (d *Diff) takeSubmodule(ctx context.Context, name string) error {
	s := d.shadow
	inner, err := Find(ctx, s.path(name))
	if err != nil || inner.Root != s.path(name) { // It is not checked out.
		return nil
	}
	if head, err := inner.commit(ctx, "HEAD"); err == nil {
		if err := s.stream(ctx, nil, nil, "update-index", "--cacheinfo", submoduleMode, head, name); err != nil {
			return err
		}
	}
	o := DiffOptions{"HEAD", filepath.Join(s.gitDir, "submodules", name), d.options.Picks, d.options.Denies}
	if work, err := inner.compareSides(ctx, o); err != nil || len(work.Files)+len(work.LeftOut)+len(work.Denied) > 0 {
		d.LeftOut = append(d.LeftOut, name)
	}
	return nil
}

// sortWorkingFiles returns the names to put in the index, and those to take out. The rest stay as they are there.
func (d *Diff) sortWorkingFiles(ctx context.Context, found differences) (present, absent []string, _ error) {
	hidden, err := d.hiddenByBase(ctx, found.names)
	if err != nil {
		return nil, nil, err
	}
	// The rule that encrypts a secret may be as new as the secret.
	secret, err := d.shadow.filtered(ctx, found.names, encrypts)
	if err != nil {
		return nil, nil, err
	}
	d.unrecorded = map[string]bool{}
	for _, name := range found.names {
		now := d.shadow.stamp(name)
		if found.deleted[name] || !now.hasBytes() {
			absent = append(absent, name)
			continue
		}
		isAdmitted := d.admit(name)
		if isAdmitted && !hidden[name] && !secret[name] && d.shadow.isWorthRecording(name, now) {
			if now.Size > maxTextBytes {
				return nil, nil, fmt.Errorf("%w, since %s alone has %d MiB", ErrDiffTooLarge, name, now.Size>>20)
			}
			present = append(present, name)
			continue
		}
		d.unrecorded[name] = true
		if isAdmitted {
			d.nameOnly(name)
		}
		if found.conflicted[name] { // A tree cannot hold a conflict.
			absent = append(absent, name)
		}
	}
	return present, absent, nil
}

// isWorthRecording is false for a file that git would die on, and for a large binary, which it is slow to store.
func (s shadow) isWorthRecording(name string, now stamp) bool {
	if !now.Mode.IsRegular() {
		return true
	}
	file, err := os.Open(s.path(name))
	if err != nil {
		return false
	}
	defer file.Close()
	if now.Size <= text.HeadBytes {
		return true
	}
	_, err = text.ReadContent(file, 0)
	return errors.Is(err, text.ErrTooLong) // So it is a text.
}
