// Package runs turns a run's events into its result, and keeps records, logs and locks on disk,
// where every bridge of one user shares them. There is no daemon: a lock dies with its
// process, and whoever next looks at a dead run completes its record.
//
// docs/runs.md describes the folder. It is a stored format, so every later release
// must open what this one writes.
package runs

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

// The folders inside the state folder.
const (
	recordsDir       = "runs"
	activeDir        = "active"
	conversationsDir = "conversations"
	copiesDir        = "copies"
	locksDir         = "locks"
	expiryDir        = "expiry"
)

var folders = []string{recordsDir, activeDir, conversationsDir, copiesDir, locksDir, expiryDir}

// Store is the state folder. It is safe for concurrent use.
type Store struct {
	dir  string
	keep time.Duration

	// unsaved holds the files that could not be written, by path, so that a full
	// disk costs this process no answer.
	unsaved sync.Map
	// live holds this process's unfinished runs, by id.
	live sync.Map
	// displaced says that the state folder is unusable, and that dir stands in for it.
	displaced bool
}

type unsavedFile struct {
	content []byte
	expires time.Time
}

// DefaultDir is where the state folder is, unless the operator says.
func DefaultDir() string {
	if xdg := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(xdg) {
		return filepath.Join(xdg, "agy-bridge")
	}
	if local := os.Getenv("LOCALAPPDATA"); runtime.GOOS == "windows" && local != "" {
		return filepath.Join(local, "agy-bridge")
	}
	home, err := os.UserHomeDir()
	switch {
	case err != nil:
		return temporaryDir()
	case runtime.GOOS == "darwin":
		return filepath.Join(home, "Library", "Application Support", "agy-bridge")
	default:
		return filepath.Join(home, ".local", "state", "agy-bridge")
	}
}

// temporaryDir has a fixed name, so that every bridge of this user finds the same one.
func temporaryDir() string {
	return filepath.Join(os.TempDir(), fmt.Sprintf("agy-bridge-%d", os.Getuid()))
}

// Open prepares the state folder dir, in which records last for keep. It always returns
// a usable store. The error says that dir cannot be written, and what is used instead.
func Open(dir string, keep time.Duration) (*Store, error) {
	s := &Store{dir: dir, keep: keep}
	err := s.prepare()
	if err == nil {
		return s, nil
	}
	if len(s.ids(recordsDir)) > 0 && isDiskFull(err) { // Its records and locks still count.
		return s, fmt.Errorf("cannot write to the state folder: %w", err)
	}
	s.dir, s.displaced = temporaryDir(), true
	if again := s.prepare(); again != nil {
		s.dir = os.DevNull // Nothing can be made under it, so everything stays in memory.
		return s, fmt.Errorf("runs are kept only in memory: %w; %w", err, again)
	}
	return s, fmt.Errorf("runs are kept in %s, because the state folder cannot be written: %w", s.dir, err)
}

func (s *Store) prepare() error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if s.dir == temporaryDir() { // Anyone could have made it first.
		if err := checkPrivate(s.dir); err != nil {
			return err
		}
	}
	for _, name := range folders {
		if err := os.MkdirAll(s.path(name), 0o700); err != nil {
			return err
		}
	}
	if ignore, err := os.OpenFile(s.path(".gitignore"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		// If the folder is in a repository, our files must not show in a diff or a copy.
		fmt.Fprintf(ignore, "/.gitignore\n/%s/\n", strings.Join(folders, "/\n/"))
		_ = ignore.Close()
	}
	probe, err := os.CreateTemp(s.path(activeDir), "probe-")
	if err != nil {
		return err
	}
	_ = probe.Close()
	_ = os.Remove(probe.Name()) // Another bridge's sweep may have been quicker.
	return nil
}

// Dir is the folder in use.
func (s *Store) Dir() string { return s.dir }

func (s *Store) path(names ...string) string {
	return filepath.Join(append([]string{s.dir}, names...)...)
}

// fileName makes any text, such as a caller's conversation id, safe as a name.
func fileName(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:16])
}

// replace writes path atomically, by way of the file temporary.
func (s *Store) replace(path, temporary string, content []byte, expires time.Time) error {
	err := os.WriteFile(temporary, content, 0o600)
	if err == nil {
		err = whileShared(func() error { return os.Rename(temporary, path) })
	}
	if err != nil {
		s.unsaved.Store(path, unsavedFile{content, expires})
		return errors.Join(err, os.RemoveAll(temporary))
	}
	s.unsaved.Delete(path)
	return nil
}

// open opens a file of the store, which may exist only in this process's memory.
func (s *Store) open(path string) (file io.ReadCloser, err error) {
	if unsaved, ok := s.unsaved.Load(path); ok {
		return io.NopCloser(bytes.NewReader(unsaved.(unsavedFile).content)), nil
	}
	if s.dir == os.DevNull {
		return nil, fs.ErrNotExist
	}
	err = whileShared(func() (err error) {
		file, err = os.Open(path)
		return err
	})
	return file, err
}

func (s *Store) read(path string) ([]byte, error) {
	file, err := s.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
