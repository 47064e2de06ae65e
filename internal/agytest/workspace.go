package agytest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const (
	scriptFile  = "agy-script.json"
	journalFile = "agy-journal.jsonl"
	releaseFile = "agy-release"
)

// scriptVariable leads a stand-in to its script when it is started somewhere else, such as in a copy.
const scriptVariable = "AGYTEST_SCRIPT"

// Workspace is a directory with a script beside it, where no change to the directory shows.
type Workspace string

// Kind is the kind of a journal entry.
type Kind string

// What the stand-in notes.
const (
	Launched    Kind = "launched"
	Received    Kind = "received"
	Ran         Kind = "ran"
	Held        Kind = "held"
	Interrupted Kind = "interrupted"
	Orphaned    Kind = "orphaned"
)

// Entry is one line of the journal.
type Entry struct {
	Kind Kind
	PID  int
	// Args, Env, Schema and Dir are set for Launched.
	Args, Env []string
	Schema    string
	Dir       string
	// Message is set for Received, and is the output for Ran.
	Message string
}

// Flag returns the last value of --name=value, or "".
func (e Entry) Flag(name string) string {
	for _, arg := range slices.Backward(e.Args) {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			return value
		}
	}
	return ""
}

// Save gives the workspace its script.
func (w Workspace) Save(script Script) error {
	encoded, err := json.Marshal(script)
	if err != nil {
		return err
	}
	return os.WriteFile(w.path(scriptFile), encoded, 0o600)
}

// Variable returns the entry of the environment that has every stand-in play this workspace's script.
func (w Workspace) Variable() string { return scriptVariable + "=" + w.path(scriptFile) }

// Release ends every Hold, now and later.
func (w Workspace) Release() error { return os.WriteFile(w.path(releaseFile), nil, 0o600) }

// Journal returns the entries of one kind so far.
func (w Workspace) Journal(kind Kind) (entries []Entry) {
	journal, _ := os.ReadFile(w.path(journalFile)) // There is none before the first launch.
	for line := range bytes.Lines(journal) {
		var entry Entry
		if json.Unmarshal(line, &entry) == nil && entry.Kind == kind {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (w Workspace) note(entry Entry) {
	entry.PID = os.Getpid()
	file := must(os.OpenFile(w.path(journalFile), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600))
	defer file.Close()
	must(file.Write(append(must(json.Marshal(entry)), '\n')))
}

func (w Workspace) path(name string) string { return filepath.Join(string(w), "..", name) }

// Build compiles the stand-in and the bridge into dir, as agy and agy-bridge.
func Build(dir string, race bool) error {
	build := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-o", dir+string(filepath.Separator),
		"agy-bridge/cmd/agy-bridge", "agy-bridge/internal/agytest/standin")
	if !race {
		build.Env = append(os.Environ(), "CGO_ENABLED=0") // This is how it is released.
	}
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	// Its package has another name, or `go install ./...` would hide the real agy behind it.
	suffix := ""
	if runtime.GOOS == "windows" {
		suffix = ".exe"
	}
	return os.Rename(filepath.Join(dir, "standin"+suffix), filepath.Join(dir, "agy"+suffix))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
