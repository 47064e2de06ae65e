//go:build unix

package proc

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shell runs a script, and waits for its first line of output.
func shell(t *testing.T, script string, spec Spec) *Tree {
	t.Helper()
	spec.Path, spec.Args = "/bin/sh", []string{"-c", script}
	if spec.OnStderr == nil {
		spec.OnStderr = func(string) {}
	}
	tree, err := Start(spec)
	require.NoError(t, err)
	t.Cleanup(func() {
		tree.Stop()
		tree.Wait()
		assert.NoError(t, tree.Stdout.Close())
	})
	if _, err := bufio.NewReader(tree.Stdout).ReadString('\n'); err != nil {
		require.ErrorIs(t, err, io.EOF)
	}
	return tree
}

func TestExitStatus(t *testing.T) {
	assert.Equal(t, 3, shell(t, "exit 3", Spec{}).Wait())
	assert.Equal(t, 137, shell(t, "kill -9 $$", Spec{}).Wait())
}

func TestProgramThatCannotStart(t *testing.T) {
	var said string
	tree, err := Start(Spec{Path: "/absent", OnStderr: func(line string) { said = line }})
	require.NoError(t, err)
	defer tree.Stdout.Close()
	assert.Equal(t, 127, tree.Wait())
	assert.Contains(t, said, "cannot start /absent")
}

func TestAFailedPreparationStartsNothingAndLeavesNothing(t *testing.T) {
	scratch, ran := filepath.Join(t.TempDir(), "scratch"), filepath.Join(t.TempDir(), "ran")
	_, err := Start(Spec{Path: "/bin/sh", Args: []string{"-c", `: > "$0"`, ran}, Scratch: scratch, OnStderr: func(string) {}, Prepare: func() error {
		require.NoError(t, os.Mkdir(scratch, 0o700))
		return assert.AnError
	}})
	require.ErrorIs(t, err, assert.AnError)
	assert.NoDirExists(t, scratch)
	assert.NoFileExists(t, ran)
}

func TestStopAsksFirstAndRemovesScratch(t *testing.T) {
	scratch := filepath.Join(t.TempDir(), "scratch")
	require.NoError(t, os.WriteFile(scratch, nil, 0o600))
	tree := shell(t, "trap 'exit 7' INT; sleep 60 & echo ready; wait", Spec{Scratch: scratch})
	tree.Stop()
	assert.Equal(t, 7, tree.Wait())
	assert.NoFileExists(t, scratch)
}

func TestSyncStderrCatchesUpWithStdout(t *testing.T) {
	var lines atomic.Int32
	tree := shell(t, "seq 5000 >&2; printf unfinished >&2; echo ready; read _", Spec{OnStderr: func(string) { lines.Add(1) }})
	tree.SyncStderr()
	assert.EqualValues(t, 5001, lines.Load())
}

func TestDelivered(t *testing.T) {
	for _, size := range []int{10, 500_000} { // the second is more than a pipe holds
		message := []byte(strings.Repeat("x", size) + "\n")
		deaf := shell(t, "echo ready; exec sleep 60", Spec{})
		deaf.Send(message)
		deaf.Stop()
		assert.False(t, deaf.Delivered())

		reader := shell(t, "echo ready; dd bs=1 count=1 >/dev/null", Spec{})
		reader.Send(message)
		assert.True(t, reader.Delivered())
	}
}
