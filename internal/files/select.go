package files

import (
	"context"
	"errors"
	"fmt"
	"os"

	"agy-bridge/internal/pattern"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// A Selection is the files that some patterns pick, each once, in the patterns' order.
type Selection struct {
	Files []File
	// Skipped says of each file that a glob or a folder passed over why it did.
	Skipped []string

	seen    map[string]bool
	ignores workspace.Ignores
	// room is how many more bytes of a message the texts may take, and headingRoom how many their headings may.
	room, headingRoom int
}

// Select reads the files that patterns pick. It fails with ErrTooLarge once they would take over limit bytes.
// Its errors follow the name of the argument in a sentence.
func (s Scope) Select(ctx context.Context, patterns []string, limit int) (*Selection, error) {
	set, err := pattern.Compile(patterns, s.Dirs[0], s.Relocation.Path)
	if err != nil {
		return nil, err
	}
	found := &Selection{seen: map[string]bool{}, room: limit, headingRoom: limit / 4}
	for _, include := range set.Includes {
		if info, statErr := os.Stat(include.Dir); !include.IsGlob() && (statErr != nil || !info.IsDir()) {
			err = found.addNamed(s, set, include)
		} else {
			err = found.addMatches(ctx, s, set, include)
		}
		if err != nil {
			return nil, err
		}
	}
	if found.Files == nil {
		return nil, errors.New("excludes every file that it matches")
	}
	return found, nil
}

func (found *Selection) addNamed(s Scope, set *pattern.Set, include pattern.Pattern) error {
	if set.Excludes(include.Path) {
		return nil
	}
	if err := found.add(s, include.Path); err != nil {
		return fmt.Errorf("%q %w", include.Text, err)
	}
	return nil
}

func (found *Selection) addMatches(ctx context.Context, s Scope, set *pattern.Set, include pattern.Pattern) error {
	dir, err := s.Resolve(include.Dir)
	if err != nil {
		return fmt.Errorf("%q %w", include.Text, err)
	}
	matched, skipped := false, len(found.Skipped)
	for path, err := range workspace.ListFiles(ctx, s.TopOf(dir), dir) {
		if err != nil {
			return fmt.Errorf("%q cannot be listed: %w", include.Text, err)
		}
		if !include.Match(path, false) {
			continue
		}
		if set.Excludes(path) {
			matched = true
			continue
		}
		err := errLeadsToIgnored
		if target := s.Locate(path); target == path || !found.isIgnored(ctx, s, target) {
			err = found.add(s, path)
		}
		switch {
		case err == nil:
			matched = true
		case errors.Is(err, ErrTooLarge):
			return fmt.Errorf("%q %w", include.Text, err)
		default:
			found.Skipped = append(found.Skipped, fmt.Sprintf("%q %v", s.nameOf(path, path), err))
		}
	}
	switch {
	case matched:
		return nil
	case len(found.Skipped) > skipped:
		return fmt.Errorf("%q matches no file that can be shown: %s", include.Text, text.List(found.Skipped[skipped:]))
	default:
		return fmt.Errorf("%q matches no file, apart from any that git ignores", include.Text)
	}
}

var errLeadsToIgnored = errors.New("leads to a file that git ignores")

func (found *Selection) isIgnored(ctx context.Context, s Scope, path string) bool {
	return s.TopOf(path) != "" && s.IsFile(path) && found.ignores.Has(ctx, s.TopOf(path), path)
}

func (found *Selection) add(s Scope, path string) error {
	if found.seen[path] {
		return nil
	}
	file, err := s.Read(path, found.room)
	if err != nil {
		return err
	}
	found.room, found.headingRoom = found.room-len(file.Text), found.headingRoom-len(file.heading())
	if found.headingRoom < 0 {
		return ErrTooLarge
	}
	found.seen[path], found.Files = true, append(found.Files, file)
	return nil
}
