package answer

import (
	"errors"
	"fmt"
	"runtime/metrics"
	"sync"
	"time"
)

// The budget for one validation. Both parts grow with the size of the value.
const (
	baseTime      = time.Second
	timePerByte   = time.Second / (2 << 20)
	baseMemory    = 64 << 20
	memoryPerByte = 48
)

// budget ends a validation that takes too much time or memory. The validator can
// take exponential amounts of both and has no way to be stopped, so the hooks that
// we plant in it call step, which panics, and spend recovers.
type budget struct {
	mu       sync.Mutex // the hooks are shared, so one validation runs at a time
	steps    int
	deadline time.Time

	memory    uint64
	heapLimit uint64
	weighed   time.Time

	outcomes map[visit]error // see remembered
}

// spend runs work for a value of size bytes, and says why if it did not finish.
func (b *budget) spend(size int, work func()) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.weighed = time.Now()
	b.deadline = b.weighed.Add(baseTime + time.Duration(size)*timePerByte)
	b.memory, b.heapLimit = baseMemory+uint64(size)*memoryPerByte, 0
	b.outcomes = map[visit]error{}
	defer func() {
		b.outcomes = nil
		if reason := recover(); reason != nil {
			err = fmt.Errorf("%v", reason)
		}
	}()
	work()
	return nil
}

var (
	errOutOfTime   = errors.New("it takes too long")
	errOutOfMemory = errors.New("it takes too much memory")
)

// step is cheap: it reads the clock seldom, and the heap only once work drags on.
func (b *budget) step() {
	if b.steps++; b.steps%16 != 0 || time.Since(b.weighed) < 5*time.Millisecond {
		return
	}
	if b.weighed = time.Now(); b.weighed.After(b.deadline) {
		panic(errOutOfTime)
	}
	// Live bytes as of the last collection, so that garbage is not charged.
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	live := heap[0].Value.Uint64()
	if b.heapLimit == 0 {
		b.heapLimit = live + b.memory
	}
	if live > b.heapLimit {
		panic(errOutOfMemory)
	}
}
