//go:build toolchains

package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests give our output to the real programs that users have read it.

func TestToolchainsReviewdogReadsOurSARIF(t *testing.T) {
	m := newMachine(t)
	w := m.repository(reviews("request_changes", "a b,é.txt:0:minor:", "a.txt:2:major:mine"))
	m.write(inside(w, "a b,é.txt"), "new\n")
	done := m.run(w, "", "review", "--format=sarif")
	require.Equal(t, 3, done.status, done)

	tool, err := filepath.Abs("../../.ci/tool")
	require.NoError(t, err)
	reviewdog := exec.Command(tool, "reviewdog", "-f=sarif", "-reporter=rdjsonl", "-filter-mode=nofilter")
	reviewdog.Dir, reviewdog.Stdin = string(w), strings.NewReader(done.stdout)
	out, err := reviewdog.Output()
	require.NoError(t, err)
	assert.Regexp(t, `"It is\\nwrong.",.*"path":"a.txt",.*"line":2.*"ERROR".*\n.*"path":"a b,é.txt".*"WARNING"`, strings.ReplaceAll(string(out), `", "`, `","`))
}
