//go:build dist && linux

package main

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
)

// TestDist checks what `make dist` wrote, as someone who downloads it would.
func TestDist(t *testing.T) {
	const dist = "../../dist"
	verify := exec.Command("sha256sum", "--check", "checksums.txt")
	verify.Dir = dist
	checked, err := verify.CombinedOutput()
	require.NoError(t, err, string(checked))
	for _, system := range []string{"linux", "darwin", "windows"} {
		assert.Regexp(t, "(?s)"+system+"_amd64.*"+system+"_arm64", string(checked))
	}

	archives, err := filepath.Glob(dist + "/*_linux_" + runtime.GOARCH + ".tar.gz")
	require.NoError(t, err)
	require.Len(t, archives, 1)
	m := newMachine(t)
	m.binaries = t.TempDir()
	require.NoError(t, exec.Command("tar", "-xzf", archives[0], "-C", m.binaries).Run())

	w := m.playing(agytest.Finishes(rightAge))
	assert.JSONEq(t, rightAge, string(m.serve().call(in(w, args{"jsonSchema": person})).ok().StructuredOutput))
	assert.Equal(t, "agy-bridge v"+strings.Split(filepath.Base(archives[0]), "_")[1]+"\n", m.run(w, "", "version").stdout)
}
