//go:build linux || darwin

package proc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// detach hands the lifeline to the supervisor and returns its number there. The
// supervisor gets its own session, since clients kill our whole process group.
func detach(supervisor *exec.Cmd, lifeline *os.File) string {
	supervisor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	supervisor.ExtraFiles = []*os.File{lifeline}
	return "3"
}

func inherited(fd uintptr) *os.File {
	syscall.CloseOnExec(int(fd))
	return os.NewFile(fd, "lifeline")
}

// spawn starts argv in a new session. In a mere process group, a program that
// opens /dev/tty would be stopped by SIGTTOU.
func spawn(argv []string, attr syscall.SysProcAttr) (int, error) {
	attr.Setsid = true
	pid, err := syscall.ForkExec(argv[0], argv,
		&syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &attr})
	if err != nil {
		return 0, fmt.Errorf("cannot start %s: %w", argv[0], err)
	}
	return pid, nil
}

// reap collects our children until there are none, and sends the status of pid.
func reap(pid int, exited chan<- int) {
	for {
		var status syscall.WaitStatus
		ended, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return
		case ended == pid && status.Signaled():
			exited <- 128 + int(status.Signal())
		case ended == pid:
			exited <- status.ExitStatus()
		default:
			continue
		}
		pid = 0 // Its number may be used again.
	}
}

func (c *child) interrupt() { _ = syscall.Kill(c.pid, syscall.SIGINT) }
