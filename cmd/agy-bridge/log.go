package main

import (
	"bytes"
	"os"
	"sync"
	"time"
)

const logWait = 100 * time.Millisecond

// logSink is stderr, but drops lines while a write is stuck. A client that never
// reads our stderr would otherwise stop every call once the pipe was full.
type logSink struct{ writing sync.Mutex }

func (s *logSink) Write(line []byte) (int, error) {
	if s.writing.TryLock() {
		written := make(chan struct{})
		go func(line []byte) {
			defer close(written)
			defer s.writing.Unlock()
			_, _ = os.Stderr.Write(line)
		}(bytes.Clone(line))
		select {
		case <-written:
		case <-time.After(logWait):
		}
	}
	return len(line), nil
}
