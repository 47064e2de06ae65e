package proc

import (
	"errors"
	"sync"

	"agy-bridge/internal/text"
)

const (
	maxStderrLine = 16 << 10
	marker        = "\x00proc.sync\x00"
)

// stderr delivers a program's standard error line by line.
//
// It is a different pipe from stdout, so having read an answer there says nothing
// of how far we are here. To catch up we write a marker into the pipe ourselves
// and wait for it to come out.
type stderr struct {
	pipe
	mu     sync.Mutex // Only one marker may be in the pipe at a time.
	marked chan struct{}
}

func readStderr(p pipe, onLine func(string)) *stderr {
	s := &stderr{pipe: p, marked: make(chan struct{}, 1)}
	go func() {
		defer close(s.marked)
		lines := text.NewLines(p.r, maxStderrLine)
		for {
			line, err := lines.Next()
			switch {
			case err != nil && !errors.Is(err, text.ErrTooLong):
				return
			case string(line) != marker:
				onLine(string(line))
			case len(s.marked) == 0:
				s.marked <- struct{}{}
			}
		}
	}()
	return s
}

func (s *stderr) sync() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.w.WriteString("\n" + marker + "\n"); err == nil {
		<-s.marked
	}
}

func (s *stderr) close() {
	s.sync()
	closeAll(s.w, s.r)
}
