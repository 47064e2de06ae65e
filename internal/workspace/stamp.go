package workspace

import (
	"io/fs"
	"time"
)

// stamp tells whether a file has changed, without reading it. A missing file's is zero.
type stamp struct {
	Mode           fs.FileMode
	Size, Modified int64
	// Changed is the time of the last change of any kind, which no program can set. It and
	// Inode are 0 on a system that does not give them.
	Changed int64
	Inode   uint64
}

func stampOf(info fs.FileInfo) stamp {
	s := stamp{Mode: info.Mode(), Size: info.Size(), Modified: info.ModTime().UnixNano()}
	s.Changed, s.Inode = identity(info)
	return s
}

func (s stamp) exists() bool { return s != stamp{} }

// hasBytes reports whether the stamp is that of a file or a link.
func (s stamp) hasBytes() bool { return s.exists() && s.Mode.Type()&^fs.ModeSymlink == 0 }

// isOlderThan reports whether the file was surely last written before t. If it was not, a
// further write could leave its stamp the same, since a disk's clock moves in steps.
func (s stamp) isOlderThan(t time.Time) bool {
	step := 20 * time.Millisecond
	if s.Modified%int64(time.Second) == 0 { // This disk counts in seconds, or in pairs of them.
		step = 2 * time.Second
	}
	return s.Modified < t.Add(-step).UnixNano()
}
