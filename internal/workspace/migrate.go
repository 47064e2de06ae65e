package workspace

import (
	"context"
	"encoding/gob"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"agy-bridge/internal/changes"
	"agy-bridge/internal/paths"
)

// oldStateFile is where version 1 of the state folder describes a copy. There, the files as
// they began and as they were left are two trees in the copy's shadow.
const oldStateFile = "state.gob"

// gitBits are all that git knows of a mode.
const gitBits = fs.ModeType | 0o100

type oldState struct {
	Start struct {
		Base struct {
			Tree string
			// Stamps names the files that the tree lacks, being large or in another repository.
			Stamps map[string]struct{ Size int64 }
		}
		Nested []string
	}
	End string
	// LeftOut names the changes that End lacks. If there are any, the copy still has its files.
	LeftOut []string
}

// migrateCopy is OpenCopy for a copy in that form, which it saves in today's.
func migrateCopy(ctx context.Context, dir, root string) (*Copy, error) {
	file, err := os.Open(filepath.Join(dir, oldStateFile))
	if err != nil {
		return nil, err
	}
	var old oldState
	if err := errors.Join(gob.NewDecoder(file).Decode(&old), file.Close()); err != nil {
		return nil, err
	}
	c := &Copy{Root: copyRoot(dir, root), dir: dir, isReused: true}
	// When it was made is not known, so no stamp is trusted.
	c.state.Base = listing{Root: root, Time: time.Unix(0, 0), Made: time.Unix(0, 0)}
	if err := c.openBase(); err != nil {
		return nil, err
	}
	if err := c.migrate(ctx, old); err != nil {
		c.base.close()
		return nil, errors.New(err.Error()) // It must not read as a copy that never was.
	}
	return c, nil
}

func (c *Copy) migrate(ctx context.Context, old oldState) (err error) {
	_ = os.Remove(filepath.Join(c.dir, shadowDir, "index.lock")) // A git that was killed leaves one.
	if c.base.Entries, err = c.unpackTree(ctx, old.Start.Base.Tree); err != nil {
		return err
	}
	c.state.Left = entries{}
	if old.End != "" {
		end, err := c.unpackTree(ctx, old.End)
		if err != nil {
			return err
		}
		for _, name := range slices.Concat(c.base.Entries.names(), end.names()) {
			if was, is := c.base.Entries[name], end[name]; was.Kept && is.Kept &&
				(was.Stamp.Mode^is.Stamp.Mode)&gitBits == 0 {
				is.Stamp.Mode = was.Stamp.Mode // A private file must stay so, though git checked it out.
				end[name] = is
			}
			before, beforeErr := c.base.content(c.base.Entries[name])
			after, afterErr := c.base.content(end[name])
			if err := errors.Join(beforeErr, afterErr); err != nil {
				return err
			}
			if !before.Equal(after) && after.Kind != changes.Unknown {
				c.state.Left[name] = end[name]
			}
		}
	}

	// What the trees lack is as the copy has it, or will be as the workspace has it.
	holder := c.base.shadow
	if !c.HasFiles() {
		holder = c.original
	}
	scan := &scanner{shadow: holder, found: entries{}}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(old.Start.Base.Stamps)), c.base.Entries.names()) {
		if e := c.base.Entries[name]; !e.Kept && !e.Stamp.Mode.IsDir() {
			scan.lookUp(name)
		}
	}
	for name, e := range scan.found {
		isNested := slices.ContainsFunc(old.Start.Nested, func(dir string) bool { return paths.Inside(dir, name) })
		if slices.Contains(old.LeftOut, name) {
			e.Stamp.Modified = 0 // It has changed.
		}
		c.base.Entries[name] = entry{Stamp: e.Stamp, Nested: isNested}
	}
	return c.save()
}

// unpackTree lists a tree of the copy's shadow, and keeps its bytes. git knows neither a file's line
// endings nor its permissions, so each comes from the copy or the workspace if that still has it.
func (c *Copy) unpackTree(ctx context.Context, tree string) (entries, error) {
	checkout := filepath.Join(c.dir, partialDir)
	defer func() { _ = paths.RemoveAll(checkout) }()
	if err := errors.Join(paths.RemoveAll(checkout), os.Mkdir(checkout, 0o700)); err != nil {
		return nil, err
	}
	at := func(root string) shadow {
		s := openShadow(c.base.shadow.gitDir, root)
		s.git = s.with("GIT_INDEX_FILE=" + filepath.Join(checkout, ".git"))
		return s
	}
	s := at(checkout)
	if err := errors.Join(s.run(ctx, nil, nil, "read-tree", tree),
		s.run(ctx, nil, nil, "checkout-index", "-a")); err != nil {
		return nil, err
	}
	all, err := (&scanner{shadow: s, rules: s.frozenRules()}).scan(ctx)
	if err != nil {
		return nil, err
	}
	filtered, err := s.filtered(ctx, all.names(), anyFilter)
	if err != nil {
		return nil, err
	}

	for _, root := range []string{c.Root, c.base.Root, checkout} {
		source := at(root)
		x, _ := source.readIndex(ctx) // A folder that is gone has nothing to give.
		for name, e := range all {
			// Of a filtered file, the tree has only what the filter made.
			if e.Kept || !e.Stamp.hasBytes() || filtered[name] || root != checkout && x.unchanged[name] == "" {
				continue
			}
			e.Stamp, e.Tracked, e.Kept = source.stamp(name), true, true
			content, err := source.open(name, e.Stamp, c.base.Root)
			if err != nil {
				return nil, err
			}
			e.Span, err = c.base.pack.Add(content)
			if err := errors.Join(err, content.Close()); err != nil {
				return nil, err
			}
			all[name] = e
		}
	}
	return all, nil
}
