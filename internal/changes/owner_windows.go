package changes

import (
	"io/fs"
	"os"
)

// copyOwner does nothing here, where a new file takes its access from its folder.
func copyOwner(*os.File, fs.FileInfo) {}
