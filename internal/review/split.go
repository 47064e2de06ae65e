package review

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"agy-bridge/internal/text"
)

const (
	// MaxPartBytes is the size of the largest message of a review. A model that could take more would see less of it.
	MaxPartBytes = 190_000
	// MinRoom is the least room for the diff that makes parts worth their cost.
	MinRoom = 50_000
	// maxHeaderBytes allows for a file's header with the longest paths.
	maxHeaderBytes = MinRoom / 2
)

// A Part is a stretch of a diff's file. It holds only the place, so that a waiting review takes no memory.
type Part struct {
	// header comes first, if the stretch starts in the middle of a changed file.
	header     string
	start, end int64
}

// Text reads the part from the diff's file.
func (p Part) Text(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var s strings.Builder
	s.Grow(p.size())
	s.WriteString(p.header)
	_, err = io.CopyN(&s, io.NewSectionReader(file, p.start, p.end-p.start), p.end-p.start)
	return s.String(), err
}

func (p Part) size() int { return len(p.header) + int(p.end-p.start) }

// Whole returns the one part that is all of a diff of this size.
func Whole(size int) Part { return Part{end: int64(size)} }

// Split cuts a diff into parts of at most room bytes: between files where it can, else at the end
// of a line, else between two characters. Each byte is in exactly one part.
func Split(diff io.ReadSeeker, room int) ([]Part, error) {
	sizes, err := fileSizes(diff)
	if err == nil {
		_, err = diff.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, err
	}
	s, lines := &splitter{room: room}, bufio.NewReaderSize(diff, 2*room)
	for _, size := range sizes {
		free := room - s.open.size()
		startsHere := size <= free || size > room && free >= maxHeaderBytes // The second kind must be cut anyway.
		if !startsHere {
			s.cut("")
		}
		s.at = position{}
		for size > 0 {
			line, err := peekLine(lines, room)
			if err != nil {
				return nil, err
			}
			taken, _ := lines.Discard(s.add(line)) // They are in the buffer.
			size -= taken
		}
	}
	return append(s.parts, s.open), nil
}

// fileSizes returns the length of each file's diff. No other line can start as a header does.
func fileSizes(diff io.Reader) (sizes []int, _ error) {
	lines := bufio.NewReader(diff)
	for startsLine := true; ; {
		piece, err := lines.ReadSlice('\n')
		if startsLine && bytes.HasPrefix(piece, []byte("diff --git ")) || sizes == nil {
			sizes = append(sizes, 0)
		}
		sizes[len(sizes)-1] += len(piece)
		startsLine = err == nil
		switch {
		case errors.Is(err, io.EOF):
			return sizes, nil
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
}

// peekLine returns the next line, or the first limit bytes of a longer one.
func peekLine(r *bufio.Reader, limit int) ([]byte, error) {
	ahead, err := r.Peek(limit)
	if len(ahead) == 0 {
		return nil, err
	}
	if end := bytes.IndexByte(ahead, '\n'); end >= 0 {
		return ahead[:end+1], nil
	}
	return ahead, nil
}

// splitter fills parts line by line.
type splitter struct {
	room  int
	parts []Part
	open  Part
	at    position
}

// cut ends the open part, and starts one with this header.
func (s *splitter) cut(header string) {
	s.parts = append(s.parts, s.open)
	s.open = Part{header, s.open.end, s.open.end}
}

// add takes as much of a line as it can, and returns how much that was.
func (s *splitter) add(line []byte) int {
	if free := s.room - s.open.size(); len(line) > free {
		header := s.at.describe(line)
		if fitsAlone := len(header)+len(line) <= s.room; fitsAlone || free < maxHeaderBytes {
			s.cut(header)
		}
	}
	if free := s.room - s.open.size(); len(line) > free {
		start, _ := text.Cut(string(line), free)
		line = line[:len(start)]
	}
	s.open.end += int64(len(line))
	s.at.advance(line)
	return len(line)
}

// position is a place in one file's diff, with what a reader who starts there must be told.
type position struct {
	// header is the file's lines before its first hunk.
	header string
	inHunk bool
	// oldLine and newLine number the next line on each side.
	oldLine, newLine int
	// column is the first byte of a line that has been taken in part, and is otherwise 0.
	column byte
}

var hunkHeader = text.Pattern(`^@@ -(\d+)\S* \+(\d+)`)

func (p *position) advance(piece []byte) {
	if p.column == 0 {
		p.column = piece[0]
		if p.column == '@' {
			if numbers := hunkHeader().FindSubmatch(piece); numbers != nil {
				p.inHunk = true
				p.oldLine, _ = strconv.Atoi(string(numbers[1])) // They are git's own digits.
				p.newLine, _ = strconv.Atoi(string(numbers[2]))
			}
		}
	}
	if !p.inHunk && len(p.header)+len(piece) <= maxHeaderBytes {
		p.header += string(piece)
	}
	if piece[len(piece)-1] != '\n' {
		return
	}
	if p.column == ' ' || p.column == '-' {
		p.oldLine++
	}
	if p.column == ' ' || p.column == '+' {
		p.newLine++
	}
	p.column = 0
}

// describe returns the header of a part that starts here, with next.
func (p *position) describe(next []byte) string {
	switch {
	case p.column != 0:
		return fmt.Sprintf("%s@@ -%d +%d @@ (the rest of a long line)\n%c", p.header, p.oldLine, p.newLine, p.column)
	case !p.inHunk || next[0] == '@':
		return p.header
	default:
		return fmt.Sprintf("%s@@ -%d +%d @@ (continued)\n", p.header, p.oldLine, p.newLine)
	}
}
