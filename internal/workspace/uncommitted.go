package workspace

import (
	"context"
	"os"
	"slices"

	"agy-bridge/internal/paths"

	"golang.org/x/sync/errgroup"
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

// record brings the shadow's index up to date, and returns its tree, and the stamps of the files
// that it cannot hold. It avoids `git add -A`, which runs git inside submodules and dies on a
// nested repository with no commit.
func (s shadow) record(ctx context.Context, d differences) (tree string, stamps map[string]stamp, _ error) {
	filtered, err := s.filtered(ctx, d.names)
	if err != nil {
		return "", nil, err
	}
	stamps = map[string]stamp{}
	var present, absent []string
	for _, name := range d.names {
		switch now := s.stamp(name); {
		case filtered[name] || now.Size > maxFileBytes || !s.readable(name, now):
			stamps[name] = now
			if d.conflicted[name] { // A tree cannot hold a conflict.
				absent = append(absent, name)
			}
		case d.deleted[name] || !now.hasBytes():
			absent = append(absent, name)
		default:
			present = append(present, name)
		}
	}
	if err := s.updateIndex(ctx, absent, "--force-remove"); err != nil {
		return "", nil, err
	}
	if err := s.updateIndex(ctx, present, "--add", "--remove", "--replace"); err != nil {
		return "", nil, err
	}
	tree, err = s.output(ctx, "write-tree", "--missing-ok")
	return tree, stamps, err
}

// readable is false for a file that git would die on.
func (s shadow) readable(name string, now stamp) bool {
	if !now.exists() || !now.Mode.IsRegular() {
		return true
	}
	file, err := os.Open(s.path(name))
	return err == nil && file.Close() == nil
}
