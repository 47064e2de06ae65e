//go:build unix

package runs

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// canRemoveOpenFile says whether a lock file can go while it is still held.
const canRemoveOpenFile = true

// checkPrivate makes sure that dir is a real folder that only this user can enter.
func checkPrivate(dir string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || info.Mode().Perm() != 0o700 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		return fmt.Errorf("%s is not a private folder of this user", dir)
	}
	return nil
}

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// whileShared has nothing to wait for: here one process's use of a file never bars another's.
func whileShared(action func() error) error { return action() }
