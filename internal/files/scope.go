// Package files reads the workspace's files for an agent, within the limits that the agent itself has.
//
// A Scope reads one file (scope.go), or those that patterns pick (select.go). The agent
// is shown a text, and must open a binary itself (show.go).
package files

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// Why a path cannot be read. Each follows its name in a sentence.
var (
	errMissing  = errors.New("does not exist")
	ErrOutside  = errors.New("leads out of the workspace")
	ErrDenied   = errors.New("is denied by a read_file rule in agy's settings")
	errNoFile   = errors.New("is not a regular file")
	ErrTooLarge = errors.New("is too large")
)

// A Scope is the part of the disk that an agent may be shown.
type Scope struct {
	// Dirs are the workspace, free of links. Names start from the first.
	Dirs []string
	// Denies picks the files that the user has forbidden, by their paths in the user's own directories.
	Denies func(path string) bool
	// Relocation is set if Dirs lie in a copy. A path in the original then stands for its place in the copy.
	Relocation agent.Relocation
	// Lent are files of the original that the agent was shown, and that its copy lacks.
	Lent []string
}

// File is a file of the workspace.
type File struct {
	// Path is absolute and free of links. Name is how the agent knows it.
	Path, Name string
	// Text, with LF line endings, is empty for a binary.
	Text              string
	IsBinary, IsImage bool
}

// Resolve returns the path, free of links, of a file or folder in the workspace.
func (s Scope) Resolve(name string) (string, error) {
	path, resolved := s.absolute(name), s.Locate(name)
	if resolved == "" || s.TopOf(resolved) == "" {
		return "", ErrOutside
	}
	back := s.Relocation.Reverse()
	if _, err := os.Stat(path); err != nil {
		if slices.Contains(s.Lent, back.Path(resolved)) {
			return back.Path(resolved), nil
		}
		return "", errMissing
	}
	if s.Denies(back.Path(filepath.Clean(path))) || s.Denies(back.Path(resolved)) {
		return "", ErrDenied
	}
	return resolved, nil
}

// absolute does not clean the path, since the system follows a link before the ".." after it.
func (s Scope) absolute(name string) string {
	if filepath.IsAbs(name) {
		return s.Relocation.Path(name)
	}
	return s.Dirs[0] + string(filepath.Separator) + name
}

// TopOf returns the directory of the workspace that holds path, or "" if none does.
func (s Scope) TopOf(path string) string {
	for _, dir := range s.Dirs {
		if paths.Inside(dir, path) {
			return dir
		}
	}
	return ""
}

// Locate returns the path, free of links, that a name leads to. There need be nothing there.
// It is empty for a name that must not be looked at.
func (s Scope) Locate(name string) string {
	if !s.mayLookAt(name) {
		return ""
	}
	return paths.Resolve(s.absolute(name))
}

// mayLookAt is false for no name, and for one on another volume, which on Windows may be another machine.
func (s Scope) mayLookAt(name string) bool {
	volume := filepath.VolumeName(name)
	return name != "" && (volume == "" || slices.ContainsFunc(s.Dirs, func(dir string) bool {
		return strings.EqualFold(filepath.VolumeName(dir), volume)
	}))
}

// IsFile reports whether a name leads to a regular file, wherever that is.
func (s Scope) IsFile(name string) bool {
	if !s.mayLookAt(name) {
		return false
	}
	info, err := os.Stat(s.absolute(name))
	return err == nil && info.Mode().IsRegular()
}

// Open opens a file of the workspace, by its path free of links.
func (s Scope) Open(name string) (*os.File, error) {
	path, err := s.Resolve(name)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // To open a pipe could block for ever.
		return nil, errNoFile
	}
	file, err := os.Open(path)
	if problem, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot be read: %w", problem.Err)
	}
	return file, err
}

// Read returns a file. Of a binary it reads only the start, and a text may have at most limit bytes.
func (s Scope) Read(name string, limit int) (File, error) {
	source, err := s.Open(name)
	if err != nil {
		return File{}, err
	}
	defer source.Close()
	f := File{Path: source.Name(), Name: s.nameOf(name, source.Name())}
	content, err := text.ReadContent(source, 2*limit) // Half of it may be the CRs that go.
	f.Text = strings.ReplaceAll(content, "\r\n", "\n")
	switch {
	case errors.Is(err, text.ErrBinary):
		head := make([]byte, 512)
		n, _ := source.ReadAt(head, 0) // Whatever it gives is enough to tell by.
		f.IsBinary, f.IsImage = true, strings.HasPrefix(http.DetectContentType(head[:n]), "image/")
	case errors.Is(err, text.ErrTooLong) || len(f.Text) > limit:
		return File{}, ErrTooLarge
	case err != nil:
		return File{}, fmt.Errorf("cannot be read: %w", err)
	}
	return f, nil
}

// nameOf names a file from the working directory, or in full if it lies elsewhere. A link keeps its own name.
func (s Scope) nameOf(name, resolved string) string {
	path := filepath.Clean(s.absolute(name))
	if paths.Resolve(path) != resolved {
		path = resolved
	}
	if relative, isInside := paths.Relative(s.Dirs[0], path); isInside {
		return relative
	}
	return path
}
