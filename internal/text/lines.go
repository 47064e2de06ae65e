package text

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"weak"
)

// Lines splits a stream into lines. Unlike bufio.Scanner it carries on after a
// line that is too long, and holds no large buffer between lines.
type Lines struct {
	reader   *bufio.Reader
	limit    int
	skipping bool // The reader is inside a line that was reported as too long.
	unended  bool
	// long is the buffer of the last long line, until the collector wants it. To use it again keeps a
	// flood of such lines from piling up garbage.
	long weak.Pointer[[]byte]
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

// read gathers a long line in chunks, of which the first fills any buffer that is left over. One growing
// buffer would take twice the limit before it showed that an endless line is too long.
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
			return chunks[0][:min(len(chunks[0]), l.reader.Size())], ErrTooLong
		case unfinished:
			chunks = l.addChunk(chunks, part)
		default:
			return l.join(l.addChunk(chunks, part)), err
		}
	}
}

func (l *Lines) addChunk(chunks [][]byte, part []byte) [][]byte {
	if buffer := l.long.Value(); chunks == nil && buffer != nil {
		chunks = [][]byte{(*buffer)[:0]}
	}
	if len(chunks) == 1 && len(chunks[0])+len(part) <= cap(chunks[0]) {
		return [][]byte{append(chunks[0], part...)}
	}
	return append(chunks, bytes.Clone(part))
}

func (l *Lines) join(chunks [][]byte) []byte {
	line := chunks[0]
	if len(chunks) > 1 {
		line = slices.Concat(chunks...)
	}
	l.long = weak.Make(&line)
	return line
}
