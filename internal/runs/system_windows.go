package runs

import (
	"errors"
	"time"

	"golang.org/x/sys/windows"
)

// canRemoveOpenFile says whether a lock file can go while it is still held.
const canRemoveOpenFile = false

// checkPrivate has nothing to check: each user has a temporary folder of their own.
func checkPrivate(string) error { return nil }

func isDiskFull(err error) bool { return errors.Is(err, windows.ERROR_DISK_FULL) }

// whileShared tries again for up to a second, because Windows lets no file be
// replaced while another process reads it, or be opened while it is replaced or removed.
func whileShared(action func() error) (err error) {
	for range 200 {
		if err = action(); !isShared(err) {
			break
		}
		time.Sleep(5 * time.Millisecond)
	}
	return err
}

func isShared(err error) bool {
	return errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
}
