package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path"
)

// lookUp adds name to a scan that did not list it, with the folders above, if it is there to
// be found. It follows no link.
func (s *scanner) lookUp(name string) {
	if _, listed := s.found[name]; listed || name == "." || s.skips(name) {
		return
	}
	dir := path.Dir(name)
	s.lookUp(dir)
	if dir != "." && !s.found[dir].Stamp.Mode.IsDir() {
		return
	}
	e := entry{Ignored: true, Nested: s.found[dir].Nested}
	switch info, err := os.Lstat(s.shadow.path(name)); {
	case errors.Is(err, fs.ErrNotExist):
		return
	case err != nil: // It may well be there still.
		e.Stamp.Mode = fs.ModeIrregular
	// Where names ignore case, this is another file, or the scan would have it.
	case !s.found[dir].Unlisted && !s.hasExactly(dir, path.Base(name)):
		return
	default:
		e.Stamp, e.Unlisted = stampOf(info), info.IsDir()
	}
	s.found[name] = e
}

func (s *scanner) hasExactly(dir, name string) bool {
	if s.exactNames == nil {
		s.exactNames = map[string]map[string]bool{}
	}
	if s.exactNames[dir] == nil {
		s.exactNames[dir] = map[string]bool{}
		children, _ := os.ReadDir(s.shadow.path(dir)) // A folder that cannot be read has none to show.
		for _, child := range children {
			s.exactNames[dir][child.Name()] = true
		}
	}
	return s.exactNames[dir][name]
}
