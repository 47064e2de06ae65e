package proc

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

const (
	supervisorName = "agy-supervisor"
	// stopGrace is how long an interrupted program has before it is killed.
	stopGrace = 900 * time.Millisecond
)

// The supervisor takes over in init rather than in main. That way it works in any
// binary that imports this package, and it skips the start-up work of the packages
// initialised later, which would triple the cost of starting a program.
func init() {
	if len(os.Args) < 5 || os.Args[0] != supervisorName {
		return
	}
	lifeline, scratch, rest := os.Args[1], os.Args[2], os.Args[4:]
	dirs, _ := strconv.Atoi(os.Args[3])
	status := supervise(lifeline, rest[dirs:])
	_ = os.RemoveAll(scratch)
	for _, dir := range rest[:dirs] {
		_ = syscall.Rmdir(dir) // Unlike os.Remove, this never takes a file.
	}
	syscall.Exit(status) // os.Exit sleeps for a second under the race detector.
}

// supervise runs argv until it exits or the lifeline closes, then kills what is left.
func supervise(lifeline string, argv []string) int {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	handle, _ := strconv.Atoi(lifeline)
	parent := inherited(uintptr(handle))
	if _, err := parent.Read(make([]byte, 1)); err != nil { // One byte says that the program's files are ready.
		return 127
	}

	child, err := startChild(argv)
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		return 127
	}
	defer child.killAll()
	go func() {
		_, _ = parent.Read(make([]byte, 1)) // Nothing more is written, so this waits for the end.
		stop <- os.Interrupt
	}()

	select {
	case status := <-child.exited:
		return status
	case <-stop:
	}
	child.interrupt()
	select {
	case status := <-child.exited:
		return status
	case <-time.After(stopGrace):
		return 128 + int(syscall.SIGKILL)
	}
}
