package agy

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"agy-bridge/internal/fault"
)

// Find returns the absolute path of agy: the configured one if there is one,
// else the one on PATH, else the one in its install folder.
func Find(configured string) (string, *fault.Error) {
	candidates := []string{configured}
	if configured == "" {
		candidates = []string{"agy", installPath()}
	}
	var problems []string
	for _, candidate := range candidates {
		path, err := exec.LookPath(candidate)
		if err == nil {
			path, err = filepath.Abs(path)
		}
		switch extension := strings.ToLower(filepath.Ext(path)); {
		case err != nil:
			problems = append(problems, strings.TrimPrefix(err.Error(), "exec: "))
		case extension == ".cmd" || extension == ".bat":
			problems = append(problems, path+" is a batch file, whose arguments cannot be quoted safely; use agy.exe")
		default:
			return path, nil
		}
	}
	return "", fault.New(fault.AgyNotFound, "cannot find agy: %s", strings.Join(problems, "; "))
}

// installPath is absolute even when the variable is unset, so that it can never
// name a program in the current project.
func installPath() string {
	if runtime.GOOS == "windows" {
		return os.Getenv("LOCALAPPDATA") + `\agy\bin\agy.exe`
	}
	return os.Getenv("HOME") + "/.local/bin/agy"
}
