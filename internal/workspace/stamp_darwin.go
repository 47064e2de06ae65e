package workspace

import (
	"io/fs"
	"syscall"
	"time"
)

func identity(info fs.FileInfo) (changed int64, inode uint64) {
	stat := info.Sys().(*syscall.Stat_t)
	return stat.Ctimespec.Nano(), stat.Ino
}

// birthTime is never known here: setting a file's modification time back, as tar does, sets its birth back too.
func birthTime(string) (_ time.Time, known bool) { return time.Time{}, false }
