package workspace

import (
	"io/fs"
	"time"
)

func identity(fs.FileInfo) (changed int64, inode uint64) { return 0, 0 }

// birthTime is never known here: a new file can take over the creation time of a deleted one.
func birthTime(string) (_ time.Time, known bool) { return time.Time{}, false }
