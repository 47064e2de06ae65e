// Package files reads the workspace's files for an agent, within the limits that the agent itself has.
//
// A Scope reads one file (scope.go), or those that patterns pick (select.go). The agent
// is shown a text, and must open a binary itself (show.go).
package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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
	ErrMissing  = errors.New("does not exist")
	ErrOutside  = errors.New("leads out of the workspace")
	ErrDenied   = errors.New("is denied by a read_file rule in agy's settings")
	ErrNoFile   = errors.New("is not a regular file")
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
	if name == "" {
		return "", ErrMissing
	}
	path := s.absolute(name)
	resolved := paths.Resolve(path)
	if !s.holds(resolved) {
		return "", ErrOutside
	}
	if _, err := os.Stat(path); err != nil {
		return "", ErrMissing
	}
	back := agent.Relocation{From: s.Relocation.To, To: s.Relocation.From}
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

func (s Scope) holds(path string) bool {
	return slices.ContainsFunc(s.Dirs, func(dir string) bool { return paths.Inside(dir, path) })
}

// Read returns a file. Of a binary it reads only the start, and a text may have at most limit bytes.
func (s Scope) Read(name string, limit int) (File, error) {
	path, err := s.Resolve(name)
	if err != nil {
		return File{}, err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // To open a pipe could block for ever.
		return File{}, ErrNoFile
	}
	f := File{Path: path, Name: s.nameOf(name, path)}
	// UTF-16 and CRLF can take four bytes for one, and it takes a whole head to tell a binary.
	most := max(4*limit, text.HeadBytes)
	content, err := readStart(path, most+1)
	if err != nil {
		return File{}, err
	}
	if isText, _ := text.StartsAsText(bytes.NewReader(content)); !isText {
		f.IsBinary, f.IsImage = true, strings.HasPrefix(http.DetectContentType(content), "image/")
		return f, nil
	}
	if len(content) > most {
		return File{}, ErrTooLarge
	}
	if f.Text = strings.ReplaceAll(text.ForMessage(content), "\r\n", "\n"); len(f.Text) > limit {
		return File{}, ErrTooLarge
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

func readStart(path string, size int) (content []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, int64(size)))
	}
	if problem, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot be read: %w", problem.Err)
	}
	return content, err
}
