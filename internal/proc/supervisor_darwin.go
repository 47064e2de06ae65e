package proc

import (
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const surveyEvery = 250 * time.Millisecond

// Executable names this program.
func Executable() (string, error) { return os.Executable() }

// child is the supervised program. macOS has no subreaper and an orphan's ancestry
// is lost, so we note descendants while their parents live. One that leaves the
// process group and loses its parent between two surveys gets away.
type child struct {
	pid    int
	exited chan int

	mu      sync.Mutex
	started map[int32]unix.Timeval // The start time tells a reused pid apart.
}

func startChild(argv []string) (*child, error) {
	pid, err := spawn(argv, syscall.SysProcAttr{})
	if err != nil {
		return nil, err
	}
	c := &child{pid: pid, exited: make(chan int, 1)}
	go reap(pid, c.exited)
	go func() {
		for range time.Tick(surveyEvery) {
			c.survey()
		}
	}()
	return c, nil
}

// survey returns the living descendants that we know of, and remembers them.
func (c *child) survey() map[int32]unix.Timeval {
	c.mu.Lock()
	defer c.mu.Unlock()
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return c.started
	}
	living := map[int32]unix.Timeval{}
	for before := -1; len(living) > before; {
		before = len(living)
		for i := range all {
			p := &all[i]
			started, known := c.started[p.Proc.P_pid]
			_, parentIsOurs := living[p.Eproc.Ppid]
			if parentIsOurs || int(p.Eproc.Pgid) == c.pid || known && started == p.Proc.P_starttime {
				living[p.Proc.P_pid] = p.Proc.P_starttime
			}
		}
	}
	c.started = living
	return living
}

func (c *child) killAll() {
	living := c.survey()
	_ = syscall.Kill(-c.pid, syscall.SIGKILL)
	for pid := range living {
		_ = syscall.Kill(int(pid), syscall.SIGKILL)
	}
}

// hasOneDescendant cannot be told for certain here.
func hasOneDescendant(int) bool { return false }
