package proc

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Executable names this program.
func Executable() (string, error) { return os.Executable() }

// detach hands the lifeline to the supervisor and returns its handle. The
// supervisor gets a hidden console of its own, through which it can interrupt.
func detach(supervisor *exec.Cmd, lifeline *os.File) string {
	handle := lifeline.Fd()
	// If this fails, so does the start.
	_ = windows.SetHandleInformation(windows.Handle(handle), windows.HANDLE_FLAG_INHERIT, windows.HANDLE_FLAG_INHERIT)
	supervisor.SysProcAttr = &syscall.SysProcAttr{
		CreationFlags:              windows.CREATE_NO_WINDOW,
		AdditionalInheritedHandles: []syscall.Handle{syscall.Handle(handle)},
	}
	return strconv.FormatUint(uint64(handle), 10)
}

func inherited(handle uintptr) *os.File { return os.NewFile(handle, "lifeline") }

// child is the supervised program. The supervisor joins a kill-on-close Job Object
// before starting it, so every descendant is born in the job and dies with us.
type child struct {
	process *os.Process
	exited  chan int
	gone    chan struct{}
}

func startChild(argv []string) (*child, error) {
	if err := joinJob(); err != nil {
		return nil, fmt.Errorf("cannot create a job object: %w", err)
	}
	cmd := &exec.Cmd{
		Path: argv[0], Args: argv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP},
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", argv[0], err)
	}
	c := &child{process: cmd.Process, exited: make(chan int, 1), gone: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // A failure shows in the exit code, which is read next.
		c.exited <- cmd.ProcessState.ExitCode()
		close(c.gone)
	}()
	return c, nil
}

// joinJob leaves the job's only handle open, for our exit to close.
func joinJob() error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}
	return windows.AssignProcessToJobObject(job, windows.CurrentProcess())
}

// interrupt sends Ctrl-Break, which a Go program sees as SIGINT.
func (c *child) interrupt() {
	_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(c.process.Pid))
}

// killAll ends the program so that its files can be removed. The job ends the rest.
func (c *child) killAll() {
	_ = c.process.Kill()
	<-c.gone
}

// hasOneDescendant cannot be told for certain here.
func hasOneDescendant(int) bool { return false }
