package workspace

import (
	"io/fs"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func identity(info fs.FileInfo) (changed int64, inode uint64) {
	stat := info.Sys().(*syscall.Stat_t)
	return stat.Ctim.Nano(), stat.Ino
}

// birthTime returns when a file was made, which a move does not alter. Not every disk knows.
func birthTime(path string) (_ time.Time, known bool) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
	known = err == nil && stat.Mask&unix.STATX_BTIME != 0 && stat.Btime.Sec > 0
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)), known
}
