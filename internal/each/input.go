package each

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"time"

	"golang.org/x/sync/semaphore"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

const (
	// MaxLineBytes is more than any agent takes in one message.
	MaxLineBytes = 1 << 20
	// The input is read this far ahead, so that a progress bar learns the length of most jobs early.
	linesAhead, bytesAhead = 8192, 4 * MaxLineBytes
	// inputPatience is how long a short group waits for more lines.
	inputPatience = time.Second
	// maxGroupLines bounds a group that is mostly answers copied from an earlier output.
	maxGroupLines = 1000
)

// source is the input, being read ahead.
type source struct {
	lines chan Line
	room  *semaphore.Weighted

	// ended is closed after lines is. count and err can be read then.
	ended chan struct{}
	count int
	err   error
}

func (j *Job) read(ctx context.Context, input io.Reader) *source {
	s := &source{lines: make(chan Line, linesAhead), room: semaphore.NewWeighted(bytesAhead), ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		defer close(s.lines)
		for lines := text.NewLines(text.Decode(input), MaxLineBytes); ; s.count++ {
			item, err := lines.Next()
			if err != nil && !errors.Is(err, text.ErrTooLong) {
				if !errors.Is(err, io.EOF) {
					s.err = err
				}
				return
			}
			if s.count == 0 && lines.Unended() && bytes.ContainsRune(item, '\r') {
				s.err = errors.New("its lines end in CR alone; save it with LF or CRLF endings")
				return
			}
			line := j.newLine(string(item), err != nil)
			if s.room.Acquire(ctx, int64(len(line.Item))) != nil {
				return
			}
			select {
			case s.lines <- line:
			case <-ctx.Done():
				return
			}
		}
	}()
	return s
}

// newLine settles at once an item that has an earlier answer, or that no message could hold.
func (j *Job) newLine(item string, isCut bool) Line {
	line := Line{Item: item, Question: j.hash}
	if isCut || len(rawjson.Quote(item)) > j.question.Room {
		line.Error = fault.New(fault.InvalidArgument, "the line is too long: beside this prompt a message has room for %d bytes", j.question.Room).
			WithHint("Save it to a file, and make the file's path the item.")
	} else {
		line.StructuredOutput = j.earlier[sha256.Sum256([]byte(item))]
	}
	return line
}

// nextGroup returns lines of which at most one turn's worth are open, or nil at the end.
func (j *Job) nextGroup(ctx context.Context, s *source) (lines []Line) {
	var pause <-chan time.Time
	timer := time.NewTimer(inputPatience)
	for open, size := 0, 0; open < j.config.ItemsPerTurn && len(lines) < maxGroupLines && size < j.question.Room && ctx.Err() == nil; {
		select {
		case line, more := <-s.lines:
			if !more {
				return lines
			}
			s.room.Release(int64(len(line.Item)))
			lines, size = append(lines, line), size+len(line.Item)
			if line.isOpen() {
				open++
			}
			timer.Reset(inputPatience)
			pause = timer.C
		case <-pause:
			return lines
		case <-ctx.Done():
		}
	}
	return lines
}
