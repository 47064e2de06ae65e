package answer

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
)

// The budget for one validation. Both parts grow with the size of the value.
const (
	baseTime      = time.Second
	timePerByte   = time.Second / (1 << 20)
	baseMemory    = 96 << 20
	memoryPerByte = 32
	maxMemory     = 400 << 20 // a stack of 512 MiB could not double again
)

func timeFor(size int) time.Duration { return baseTime + time.Duration(size)*timePerByte }

// budget ends a validation that takes too much time or memory. The validator can
// take exponential amounts of both and has no way to be stopped, so the hooks that
// we plant in it call step, which panics, and spend recovers.
type budget struct {
	mu       sync.Mutex // the hooks are shared, so one validation runs at a time
	steps    int
	deadline time.Time

	memory  uint64
	ceiling uint64
	weighed time.Time

	outcomes map[visit]error // see remembered
}

// spend runs work for a value of size bytes, and says why if it did not finish.
func (b *budget) spend(size int, work func()) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.weighed = time.Now()
	b.deadline = b.weighed.Add(timeFor(size))
	b.memory, b.ceiling = min(baseMemory+uint64(size)*memoryPerByte, maxMemory), 0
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
	used := memoryInUse()
	if b.ceiling == 0 {
		b.ceiling = used + b.memory
	}
	if used > b.ceiling {
		runtime.GC() // garbage is not charged
		if memoryInUse() > b.ceiling-b.memory/4 {
			panic(errOutOfMemory)
		}
	}
}

// memoryInUse counts stacks too: a chain of references recurses, and an overflow cannot be recovered from.
func memoryInUse() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() + samples[1].Value.Uint64()
}
