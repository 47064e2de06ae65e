package agy

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/proc"
	"agy-bridge/internal/text"
)

// Program returns the configured agy if there is one, else the first on PATH, else
// the one in its install folder. It passes over the editor's launcher of the same name.
func (b *backend) Program(ctx context.Context) (string, error) {
	candidates := []string{b.Options.Program}
	if b.Options.Program == "" {
		candidates = []string{"agy"}
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if filepath.IsAbs(dir) {
				candidates = append(candidates, filepath.Join(dir, "agy"))
			}
		}
		candidates = append(candidates, installPath())
	}
	var found, resolved []string
	for _, candidate := range candidates {
		if path, err := agent.LookPath(candidate); err == nil && !slices.Contains(resolved, paths.Resolve(path)) {
			found, resolved = append(found, path), append(resolved, paths.Resolve(path))
		}
	}
	if found == nil {
		_, err := agent.LookPath(candidates[0])
		return "", fault.New(fault.AgyNotFound, "cannot find agy: %v", err)
	}
	// The last is not asked, because that takes time and there is no other to choose.
	for _, path := range found[:len(found)-1] {
		if !b.isLauncher(ctx, path) {
			return path, nil
		}
	}
	return found[len(found)-1], nil
}

// installPath is absolute even when the variable is unset, so that it can never
// name a program in the current project.
func installPath() string {
	if runtime.GOOS == "windows" {
		return os.Getenv("LOCALAPPDATA") + `\agy\bin\agy.exe`
	}
	return os.Getenv("HOME") + "/.local/bin/agy"
}

// launcherVersion is how the editor answers --version: a number, a commit and an architecture.
var launcherVersion = text.Pattern(`(?m)^\d+\.\d+\.\d+\S*\r?\n[0-9a-f]{7,}\r?\n\w+\r?$`)

// isLauncher reports whether path opens the Antigravity editor, and is not the CLI.
func (b *backend) isLauncher(ctx context.Context, path string) bool {
	key := describeFile(path)
	if known, ok := b.launchers.Load(key); ok {
		return known.(bool)
	}
	out, err := agent.Output(ctx,
		proc.Spec{Path: path, Args: []string{"--version"}, Dir: filepath.Dir(path), Env: b.env()})
	is := launcherVersion().MatchString(strings.TrimSpace(out))
	if err == nil {
		b.launchers.Store(key, is)
	}
	return is
}

func launcherError(path string) error {
	return fault.New(fault.AgyUnsupported, "%s opens the Antigravity editor, and is not the CLI", path).
		WithHint("Ask the user to install the Antigravity CLI, or point AGY_PATH at it.")
}
