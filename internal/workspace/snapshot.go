package workspace

import (
	"context"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
)

// MaxFileBytes is the size of the largest file that a patch or a diff covers.
const MaxFileBytes = 16 << 20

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
	// forPatch stamps the files of nested repositories, and those that a filter such as
	// LFS stands between. Without it, the first are skipped and the second are read as they are.
	forPatch   bool
	submodules []string
	// stamped are the files that an earlier snapshot has no content for.
	stamped map[string]stamp
}

// snapshot brings the shadow's index up to date with the working tree. It avoids
// `git add -A`, which runs git inside submodules and dies on a nested repository with no commit.
func (s shadow) snapshot(ctx context.Context, in scope) (snapshot, error) {
	var statuses, names, nested []string
	var listing errgroup.Group
	listing.Go(func() (err error) {
		statuses, err = s.list(ctx, nil, "diff-files", "-z", "--name-status", "--ignore-submodules=all")
		return err
	})
	listing.Go(func() (err error) {
		if names, nested, err = s.untracked(ctx, in.ignoring); err != nil || !in.forPatch {
			nested = nil
			return err
		}
		nested, err = s.nestedFiles(ctx, append(nested, in.submodules...))
		return err
	})
	if err := listing.Wait(); err != nil {
		return snapshot{}, err
	}
	deleted := map[string]bool{}
	for pair := range slices.Chunk(statuses, 2) {
		names = append(names, pair[1])
		deleted[pair[1]] = deleted[pair[1]] || pair[0] == "D"
	}
	filtered, err := s.filtered(ctx, names, in)
	if err != nil {
		return snapshot{}, err
	}

	shot := snapshot{Stamps: map[string]stamp{}}
	for _, name := range nested {
		shot.Stamps[name] = s.stamp(name)
	}
	var present, absent []string
	for _, name := range names {
		now := s.stamp(name)
		_, wasStamped := in.stamped[name]
		switch {
		case filtered[name] || wasStamped || now.Size > MaxFileBytes || !s.readable(name, now):
			shot.Stamps[name] = now
		case deleted[name] || now == stamp{} || now.Mode.Type()&^fs.ModeSymlink != 0:
			absent = append(absent, name)
		default:
			present = append(present, name)
		}
	}
	// A tree cannot hold a conflict, so one in a file that is only stamped is dropped.
	for pair := range slices.Chunk(statuses, 2) {
		if _, stamped := shot.Stamps[pair[1]]; stamped && pair[0] == "U" {
			absent = append(absent, pair[1])
		}
	}
	if err := s.updateIndex(ctx, absent, "--force-remove"); err != nil {
		return snapshot{}, err
	}
	if err := s.updateIndex(ctx, present, "--add", "--remove", "--replace"); err != nil {
		return snapshot{}, err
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
func (s shadow) filtered(ctx context.Context, names []string, in scope) (map[string]bool, error) {
	if len(names) == 0 || !in.forPatch {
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
