package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// killLimit ends the wait for a process that cannot be killed, such as another
// user's or one stuck in the kernel.
const killLimit = 2 * time.Second

// Executable names this program, even after an upgrade has replaced its file.
func Executable() (string, error) { return "/proc/self/exe", nil }

// child is the supervised program. We are its subreaper, so its orphans become
// our children whatever their session: when we have no children, nothing is left.
type child struct {
	pid    int
	exited chan int
	empty  chan struct{}
}

func startChild(argv []string) (*child, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot become a subreaper: %w", err)
	}
	// Pdeathsig follows the spawning thread, and init is pinned to the main one.
	pid, err := spawn(argv, syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL})
	if err != nil {
		return nil, err
	}
	c := &child{pid: pid, exited: make(chan int, 1), empty: make(chan struct{})}
	go func() {
		reap(pid, c.exited)
		close(c.empty)
	}()
	return c, nil
}

// killAll repeats because a process can fork between the listing and the kill.
func (c *child) killAll() {
	for started := time.Now(); time.Since(started) < killLimit; {
		select {
		case <-c.empty:
			return
		case <-time.After(2 * time.Millisecond):
			killBelow(os.Getpid(), childrenByParent())
		}
	}
}

// hasOneDescendant is exact, since a supervisor is a subreaper.
func hasOneDescendant(pid int) bool {
	children := childrenByParent()
	return len(children[pid]) == 1 && len(children[children[pid][0]]) == 0
}

func killBelow(pid int, children map[int][]int) {
	below := children[pid]
	delete(children, pid)
	for _, child := range below {
		_ = syscall.Kill(child, syscall.SIGKILL)
		killBelow(child, children)
	}
}

func childrenByParent() map[int][]int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		// "pid (name) state parent ...", where the name may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
			parent, _ := strconv.Atoi(string(fields[1]))
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}
