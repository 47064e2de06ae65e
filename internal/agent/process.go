package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/proc"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// exitGrace is how long an agent has to exit by itself once its input ends. It can hang.
const exitGrace = 1500 * time.Millisecond

// Tap hears what a process does. It may be called on several goroutines.
type Tap func(what TapKind, detail string)

// TapKind is a kind of thing that a Tap hears.
type TapKind int

// The kinds. What was sent is not told, since it may hold a key.
const (
	Started TapKind = iota
	InputSent
	Stdout
	Stderr
	InputClosed
	Exited // The detail is the status. A process that we stopped has none.
)

// Process is a running agent that speaks in lines of JSON, each of which becomes an E.
type Process[E any] struct {
	// Tree is the agent and all that it has started.
	Tree *proc.Tree

	name   string
	lines  <-chan line[E] // It is closed when the agent's output ends.
	tap    Tap
	closed bool
}

// line is one line of output, parsed, or else the error of one that was too long.
type line[E any] struct {
	value E
	err   error
}

// escapes matches terminal escape sequences: a title or a link, or a control such as a colour.
var escapes = text.Pattern("\x1b(\\][^\a\x1b]*(\a|\x1b\\\\)|\\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])")

// WithoutEscapes cleans a line of output. That is safe for JSON, which cannot hold a raw escape character.
func WithoutEscapes(line []byte) []byte {
	if bytes.IndexByte(line, 0x1b) >= 0 {
		line = escapes().ReplaceAll(line, nil)
	}
	return bytes.TrimSpace(line)
}

// StartProcess starts the agent called name. parse is given each line of its output. The
// caller must Close the process.
func StartProcess[E any](name string, o Options, spec proc.Spec, parse func(line []byte) E) (*Process[E], error) {
	tap := o.Tap
	if tap == nil {
		tap = func(TapKind, string) {}
	}
	onStderr := spec.OnStderr
	spec.OnStderr = func(line string) {
		tap(Stderr, line)
		onStderr(string(WithoutEscapes([]byte(line))))
	}
	spec.Env = append(slices.Clip(spec.Env), "PWD="+spec.Dir)
	o.Log.Info("starting an agent", "path", spec.Path, "args", spec.Args)
	tap(Started, "")
	tree, err := proc.Start(spec)
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", name, err)
	}
	parsed := make(chan line[E])
	go func() {
		defer close(parsed)
		defer tree.Stdout.Close()
		lines := text.NewLines(tree.Stdout, MaxLineBytes)
		for {
			next, err := lines.Next()
			if errors.Is(err, text.ErrTooLong) {
				parsed <- line[E]{err: TooLarge(name, "one line", MaxLineBytes)}
				continue
			}
			if err != nil {
				return
			}
			if o.Tap != nil { // Without one, a long line is not copied.
				tap(Stdout, string(next))
			}
			if next = WithoutEscapes(next); len(next) > 0 {
				parsed <- line[E]{value: parse(next)}
			}
		}
	}()
	return &Process[E]{Tree: tree, name: name, lines: parsed, tap: tap}, nil
}

// Next waits for the agent's next line. It fails with io.EOF at the end of the output,
// with ctx's error if that ends, and with a timeout if clock, which may be nil, runs out.
func (p *Process[E]) Next(ctx context.Context, clock *Clock) (E, error) {
	var none E
	var alarm <-chan time.Time
	if clock != nil {
		alarm = clock.Alarm()
	}
	for {
		select {
		case <-ctx.Done():
			return none, ctx.Err()
		case <-alarm:
			if clock.Expired() {
				return none, fault.New(fault.Timeout,
					"%s was stopped, because it was still working after its timeout", p.name)
			}
		case next, open := <-p.lines:
			if !open {
				return none, io.EOF
			}
			return next.value, next.err
		}
	}
}

// Poll is Next without the waiting. It reports whether there was a line, or an end.
func (p *Process[E]) Poll() (_ E, found bool, _ error) {
	var none E
	select {
	case next, open := <-p.lines:
		if !open {
			return none, true, io.EOF
		}
		return next.value, true, next.err
	default:
		return none, false, nil
	}
}

// Send writes a value as one line, without waiting for the agent to read it.
func (p *Process[E]) Send(value any) {
	line, err := json.Marshal(value, rawjson.Lenient, json.Deterministic(true))
	if err != nil { // Back ends send only plain data.
		panic(err)
	}
	p.tap(InputSent, "")
	p.Tree.Send(append(line, '\n'))
}

// Closed reports whether Close has been called.
func (p *Process[E]) Closed() bool { return p.closed }

// Close ends the agent's input and passes its remaining lines to each. It stops the
// agent after a moment, or at once if ctx has ended, and returns when the whole tree is
// gone. The status is 0 if we had to stop it, since any other would be our doing.
func (p *Process[E]) Close(ctx context.Context, each func(E)) (status int, stopped bool) {
	if p.closed {
		return 0, true
	}
	p.closed = true
	if ctx.Err() == nil {
		p.tap(InputClosed, "")
		p.Tree.CloseInput()
	}
	ctx, cancel := context.WithTimeout(ctx, exitGrace)
	defer cancel()
	disarm := context.AfterFunc(ctx, p.Tree.Stop)
	for next := range p.lines {
		if next.err == nil {
			each(next.value)
		}
	}
	if status := p.Tree.Wait(); disarm() {
		p.tap(Exited, strconv.Itoa(status))
		return status, false
	}
	return 0, true
}

// ProbeTimeout is how long an agent has to answer a question that needs no model.
const ProbeTimeout = 30 * time.Second

// Output runs a program that takes no input, and returns what it prints.
func Output(ctx context.Context, spec proc.Spec) (string, error) {
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	var stderr Excerpt
	spec.OnStderr = stderr.Add
	tree, err := proc.Start(spec)
	if err != nil {
		return "", err
	}
	defer tree.Stdout.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, ProbeTimeout, fmt.Errorf("no answer in %s", ProbeTimeout))
	defer cancel()
	context.AfterFunc(ctx, tree.Stop)
	tree.CloseInput()

	out, err := text.Read(tree.Stdout, 1<<20)
	if err != nil {
		tree.Stop()
	}
	status := tree.Wait()
	if ctx.Err() != nil {
		return string(out), context.Cause(ctx)
	}
	if err == nil && status != 0 {
		err = fmt.Errorf("%s (exit status %d)", text.Line(cmp.Or(stderr.String(), string(out)), 300), status)
	}
	return string(out), err
}
