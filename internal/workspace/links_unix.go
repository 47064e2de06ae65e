//go:build unix

package workspace

import "path/filepath"

func followLinks(path string) (string, error) { return filepath.EvalSymlinks(path) }
