// Package proc runs a process tree that leaves nothing behind.
//
// The program is started by a supervisor, which is this executable run again.
// The supervisor watches a pipe, the lifeline, whose other end only this process
// holds. Stop closes it and so does our death, so a cancel, a deadline and a
// SIGKILL of this process all end the tree in the same way.
package proc

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"time"
)

// linger limits reading stdout after the tree has ended. It matters only when a
// process got away, which can happen on macOS, and holds the pipe open.
const linger = time.Second

// Spec describes a program to run.
type Spec struct {
	Path string
	Args []string
	Dir  string
	Env  []string
	// Scratch names a file or directory to remove when the tree is gone.
	Scratch string
	// Prepare, which may be nil, makes Scratch before the program starts. It runs once the
	// supervisor exists, so that our death at any moment leaves nothing behind.
	Prepare func() error
	// RemoveIfEmpty names directories to remove then too, unless they hold something.
	RemoveIfEmpty []string
	// OnStderr gets each line of standard error, on another goroutine.
	OnStderr func(line string)
}

// Tree is a running program and all that it has started.
type Tree struct {
	// Stdout is the program's standard output. The caller closes it.
	Stdout *os.File

	supervisor      int // This is its process id.
	stdin, lifeline pipe
	stderr          *stderr

	sending sync.WaitGroup
	sent    int // This counts the bytes that the last Send wrote.

	done   chan struct{}
	status int
	unread int // This counts the bytes left in stdin at the end.
}

type pipe struct{ r, w *os.File }

// Start runs the program. It takes over spec.Scratch even if it fails.
func Start(spec Spec) (*Tree, error) {
	var stdin, stdout, stderr, lifeline pipe
	pipes := []*pipe{&stdin, &stdout, &stderr, &lifeline}
	self, err := Executable()
	for _, p := range pipes {
		if err == nil {
			p.r, p.w, err = os.Pipe()
		}
	}
	cmd := &exec.Cmd{Path: self, Dir: spec.Dir, Env: spec.Env, Stdin: stdin.r, Stdout: stdout.w, Stderr: stderr.w}
	if err == nil {
		head := []string{supervisorName, detach(cmd, lifeline.r), spec.Scratch, strconv.Itoa(len(spec.RemoveIfEmpty))}
		cmd.Args = slices.Concat(head, spec.RemoveIfEmpty, []string{spec.Path}, spec.Args)
		err = cmd.Start()
	}
	if err != nil {
		for _, p := range pipes {
			closeAll(p.r, p.w)
		}
		return nil, errors.Join(err, os.RemoveAll(spec.Scratch))
	}
	closeAll(stdout.w, lifeline.r)

	t := &Tree{
		Stdout: stdout.r, supervisor: cmd.Process.Pid, stdin: stdin, lifeline: lifeline,
		stderr: readStderr(stderr, spec.OnStderr), done: make(chan struct{}),
	}
	go t.await(cmd, spec.Scratch)
	if spec.Prepare != nil {
		if err := spec.Prepare(); err != nil {
			t.Stop()
			t.Wait()
			closeAll(t.Stdout)
			return nil, err
		}
	}
	_, _ = lifeline.w.Write([]byte{0}) // If the supervisor has died, its exit status says so.
	return t, nil
}

func (t *Tree) await(supervisor *exec.Cmd, scratch string) {
	_ = supervisor.Wait() // A failure shows in the exit code, which is read next.
	t.status = supervisor.ProcessState.ExitCode()
	_ = os.RemoveAll(scratch) // The supervisor does this too, unless it was killed.

	closeAll(t.lifeline.w, t.stdin.w)
	unread, _ := io.Copy(io.Discard, t.stdin.r)
	t.unread = int(unread)
	closeAll(t.stdin.r)
	t.stderr.close()
	_ = t.Stdout.SetReadDeadline(time.Now().Add(linger))
	close(t.done)
}

// Send writes to the program's standard input without waiting for it to read.
func (t *Tree) Send(data []byte) {
	t.sending.Wait()
	t.sending.Go(func() { t.sent, _ = t.stdin.w.Write(data) })
}

// Delivered waits for the tree to end, and reports whether it read any of the
// last Send. Holding both ends of the pipe is what lets us count what is left.
func (t *Tree) Delivered() bool {
	<-t.done
	t.sending.Wait()
	return t.sent > t.unread
}

// CloseInput ends the program's standard input.
func (t *Tree) CloseInput() { closeAll(t.stdin.w) }

// SyncStderr returns once OnStderr has had every line written so far.
func (t *Tree) SyncStderr() { t.stderr.sync() }

// IsAlone reports whether the program is known to have no living descendants.
func (t *Tree) IsAlone() bool { return hasOneDescendant(t.supervisor) }

// Stop interrupts the program and, within a second, kills what is left of the
// tree. It does not wait.
func (t *Tree) Stop() { closeAll(t.lifeline.w) }

// Wait waits until the whole tree is gone, and returns the program's exit status
// as a shell would: 128 plus the number of a fatal signal, 127 if it could not start.
func (t *Tree) Wait() int {
	<-t.done
	return t.status
}

// closeAll closes pipe ends, which may be nil or closed already.
func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
