package answer

import (
	"time"

	"golang.org/x/sys/windows"
)

// cpuTime is how long this process has run, over all its threads.
func cpuTime() time.Duration {
	var created, exited, kernel, user windows.Filetime
	// It fails only on a bad handle.
	_ = windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &kernel, &user)
	ticks := func(t windows.Filetime) int64 { return int64(t.HighDateTime)<<32 | int64(t.LowDateTime) }
	return time.Duration(ticks(kernel)+ticks(user)) * 100
}
