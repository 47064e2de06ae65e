package runs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"agy-bridge/internal/paths"
)

const secondsInADay = 24 * 60 * 60

// expireAt leaves a marker, expiry/DAY/SECOND.FOLDER.NAME, so that a sweep finds
// what is due without reading what is not.
func (s *Store) expireAt(at time.Time, folder, name string) error {
	second := at.Unix() + 1
	day := s.path(expiryDir, strconv.FormatInt(second/secondsInADay, 10))
	if err := os.MkdirAll(day, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(day, strconv.FormatInt(second, 10)+"."+folder+"."+name), nil, 0o600)
}

// Abandoned lists the runs that left files behind when their process died.
func (s *Store) Abandoned() (ids []string) {
	for _, id := range s.ids(activeDir) {
		if !s.Alive(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Sweep removes what has expired, and the locks of dead processes. Its work does not
// grow with the records that stay. Whatever it cannot remove waits for the next sweep.
func (s *Store) Sweep(ctx context.Context) {
	for path, file := range s.unsaved.Range {
		if file.(unsavedFile).expires.Before(time.Now()) {
			s.unsaved.Delete(path)
		}
	}
	now := time.Now().Unix()
	for _, day := range names(s.path(expiryDir)) {
		number, err := strconv.ParseInt(day, 10, 64)
		if err != nil || number > now/secondsInADay {
			continue
		}
		for _, marker := range names(s.path(expiryDir, day)) {
			parts := strings.SplitN(marker, ".", 3)
			second, err := strconv.ParseInt(parts[0], 10, 64)
			if err == nil && len(parts) == 3 && second <= now && ctx.Err() == nil &&
				s.expire(parts[1], parts[2]) == nil {
				_ = os.Remove(s.path(expiryDir, day, marker))
			}
		}
		if number < now/secondsInADay {
			_ = os.Remove(s.path(expiryDir, day))
		}
	}

	for _, name := range names(s.path(activeDir)) {
		if strings.HasPrefix(name, "probe-") {
			_ = os.Remove(s.path(activeDir, name))
		}
	}
	var clearing sync.WaitGroup
	for _, name := range names(s.path(locksDir)) {
		if path := s.path(locksDir, name); !isHeld(path) {
			clearing.Go(func() {
				l, _ := takeIfFree(ctx, path)
				l.Release()
			})
		}
	}
	clearing.Wait()
}

// expire removes what a marker names, unless it has been renewed since.
func (s *Store) expire(folder, name string) error {
	if folder == conversationsDir {
		stored, err := s.readConversation(name)
		if mayBeLive(err) || stored.Expires.After(time.Now()) {
			return err
		}
		return os.RemoveAll(s.conversationPath(name))
	}
	summary, err := s.readSummary(name)
	if mayBeLive(err) || err == nil && !summary.expired() {
		return err
	}
	if s.CopyOwner(summary.Copy) == name {
		if err := errors.Join(paths.RemoveAll(s.CopyDir(summary.Copy)),
			os.Remove(s.CopyDir(summary.Copy)+copyOwnerSuffix)); err != nil {
			return err
		}
	}
	var failures error
	for _, path := range []string{s.patchPath(name), s.ChangesDir(name), s.breachesDir(name), s.AnswersPath(name),
		s.InheritedPath(name), s.logPath(name), s.recordPath(name)} {
		failures = errors.Join(failures, os.RemoveAll(path))
	}
	return failures
}

// mayBeLive reports whether a file that could not be read may be sound all the same.
func mayBeLive(err error) bool {
	_, isSystemError := errors.AsType[*fs.PathError](err)
	return errors.Is(err, errNewer) || isSystemError && !errors.Is(err, fs.ErrNotExist)
}

// names lists a folder, in no order. One that cannot be read has none to show.
func names(dir string) []string {
	file, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer file.Close()
	all, _ := file.Readdirnames(0)
	return all
}
