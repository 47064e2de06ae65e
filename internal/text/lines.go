package text

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// Lines splits a stream into lines. Unlike bufio.Scanner it carries on after a
// line that is too long, and lets a large buffer go at the next short line.
type Lines struct {
	reader   *bufio.Reader
	limit    int
	skipping bool         // inside a line already reported as too long
	long     bytes.Buffer // shared by a run of lines that do not fit in reader
}

// NewLines reads lines of up to limit bytes from r.
func NewLines(r io.Reader, limit int) *Lines {
	return &Lines{reader: bufio.NewReaderSize(r, min(limit, 64<<10)), limit: limit}
}

// Next returns the next line that is not blank, without surrounding white space
// or a byte order mark. The slice is valid until the next call.
//
// A line past the limit gives its start and ErrTooLong, without waiting for its end.
func (l *Lines) Next() ([]byte, error) {
	for {
		line, err := l.read()
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		switch {
		case errors.Is(err, ErrTooLong):
			return line, err
		case len(line) > 0:
			return line, nil // a last line needs no newline
		case err != nil:
			return nil, err
		}
	}
}

func (l *Lines) read() ([]byte, error) {
	l.long.Reset()
	for {
		part, err := l.reader.ReadSlice('\n')
		part = bytes.TrimSuffix(part, []byte("\n"))
		unfinished := errors.Is(err, bufio.ErrBufferFull)
		switch {
		case l.skipping && unfinished:
			continue
		case l.skipping:
			l.skipping = false
			return nil, err
		case l.long.Len() == 0 && !unfinished:
			l.long = bytes.Buffer{}
			return part, err
		}
		if l.long.Len()+len(part) > l.limit {
			l.skipping = unfinished
			return l.long.Bytes()[:l.reader.Size()], ErrTooLong
		}
		l.long.Write(part)
		if !unfinished {
			return l.long.Bytes(), err
		}
	}
}
