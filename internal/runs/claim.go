package runs

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Claim is the right to write one run's files. While a process holds it, the run is alive.
type Claim struct {
	ID    string
	store *Store
	lock  *Lock
	keep  time.Duration
}

func (s *Store) activePath(id, suffix string) string { return s.path(activeDir, id+suffix) }

// The files of a run that is alive, by suffix.
const (
	lockSuffix      = ".lock"
	cancelSuffix    = ".cancel"
	scratchSuffix   = ".scratch"
	recordSuffix    = ".record"
	noteSuffix      = ".conversation"
	copyOwnerSuffix = ".owner"
)

// NewClaim begins a run. If its lock cannot be made, the first Save will say why.
func (s *Store) NewClaim() *Claim {
	stamp := strings.Replace(time.Now().UTC().Format("20060102-150405.000"), ".", "", 1)
	c := &Claim{ID: "run-" + stamp + "-" + strings.ToLower(rand.Text()[:8]), store: s, keep: s.keep}
	for { // A sweep can take the new lock for a moment.
		var err error
		if c.lock, _, err = tryLock(s.activePath(c.ID, lockSuffix)); c.lock != nil || err != nil {
			return c
		}
		time.Sleep(time.Millisecond)
	}
}

// Adopt claims a run whose process has died, once its agent has stopped. It returns
// nil if the run is alive, or another process has adopted it.
func (s *Store) Adopt(ctx context.Context, id string) (*Claim, error) {
	l, err := takeIfFree(ctx, s.activePath(id, lockSuffix))
	if l == nil {
		return nil, err
	}
	c := &Claim{ID: id, store: s, lock: l, keep: s.keep}
	if run, err := s.readRun(id); err == nil { // It lasts as long as its own server meant it to.
		c.keep = run.Expires.Sub(run.Updated)
	}
	return c, nil
}

// Alive reports whether some process holds the run's claim.
func (s *Store) Alive(id string) bool { return isHeld(s.activePath(id, lockSuffix)) }

// AskToCancel leaves word for the process that holds a run's claim.
func (s *Store) AskToCancel(id string) error {
	return os.WriteFile(s.activePath(id, cancelSuffix), nil, 0o600)
}

// CancelAsked reports whether another process wants the run stopped.
func (c *Claim) CancelAsked() bool {
	_, err := os.Stat(c.store.activePath(c.ID, cancelSuffix))
	return err == nil
}

// Scratch names a private folder, not yet made, that goes when the claim is released.
func (c *Claim) Scratch() string { return c.store.activePath(c.ID, scratchSuffix) }

// PatchPath names the run's patch, which lasts as long as its record.
func (c *Claim) PatchPath() string { return c.store.patchPath(c.ID) }

func (s *Store) patchPath(id string) string { return s.path(recordsDir, id+".patch") }

// Save replaces the run's record. After an error, only this process can load it.
func (c *Claim) Save(run Run, result jsontext.Value) error {
	run.ID, run.Updated = c.ID, time.Now().UTC()
	run.Expires = run.Updated.Add(c.keep)
	content, err := json.Marshal(Record{formatVersion, run, result}, jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))
	if err != nil {
		return err
	}
	if run.Status != Running {
		err = c.store.expireAt(run.Expires, recordsDir, c.ID)
	}
	return errors.Join(err, c.store.replace(c.store.recordPath(c.ID), c.store.activePath(c.ID, recordSuffix), content, run.Expires))
}

// Release removes all that the run needed only while it was alive.
func (c *Claim) Release() {
	for _, suffix := range []string{scratchSuffix, cancelSuffix, recordSuffix, noteSuffix} {
		_ = os.RemoveAll(c.store.activePath(c.ID, suffix)) // What stays is tried again by a sweep.
	}
	c.lock.Release()
}

// CopyDir names the folder of a copy.
func (s *Store) CopyDir(name string) string { return s.path(copiesDir, name) }

// KeepCopy makes a copy last as long as this run's record, in place of an earlier run's.
func (c *Claim) KeepCopy(name string) error {
	return os.WriteFile(c.store.CopyDir(name)+copyOwnerSuffix, []byte(c.ID), 0o600)
}

// OwnsCopy reports whether a run was the last to use a copy.
func (s *Store) OwnsCopy(id, name string) bool {
	owner, err := os.ReadFile(s.CopyDir(name) + copyOwnerSuffix)
	return err == nil && idPattern.MatchString(name) && string(owner) == id
}
