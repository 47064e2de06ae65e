package answer

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"os/exec"
	"slices"
	"sync"
	"time"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/proc"
)

const (
	maxWorkers = 8
	// WorkerIdle is how long a worker waits for another job. To start one takes as long
	// as all the rest of a small call.
	WorkerIdle = 10 * time.Second
)

var (
	workerSlots = make(chan struct{}, maxWorkers)
	idleWorkers struct {
		sync.Mutex
		list []*worker
	}
)

// worker is the parent's end of a worker process.
type worker struct {
	cmd     *exec.Cmd
	jobs    *gob.Encoder
	replies *gob.Decoder
	expiry  *time.Timer
}

// askWorker has a job done. If ctx ends first, the worker is killed.
func askWorker(ctx context.Context, j job) outcome {
	select {
	case workerSlots <- struct{}{}:
		defer func() { <-workerSlots }()
	case <-ctx.Done():
		return outcome{Err: fault.From(ctx.Err())}
	}
	for {
		w, err := takeIdleWorker(), error(nil)
		wasIdle := w != nil
		if !wasIdle {
			if w, err = startWorker(); err != nil {
				return outcome{Err: fault.New(fault.AgyFailed, "cannot start a process to check the schema: %v", err)}
			}
		}
		reply, err := w.do(ctx, j)
		switch {
		case err == nil:
			return reply
		case ctx.Err() != nil:
			return outcome{Err: fault.From(ctx.Err())}
		case !wasIdle: // An idle one may have been killed long ago, so the job is tried again.
			return outcome{Err: fault.Bug("the validator's process ended: %v", w.cmd.ProcessState)}
		}
	}
}

func startWorker() (*worker, error) {
	self, err := proc.Executable()
	cmd := &exec.Cmd{Path: self, Args: []string{workerName}}
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(err, inErr, outErr); err != nil {
		return nil, err
	}
	return &worker{cmd: cmd, jobs: gob.NewEncoder(stdin), replies: gob.NewDecoder(bufio.NewReader(stdout))}, cmd.Start()
}

// do leaves the worker idle, or else gone.
func (w *worker) do(ctx context.Context, j job) (reply outcome, err error) {
	disarm := context.AfterFunc(ctx, func() { _ = w.cmd.Process.Kill() })
	if err = w.jobs.Encode(j); err == nil {
		err = w.replies.Decode(&reply)
	}
	// After a large job, both ends hold large buffers.
	if !disarm() || err != nil || reply.Overrun != "" || len(j.Value) > 2<<20 {
		w.stop()
		return reply, err
	}
	idleWorkers.Lock()
	defer idleWorkers.Unlock()
	idleWorkers.list = append(idleWorkers.list, w)
	w.expiry = time.AfterFunc(WorkerIdle, func() {
		idleWorkers.Lock()
		idleWorkers.list = slices.DeleteFunc(idleWorkers.list, func(other *worker) bool { return other == w })
		idleWorkers.Unlock()
		w.stop()
	})
	return reply, nil
}

// takeIdleWorker prefers the latest, which most likely has the schema compiled.
func takeIdleWorker() *worker {
	idleWorkers.Lock()
	defer idleWorkers.Unlock()
	for i, w := range slices.Backward(idleWorkers.list) {
		if w.expiry.Stop() {
			idleWorkers.list = slices.Delete(idleWorkers.list, i, i+1)
			return w
		}
	}
	return nil
}

func (w *worker) stop() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait() // We know how it ended.
}
