package runs

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/gofrs/flock"
)

const (
	retryEvery = 20 * time.Millisecond
	// agentGrace is how long an agent can outlive its killed server, while the supervisor stops it.
	agentGrace = 1200 * time.Millisecond
)

// Lock is held by one process at a time, and dies with it.
//
// Its file is one byte long while it is held, and is removed on release. So a free
// lock whose file has that byte was left by a process that died.
type Lock struct{ file *flock.Flock }

// Lock waits for the lock called key, and calls waiting if it is taken. The error is
// ctx's if that ends first.
func (s *Store) Lock(ctx context.Context, key string, waiting func()) (*Lock, error) {
	for first := true; ; first = false {
		if l, err := takeIfFree(ctx, s.path(locksDir, fileName(key))); l != nil || err != nil {
			return l, err
		}
		if first {
			waiting()
		}
		if err := sleep(ctx, retryEvery); err != nil {
			return nil, err
		}
	}
}

// takeIfFree is tryLock, but first lets the agent of a holder that died be stopped.
func takeIfFree(ctx context.Context, path string) (*Lock, error) {
	l, abandoned, err := tryLock(path)
	if abandoned {
		if err := sleep(ctx, agentGrace); err != nil {
			_ = l.file.Unlock() // The mark stays, for whoever comes next.
			return nil, err
		}
	}
	return l, err
}

// tryLock returns a nil lock and no error if another holder has it.
func tryLock(path string) (_ *Lock, abandoned bool, _ error) {
	for {
		file, locked := flock.New(path), false
		err := whileShared(func() (err error) {
			locked, err = file.TryLock()
			return err
		})
		if err != nil || !locked {
			return nil, false, err
		}
		held, heldErr := file.Stat()
		named, namedErr := os.Stat(path)
		if heldErr == nil && namedErr == nil && os.SameFile(held, named) {
			_ = os.Truncate(path, 1) // Without the mark, the lock still excludes.
			return &Lock{file}, held.Size() > 0, nil
		}
		// The last holder removed the file after we had opened it, so ours locks nothing.
		if err := errors.Join(heldErr, file.Unlock()); err != nil {
			return nil, false, err
		}
	}
}

// Release frees the lock, which may be nil.
func (l *Lock) Release() {
	switch {
	case l == nil:
	case canRemoveOpenFile:
		_ = os.Remove(l.file.Path())
		_ = l.file.Unlock()
	default:
		_ = os.Truncate(l.file.Path(), 0)
		_ = l.file.Unlock()
		_ = os.Remove(l.file.Path()) // This fails if the next holder has it open, and that one will remove it.
	}
}

// isHeld looks at a lock without making its file, or getting in another look's way.
func isHeld(path string) bool {
	file := flock.New(path, flock.SetFlag(os.O_RDONLY))
	free, err := file.TryRLock()
	_ = file.Unlock()
	return err == nil && !free
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
