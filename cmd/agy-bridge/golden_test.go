package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
)

// TestGolden plays each golden/NAME.run.json, and holds the result to NAME.want.json.
func TestGolden(t *testing.T) { playGolden(t, "../../golden") }

func playGolden(t *testing.T, dir string) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.run.json"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		name := strings.TrimSuffix(path, ".run.json")
		var run struct {
			About     string
			Arguments args
			Agent     agytest.Script
		}
		decoder := json.NewDecoder(strings.NewReader(readFile(t, path)))
		decoder.DisallowUnknownFields()
		require.NoError(t, decoder.Decode(&run), path)
		var want, got args
		require.NoError(t, json.Unmarshal([]byte(readFile(t, name+".want.json")), &want))

		t.Run(filepath.Base(name), func(t *testing.T) {
			m := newMachine(t)
			run.Agent.Verbatim = true
			w := m.workspace(run.Agent)
			m.env = append(m.env, w.Variable())
			result := m.serve("--backend=agy,codex", "--codex=agy").call(in(w, run.Arguments)).text
			require.NoError(t, json.Unmarshal([]byte(result), &got))
			// A wanted result can also count the messages that were sent, and look for a part of any warning.
			got["warnings"] = fmt.Sprint(got["warnings"])
			got["messages"] = float64(len(slices.DeleteFunc(w.Journal(agytest.Received), func(e agytest.Entry) bool {
				return run.Agent.Methods != nil && !strings.Contains(e.Message, `"turn/start"`)
			})))
			assert.Empty(t, differences("", want, got), "%s\n%s", run.About, result)
		})
	}
}

// differences lists where got departs from want, which shows only what its case is
// about. A key that it lacks can be anything, and a string that starts with "~" is a part.
func differences(at string, want, got any) (found []string) {
	switch want := want.(type) {
	case args:
		if got, ok := got.(args); ok {
			for key, value := range want {
				found = append(found, differences(at+"/"+key, value, got[key])...)
			}
			return found
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				found = append(found, differences(at+"/"+strconv.Itoa(i), want[i], got[i])...)
			}
			return found
		}
	case string:
		part, isPart := strings.CutPrefix(want, "~")
		if got, ok := got.(string); ok && (got == want || isPart && strings.Contains(got, part)) {
			return nil
		}
	default:
		if want == got {
			return nil
		}
	}
	return []string{at}
}

// TestStoredRecordsOpen reads the state folder that each release has left in golden/. Never change one.
func TestStoredRecordsOpen(t *testing.T) {
	m := newMachine(t)
	state := filepath.Join(m.home, "state")
	require.NoError(t, os.CopyFS(state, os.DirFS("../../golden/state-v1")))
	c := m.serve("--state-dir", state)
	paths, err := filepath.Glob(filepath.Join(state, "runs", "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	listing := m.run(m.playing(), "", "runs", "--json", "--state-dir", state).stdout
	for _, path := range paths {
		var record struct{ Run, Result json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(readFile(t, path)), &record))
		assert.Equal(t, string(record.Result), c.call(args{"runId": strings.TrimSuffix(filepath.Base(path), ".json")}).text)
		assert.Contains(t, listing, string(record.Run))
	}

	w := m.playing()
	c.call(in(w, args{"conversationId": "stored"})).ok()
	assert.Equal(t, "small", w.Journal(agytest.Launched)[0].Flag("model"))
	assert.Contains(t, w.Journal(agytest.Launched)[0].Flag("settings"), "write_file(*)")
}
