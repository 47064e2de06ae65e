package runs

import (
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A release removes the lock's file, so a rival that opened it just before would lock a file that nobody else can see.
func TestALockExcludesWhileItsFileComesAndGoes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	var holders, overlaps atomic.Int32
	var rivals sync.WaitGroup
	for range 8 {
		rivals.Go(func() {
			for taken := 0; taken < 300; {
				l, _, err := tryLock(path)
				if err != nil {
					t.Error(err)
					return
				}
				if l == nil {
					continue
				}
				taken++
				if holders.Add(1) > 1 {
					overlaps.Add(1)
				}
				runtime.Gosched()
				holders.Add(-1)
				l.Release()
			}
		})
	}
	rivals.Wait()
	assert.Zero(t, overlaps.Load())
}
