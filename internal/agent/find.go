package agent

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
)

// LookPath returns the absolute path of a program, given by its path or by a name on PATH.
func LookPath(program string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", errors.New(strings.TrimPrefix(err.Error(), "exec: "))
	}
	if extension := strings.ToLower(filepath.Ext(path)); extension == ".cmd" || extension == ".bat" {
		return "", errors.New(path + " is a batch file, whose arguments cannot be quoted safely; name the .exe")
	}
	return filepath.Abs(path)
}
