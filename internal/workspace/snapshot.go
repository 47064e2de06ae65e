package workspace

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"strings"

	"agy-bridge/internal/paths"

	"golang.org/x/sync/errgroup"
)

// maxFileBytes is the size of the largest file that a patch or a diff covers.
const maxFileBytes = 16 << 20

// snapshot is the state of a working tree.
type snapshot struct {
	// Tree holds the content of every file that a patch can cover.
	Tree string
	// Stamps shows a change in the others.
	Stamps map[string]stamp
}

// stamp tells whether a file has changed, without reading it. A missing file's is zero.
type stamp struct {
	Size, Modified int64
	Mode           fs.FileMode
}

func (s shadow) stamp(name string) stamp {
	info, err := os.Lstat(s.path(name))
	if err != nil {
		return stamp{}
	}
	return stamp{info.Size(), info.ModTime().UnixNano(), info.Mode()}
}

// scope says what a snapshot takes in.
type scope struct {
	// ignoring is the flag that gives git the ignore rules.
	ignoring string
	// nested are the folders known to be repositories of their own. Others are found on the way.
	nested []string
	// stamped are the files that an earlier snapshot has no content for.
	stamped map[string]stamp
}

// differences are what a working tree has that the shadow's index does not.
type differences struct {
	// names are the files that are new, or may have changed.
	names               []string
	deleted, conflicted map[string]bool
	// repositories are the folders with a .git of their own, which git does not look into.
	repositories []string
}

func (s shadow) differences(ctx context.Context, ignoring string) (d differences, _ error) {
	var statuses []string
	var both errgroup.Group
	both.Go(func() (err error) {
		statuses, err = s.list(ctx, nil, "diff-files", "-z", "--name-status", "--ignore-submodules=all")
		return err
	})
	both.Go(func() (err error) {
		d.names, d.repositories, err = s.untracked(ctx, ignoring)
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

// snapshot takes in the whole working tree, nested repositories included.
func (s shadow) snapshot(ctx context.Context, in scope) (snapshot, error) {
	d, err := s.differences(ctx, in.ignoring)
	if err != nil {
		return snapshot{}, err
	}
	// In a copy they have no .git, so git lists their files as the outer repository's.
	d.names = slices.DeleteFunc(d.names, func(name string) bool {
		return slices.ContainsFunc(in.nested, func(dir string) bool { return strings.HasPrefix(name, dir+"/") })
	})
	nested, err := s.nestedFiles(ctx, append(d.repositories, in.nested...))
	if err != nil {
		return snapshot{}, err
	}
	shot, err := s.record(ctx, d, in.stamped)
	for _, name := range nested {
		shot.Stamps[name] = s.stamp(name)
	}
	return shot, err
}

// record brings the shadow's index up to date, and stamps the files that it cannot hold. It avoids
// `git add -A`, which runs git inside submodules and dies on a nested repository with no commit.
func (s shadow) record(ctx context.Context, d differences, stamped map[string]stamp) (snapshot, error) {
	shot := snapshot{Stamps: map[string]stamp{}}
	filtered, err := s.filtered(ctx, d.names)
	if err != nil {
		return shot, err
	}
	var present, absent []string
	for _, name := range d.names {
		now := s.stamp(name)
		_, wasStamped := stamped[name]
		switch {
		case filtered[name] || wasStamped || now.Size > maxFileBytes || !s.readable(name, now):
			shot.Stamps[name] = now
			if d.conflicted[name] { // A tree cannot hold a conflict.
				absent = append(absent, name)
			}
		case d.deleted[name] || now == stamp{} || now.Mode.Type()&^fs.ModeSymlink != 0:
			absent = append(absent, name)
		default:
			present = append(present, name)
		}
	}
	if err := s.updateIndex(ctx, absent, "--force-remove"); err != nil {
		return shot, err
	}
	if err := s.updateIndex(ctx, present, "--add", "--remove", "--replace"); err != nil {
		return shot, err
	}
	shot.Tree, err = s.output(ctx, "write-tree", "--missing-ok")
	return shot, err
}

// readable is false for a file that git would die on.
func (s shadow) readable(name string, now stamp) bool {
	if now == (stamp{}) || !now.Mode.IsRegular() {
		return true
	}
	file, err := os.Open(s.path(name))
	return err == nil && file.Close() == nil
}

// filtered picks the names that git would pass through a program, which we never run.
func (s shadow) filtered(ctx context.Context, names []string) (map[string]bool, error) {
	if len(names) == 0 {
		return nil, nil
	}
	fields, err := s.list(ctx, names, "check-attr", "-z", "--stdin", "filter")
	if err != nil {
		return nil, err
	}
	filtered := map[string]bool{}
	for answer := range slices.Chunk(fields, 3) {
		filtered[answer[0]] = answer[2] != "unspecified" && answer[2] != "unset"
	}
	return filtered, nil
}
