package runs

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"time"

	"agy-bridge/internal/paths"

	"github.com/go-json-experiment/json"
)

// The states in which a run can be found, when another was needed.
var (
	ErrAlive     = errors.New("some process is at work on the run")
	ErrAbandoned = errors.New("the process that had the run has died")
)

// Claim is the right to write one run's files. While a process holds it, the run is alive.
type Claim struct {
	ID    string
	store *Store
	lock  *fileLock
	keep  time.Duration
}

func (s *Store) activePath(id, suffix string) string { return s.path(activeDir, id+suffix) }

// The files of a run that is alive, by suffix.
const (
	lockSuffix         = ".lock"
	cancelSuffix       = ".cancel"
	scratchSuffix      = ".scratch"
	recordSuffix       = ".record"
	conversationSuffix = ".conversation"
	copyOwnerSuffix    = ".owner"
)

// newClaim makes a run's id and takes its lock. If its lock cannot be made, the first save will say why.
func (s *Store) newClaim() *Claim {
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

// Adopt claims a run whose process has died, once its agent has stopped. It fails
// with ErrAlive if the run is alive, or another process has adopted it.
func (s *Store) Adopt(ctx context.Context, id string) (*Claim, error) {
	l, err := takeIfFree(ctx, s.activePath(id, lockSuffix))
	if err != nil {
		return nil, err
	}
	if l == nil {
		return nil, ErrAlive
	}
	c := &Claim{ID: id, store: s, lock: l, keep: s.keep}
	if summary, err := s.readSummary(id); err == nil { // It lasts as long as its own server meant it to.
		c.keep = summary.Expires.Sub(summary.Updated)
	}
	return c, nil
}

// Alive reports whether some process holds the run's claim.
func (s *Store) Alive(id string) bool {
	_, isOurs := s.live.Load(id) // On a full disk, ours may have no lock.
	return isOurs || isHeld(s.activePath(id, lockSuffix))
}

// Cancel asks a run to stop, whichever process has it. It does not wait.
func (s *Store) Cancel(id string) error {
	if r, ok := s.live.Load(id); ok {
		r.(*Run).Cancel()
		return nil
	}
	if !s.Alive(id) {
		return nil
	}
	return os.WriteFile(s.activePath(id, cancelSuffix), nil, 0o600)
}

// cancelAsked reports whether another process wants the run stopped.
func (c *Claim) cancelAsked() bool { return paths.Exists(c.store.activePath(c.ID, cancelSuffix)) }

// Scratch names a private folder, not yet made, that goes when the claim is released.
func (c *Claim) Scratch() string { return c.store.activePath(c.ID, scratchSuffix) }

// PatchPath names the run's patch, which lasts as long as its record.
func (c *Claim) PatchPath() string { return c.store.patchPath(c.ID) }

func (s *Store) patchPath(id string) string { return s.path(recordsDir, id+".patch") }

// ChangesDir names the folder of a run's changes, which last as long as its record.
func (s *Store) ChangesDir(id string) string { return s.path(recordsDir, id+".changes") }

// ChangesDir is Store.ChangesDir for this run.
func (c *Claim) ChangesDir() string { return c.store.ChangesDir(c.ID) }

// AnswersPath names the file of a run's answers to items, which lasts as long as its record.
func (s *Store) AnswersPath(id string) string { return s.path(recordsDir, id+".answers.jsonl") }

// InheritedPath names the file of the answers that a run took over from the one that it resumed.
func (s *Store) InheritedPath(id string) string { return s.path(recordsDir, id+".inherited.jsonl") }

// BreachesDir names the folder of the protected files that the agent was told to put back, as they were
// until then. They last as long as the run's record.
func (c *Claim) BreachesDir() string { return c.store.breachesDir(c.ID) }

func (s *Store) breachesDir(id string) string { return s.path(recordsDir, id+".breaches") }

// save replaces the run's record. After an error, only this process can load it.
func (c *Claim) save(summary Summary, result Result) error {
	summary = summary.of(result)
	summary.ID, summary.Updated = c.ID, time.Now().UTC()
	summary.Expires = summary.Updated.Add(c.keep)
	content, err := json.Marshal(Record{formatVersion, summary, result}, resultEncoding)
	if err != nil {
		return err
	}
	if summary.Status != Running {
		err = c.store.expireAt(summary.Expires, recordsDir, c.ID)
	}
	return errors.Join(err,
		c.store.replace(c.store.recordPath(c.ID), c.store.activePath(c.ID, recordSuffix), content, summary.Expires))
}

// Conclude gives the record of an adopted run its result, from its last progress and what the caller has found out.
func (c *Claim) Conclude(record Record, o Outcome, err error, warnings []string) error {
	result := conclude(record.Result, o, err, true, !record.Summary.Options.ReadOnly)
	for _, warning := range warnings {
		result = result.withWarning(warning)
	}
	if result.Log != "" {
		c.store.openLog(c.ID).close(result)
	}
	record.Summary.Killed = true
	return c.save(record.Summary, result)
}

// Discard removes the log and the answers of a call that never became a run, and so has no record to expire with.
func (c *Claim) Discard() {
	_ = os.Remove(c.store.logPath(c.ID))
	_ = os.Remove(c.store.AnswersPath(c.ID))
	_ = os.Remove(c.store.InheritedPath(c.ID))
}

// Release removes all that the run needed only while it was alive.
func (c *Claim) Release() {
	for _, suffix := range []string{scratchSuffix, cancelSuffix, recordSuffix, conversationSuffix} {
		_ = os.RemoveAll(c.store.activePath(c.ID, suffix)) // What stays is tried again by a sweep.
	}
	c.lock.Release()
}

// CopyDir names the folder of a copy, free of links.
func (s *Store) CopyDir(name string) string { return paths.Resolve(s.path(copiesDir, name)) }

// TakeCopy makes a copy last as long as this run's record, in place of an earlier run's. It returns its folder.
func (c *Claim) TakeCopy(name string) (dir string, _ error) {
	dir = c.store.CopyDir(name)
	return dir, os.WriteFile(dir+copyOwnerSuffix, []byte(c.ID), 0o600)
}

// CopyOwner returns the run that was the last to use a copy, or "".
func (s *Store) CopyOwner(name string) string {
	if !idPattern().MatchString(name) {
		return ""
	}
	owner, _ := os.ReadFile(s.CopyDir(name) + copyOwnerSuffix) // A copy that has expired has none.
	return string(owner)
}
