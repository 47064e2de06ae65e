package runs

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func open(t *testing.T, dir string, keep time.Duration) *Store {
	s, err := Open(dir, keep)
	require.NoError(t, err)
	return s
}

func finished(t *testing.T, s *Store, run Summary) *Claim {
	c := s.newClaim()
	defer c.Release()
	require.NoError(t, c.save(run, Result{Status: Success, StructuredOutput: []byte(`{"z":9007199254740993,"a":1.10}`)}))
	return c
}

func TestABadRecordHarmsNoOther(t *testing.T) {
	s := open(t, t.TempDir(), time.Hour)
	good := finished(t, s, Summary{Prompt: "caf\xe9"}).ID
	for problem, spoil := range map[string]func(string) string{
		"unexpected EOF":      func(record string) string { return record[:60] },
		"invalid character":   func(string) string { return "\x00\x00" },
		"a newer agy-bridge":  func(string) string { return `{"version":2,"run":[]}` },
		"it is the record of": func(record string) string { return strings.Replace(record, "run-", "run-x", 1) },
	} {
		path := s.recordPath(finished(t, s, Summary{}).ID)
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, []byte(spoil(string(content))), 0o600))
		_, err = s.Load(strings.TrimSuffix(filepath.Base(path), ".json"))
		require.ErrorContains(t, err, problem)
		require.ErrorContains(t, err, path)
	}
	var listed []string
	for run, err := range s.List() {
		if err == nil {
			listed = append(listed, run.ID)
		}
	}
	assert.Equal(t, []string{good}, listed)
	record, err := s.Load(good)
	require.NoError(t, err)
	assert.Equal(t, `{"z":9007199254740993,"a":1.10}`, record.Result.StructuredOutput.String())
	_, err = s.Load("../" + recordsDir + "/" + good)
	require.ErrorIs(t, err, ErrUnknown)
}

func TestEachRecordGoesByItsOwnExpiry(t *testing.T) {
	dir := t.TempDir()
	brief, lasting := open(t, dir, -2*time.Second), open(t, dir, time.Hour)
	copies := map[string]*Store{"run-expires": brief, "run-carried-on": lasting}
	for name, lastUser := range copies {
		require.NoError(t, os.Mkdir(brief.CopyDir(name), 0o700))
		for _, s := range []*Store{brief, lastUser} {
			c := finished(t, s, Summary{Copy: name})
			_, err := c.TakeCopy(name)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(c.PatchPath(), nil, 0o600))
			require.NoError(t, c.SaveConversation(name, Conversation{Inherited: Inherited{ReadOnly: true}}))
		}
	}
	brief.Sweep(t.Context())
	assert.Len(t, names(brief.path(recordsDir)), 2, "one record and its patch stay")
	assert.NoDirExists(t, brief.CopyDir("run-expires"))
	assert.DirExists(t, brief.CopyDir("run-carried-on"))
	note, err := brief.Conversation("run-expires")
	require.NoError(t, err)
	assert.True(t, note.ReadOnly, "a conversation stays read-only after its records have gone")
}

func TestALockHasOneHolder(t *testing.T) {
	s := open(t, t.TempDir(), time.Hour)
	var holders atomic.Int32
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for range 50 {
				release, err := s.lock(t.Context(), []lockKey{"key"}, func() error { return nil })
				if err != nil {
					t.Error(err)
					return
				}
				assert.EqualValues(t, 1, holders.Add(1))
				runtime.Gosched()
				holders.Add(-1)
				release()
			}
		})
	}
	all.Wait()

	release, err := s.lock(t.Context(), []lockKey{"key"}, func() error { return nil })
	require.NoError(t, err)
	_, err = s.lock(t.Context(), []lockKey{"key"}, func() error { return context.Canceled })
	require.ErrorIs(t, err, context.Canceled)
	release()
	assert.Empty(t, names(s.path(locksDir)))
}

func TestOnlyADeadRunCanBeAdopted(t *testing.T) {
	s := open(t, t.TempDir(), time.Hour)
	c := s.newClaim()
	require.NoError(t, c.save(Summary{}, Result{Status: Running}))
	_, err := s.Adopt(t.Context(), c.ID)
	require.ErrorIs(t, err, ErrAlive)
	assert.Empty(t, s.Abandoned())

	require.NoError(t, c.lock.file.Unlock()) // This is what the system does when a process dies.
	assert.Equal(t, []string{c.ID}, s.Abandoned())
	adopted, err := open(t, s.dir, time.Second).Adopt(t.Context(), c.ID)
	require.NoError(t, err)
	assert.Equal(t, time.Hour, adopted.keep)
	adopted.Release()
	assert.Empty(t, names(s.path(activeDir)))
}

func TestARecordThatCannotBeWrittenStaysInMemory(t *testing.T) {
	s := open(t, t.TempDir(), time.Hour)
	c := s.newClaim()
	defer c.Release()
	require.NoError(t, os.Remove(s.path(recordsDir)))
	require.Error(t, c.save(Summary{}, Result{Status: Success, StructuredOutput: []byte(`"answer"`)}))
	record, err := s.Load(c.ID)
	require.NoError(t, err)
	assert.Equal(t, `"answer"`, record.Result.StructuredOutput.String())
}

func TestTheTemporaryFolderMustBePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("each user has a temporary folder of their own")
	}
	t.Setenv("TMPDIR", t.TempDir())
	unusable := filepath.Join(os.DevNull, "state")
	s, err := Open(unusable, time.Hour)
	require.ErrorContains(t, err, "runs are kept in "+temporaryDir())
	assert.Equal(t, temporaryDir(), s.Dir())

	require.NoError(t, os.Chmod(temporaryDir(), 0o777))
	s, err = Open(unusable, time.Hour)
	require.ErrorContains(t, err, "not a private folder")
	_, err = s.Load("run-absent")
	require.ErrorIs(t, err, ErrUnknown)
}
