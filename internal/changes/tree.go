package changes

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"agy-bridge/internal/paths"
)

// tree is a working tree as a move finds it. It follows no link, not even one that stays inside.
type tree struct {
	*os.Root
	// listings has the kind of each entry of the folders that have been read, by its exact name. Where
	// names ignore case, asking for one name could otherwise find another.
	listings map[string]map[string]Kind
}

func openTree(root string) (*tree, error) {
	if resolved, _ := paths.ResolveDir(root); resolved != root {
		return nil, fmt.Errorf("the working tree %q is gone, or was replaced by a link", root)
	}
	opened, err := os.OpenRoot(root)
	if err != nil {
		return nil, err
	}
	return &tree{opened, map[string]map[string]Kind{}}, nil
}

// list returns the entries of dir, which is known to be a folder.
func (t *tree) list(dir string) (map[string]Kind, error) {
	if listing, found := t.listings[dir]; found {
		return listing, nil
	}
	file, err := t.Open(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := file.ReadDir(-1)
	if err != nil {
		return nil, err
	}
	listing := make(map[string]Kind, len(entries))
	for _, entry := range entries {
		listing[entry.Name()] = Describe(entry.Type()).Kind
	}
	t.listings[dir] = listing
	return listing, nil
}

// found is what a tree has at a name.
type found struct {
	// content has no span.
	content Content
	// info is nil if there is nothing.
	info fs.FileInfo
	// folder is the nearest folder above that exists.
	folder string
	// obstacle, if it is not empty, is a file or a link that stands where a folder above should be.
	obstacle string
}

// find looks for name, one level at a time.
func (t *tree) find(name string) (f found, err error) {
	f.folder = "."
	for level := range strings.SplitSeq(name, "/") {
		listing, err := t.list(f.folder)
		if err != nil {
			return f, err
		}
		here := path.Join(f.folder, level)
		switch kind := listing[level]; {
		case kind == Absent:
			return f, nil
		case here == name:
		case kind == Dir:
			f.folder = here
		default:
			f.obstacle = here
			return f, nil
		}
	}
	if f.info, err = t.Lstat(name); err != nil {
		return f, err
	}
	f.content = Describe(f.info.Mode())
	if !f.content.HasBytes() {
		return f, nil
	}
	source, err := t.open(name, f.content.Kind)
	if err != nil {
		return f, err
	}
	defer source.Close()
	f.content.Sum, err = Sum(source)
	return f, err
}

// open returns the bytes of a file, or the target of a link.
func (t *tree) open(name string, kind Kind) (io.ReadCloser, error) {
	if kind == Link {
		target, err := t.Readlink(name)
		return io.NopCloser(strings.NewReader(target)), err
	}
	return t.Open(name)
}

// stillHas reports whether the file or link that was found at name is as it was then.
func (t *tree) stillHas(name string, f found) bool {
	now, err := t.Lstat(name)
	return err == nil && os.SameFile(now, f.info) && now.Mode() == f.info.Mode() &&
		now.Size() == f.info.Size() && now.ModTime().Equal(f.info.ModTime())
}
