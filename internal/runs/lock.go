package runs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"agy-bridge/internal/paths"

	"github.com/gofrs/flock"
)

const (
	retryEvery = 20 * time.Millisecond
	// agentGrace is how long an agent can outlive its killed server, while the supervisor stops it.
	agentGrace = 1200 * time.Millisecond
)

// fileLock is held by one process at a time, and dies with it.
//
// Its file is one byte long while it is held, and is removed on release. So a free
// lock whose file has that byte was left by a process that died.
type fileLock struct{ file *flock.Flock }

// errNoLock says that a lock's file could not be made, as on a full disk.
var errNoLock = errors.New("cannot make a lock")

// A lockKey names what a lock is for. Two overlap if one starts with the other.
type lockKey string

// latestConversation stands for whichever conversation --continue picks.
const latestConversation lockKey = "latest"

// conversationKey is the key of a conversation. An agent locks nothing itself, and two
// turns at once lose writes or hang.
func conversationKey(id string) lockKey { return lockKey("conversation-" + fileName(id)) }

// treeKey is the key of a directory that is edited. It has a short hash of each level, so that
// it overlaps the keys of the directories above and inside it, and not those of its siblings.
func treeKey(dir string) lockKey {
	const maxLevels = 26 // The key is a file's name. Deeper directories share one.
	key := lockKey("tree")
	levels := paths.Ancestors(dir)
	for _, level := range slices.Backward(levels[max(0, len(levels)-maxLevels):]) {
		key += lockKey("-" + fileName(level)[:8])
	}
	return key
}

func (k lockKey) overlapsAny(others []lockKey) bool {
	return slices.ContainsFunc(others, func(other lockKey) bool {
		return strings.HasPrefix(string(k), string(other)) || strings.HasPrefix(string(other), string(k))
	})
}

// lock waits until no process holds a lock that overlaps keys, and takes them all. If it must
// wait, it calls waiting first, and gives up if that fails. It holds none of them while it
// waits, so two callers can never each hold one that the other wants.
func (s *Store) lock(ctx context.Context, keys []lockKey, waiting func() error) (release func(), _ error) {
	for first := true; ; first = false {
		release, err := s.lockAll(ctx, keys)
		if err != nil && ctx.Err() == nil {
			return nil, fmt.Errorf("%w: %w", errNoLock, err)
		}
		if release != nil || err != nil {
			return release, err
		}
		if first {
			if err := waiting(); err != nil {
				return nil, err
			}
		}
		// Two callers can each give way to the other, and must not do so in step for ever.
		if err := sleep(ctx, retryEvery/2+rand.N(retryEvery)); err != nil {
			return nil, err
		}
	}
}

// lockAll returns nil for both if a lock is in the way.
func (s *Store) lockAll(ctx context.Context, keys []lockKey) (release func(), _ error) {
	var held []*fileLock
	release = func() {
		for _, l := range held {
			l.Release()
		}
	}
	for _, key := range keys {
		l, err := takeIfFree(ctx, s.path(locksDir, string(key)))
		if l == nil {
			release()
			return nil, err
		}
		held = append(held, l)
	}
	// Ours are in place before we look, so of two rivals at least one sees the other.
	for _, name := range names(s.path(locksDir)) {
		if key := lockKey(name); slices.Contains(keys, key) || !key.overlapsAny(keys) {
			continue
		}
		l, err := takeIfFree(ctx, s.path(locksDir, name))
		if l == nil {
			release()
			return nil, err
		}
		l.Release()
	}
	return release, nil
}

// takeIfFree is tryLock, but first lets the agent of a holder that died be stopped.
func takeIfFree(ctx context.Context, path string) (*fileLock, error) {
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
func tryLock(path string) (_ *fileLock, abandoned bool, _ error) {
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
			return &fileLock{file}, held.Size() > 0, nil
		}
		// The last holder removed the file after we had opened it, so ours locks nothing.
		if err := errors.Join(heldErr, file.Unlock()); err != nil {
			return nil, false, err
		}
	}
}

// Release frees the lock, which may be nil.
func (l *fileLock) Release() {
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
