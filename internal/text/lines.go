package text

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
)

// Lines splits a stream into lines. Unlike bufio.Scanner it carries on after a
// line that is too long, and holds no large buffer between lines.
type Lines struct {
	reader   *bufio.Reader
	limit    int
	skipping bool // The reader is inside a line that was reported as too long.
	unended  bool
}

// NewLines reads lines of up to limit bytes from r.
func NewLines(r io.Reader, limit int) *Lines {
	return &Lines{reader: bufio.NewReaderSize(r, min(limit, 64<<10)), limit: limit}
}

// Next returns the next line that is not blank, without its line ending or a byte
// order mark. The slice is valid until the next call.
//
// A line past the limit gives its start and ErrTooLong, without waiting for its end.
func (l *Lines) Next() ([]byte, error) {
	for {
		line, err := l.read()
		l.unended = err != nil
		line = bytes.TrimRight(TrimBOM(line), "\r")
		switch {
		case errors.Is(err, ErrTooLong):
			return line, err
		case len(bytes.TrimSpace(line)) > 0:
			return line, nil // A last line needs no newline.
		case err != nil:
			return nil, err
		}
	}
}

// Unended reports whether the line that Next last returned came without a newline.
func (l *Lines) Unended() bool { return l.unended }

// read gathers a long line in chunks. One growing buffer would take twice the
// limit before it showed that an endless line is too long.
func (l *Lines) read() ([]byte, error) {
	var chunks [][]byte
	for size := 0; ; {
		part, err := l.reader.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		unfinished := errors.Is(err, bufio.ErrBufferFull)
		size += len(part)
		switch {
		case l.skipping && unfinished:
		case l.skipping:
			l.skipping = false
			return nil, err
		case chunks == nil && !unfinished:
			return part, err
		case chunks != nil && size > l.limit:
			l.skipping = unfinished
			return chunks[0], ErrTooLong
		case unfinished:
			chunks = append(chunks, bytes.Clone(part))
		default:
			return slices.Concat(append(chunks, part)...), err
		}
	}
}
