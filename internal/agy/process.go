package agy

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/proc"
)

// exitGrace is how long agy has to exit by itself once its input ends. It can hang.
const exitGrace = 1500 * time.Millisecond

// Process is a running agy. It takes one turn at a time.
type Process struct {
	launch       Launch
	surroundings surroundings
	tree         *proc.Tree
	events       chan event
	stderr       stderr

	conversation string
	turns        int
	closed       bool
}

// Start starts agy. The caller must Close it.
func Start(launch Launch, log *slog.Logger) (*Process, *fault.Error) {
	p := &Process{launch: launch, surroundings: survey(launch), conversation: launch.Conversation, events: make(chan event)}
	schemaFile, err := writeSchema(launch.Schema)
	if err != nil {
		return nil, fault.New(fault.AgyFailed, "cannot write the schema to a temporary file: %v", err)
	}
	args := launch.args(schemaFile)
	log.Info("starting agy", "path", launch.Path, "args", args)
	p.tree, err = proc.Start(proc.Spec{
		Path: launch.Path, Args: args, Dir: launch.Dirs[0], Env: append(slices.Clip(launch.Env), "PWD="+launch.Dirs[0]),
		Scratch: schemaFile, OnStderr: p.stderr.read,
	})
	if err != nil {
		return nil, fault.New(fault.AgyFailed, "cannot start agy: %v", err)
	}
	go func() {
		defer p.tree.Stdout.Close()
		readEvents(p.tree.Stdout, p.events)
	}()
	return p, nil
}

// writeSchema uses a file because agy first tries inline text as a path.
func writeSchema(schema []byte) (string, error) {
	if schema == nil {
		return "", nil
	}
	dir, err := filepath.Abs(os.TempDir())
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, "agy-schema-*.json")
	if err != nil {
		return "", err
	}
	_, err = file.Write(schema)
	if err = errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// Serves reports whether p can take the next turn just as a new process for launch would.
func (p *Process) Serves(launch Launch) bool {
	same := p.launch
	same.Conversation = p.conversation
	if p.closed || !reflect.DeepEqual(same, launch) || !p.surroundings.equal(survey(launch)) {
		return false
	}
	select {
	case <-p.events: // it has ended, or is acting with nobody asking
		return false
	default:
		p.tree.SyncStderr()
		return p.stderr.snapshot().alarms == alarms{}
	}
}

// Idle waits between turns until ctx ends. It returns false early if agy ends or acts by itself.
func (p *Process) Idle(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return true
	case <-p.events:
		return false
	}
}

// Closed reports whether the process is gone.
func (p *Process) Closed() bool { return p.closed }

// Close gives agy a moment to save the conversation and exit, less if ctx ends,
// then stops it. It returns when the whole tree is gone.
func (p *Process) Close(ctx context.Context) { p.hearOut(ctx, func(event) {}) }

// hearOut is Close with the remaining events passed to each. It returns agy's exit
// status, unless we had to stop it, since then the status is our doing.
func (p *Process) hearOut(ctx context.Context, each func(event)) (status int, stopped bool) {
	p.closed = true
	if ctx.Err() == nil {
		p.tree.CloseInput()
	}
	ctx, cancel := context.WithTimeout(ctx, exitGrace)
	defer cancel()
	disarm := context.AfterFunc(ctx, p.tree.Stop)
	for e := range p.events {
		each(e)
	}
	if status := p.tree.Wait(); disarm() {
		return status, false
	}
	return 0, true
}

// surroundings is what agy reads when it starts, besides its flags.
type surroundings struct {
	settings string
	dirs     []os.FileInfo // a directory can be replaced under the same name
}

func survey(launch Launch) surroundings {
	settings, _, _ := settingsSource() // if we cannot read them, neither can agy
	s := surroundings{settings: string(settings)}
	for _, dir := range launch.Dirs {
		info, _ := os.Stat(dir)
		s.dirs = append(s.dirs, info)
	}
	return s
}

func (s surroundings) equal(other surroundings) bool {
	return s.settings == other.settings && slices.EqualFunc(s.dirs, other.dirs, os.SameFile)
}
