//go:build unix

package changes

import (
	"io/fs"
	"os"
	"syscall"
)

// copyOwner gives a file the owner and the group of another, as far as this user may.
func copyOwner(file *os.File, like fs.FileInfo) {
	stat := like.Sys().(*syscall.Stat_t)
	if file.Chown(int(stat.Uid), int(stat.Gid)) != nil {
		_ = file.Chown(-1, int(stat.Gid))
	}
}
