package paths

import (
	"os"
	"strings"

	"golang.org/x/sys/windows"
)

// followLinks asks the system, because filepath.EvalSymlinks does not follow a
// junction, and one could then lead out of --root.
func followLinks(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	name := make([]uint16, windows.MAX_LONG_PATH)
	if _, err := windows.GetFinalPathNameByHandle(windows.Handle(file.Fd()), &name[0],
		uint32(len(name)), 0); err != nil {
		return "", err
	}
	final := windows.UTF16ToString(name)
	if share, ok := strings.CutPrefix(final, `\\?\UNC\`); ok {
		return `\\` + share, nil
	}
	return strings.TrimPrefix(final, `\\?\`), nil
}
