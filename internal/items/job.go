// Package items asks one question about many items.
//
// Items go to the agent in groups (group.go), each a conversation of its own and one part
// of a task.Map. They come as a list, or as a stream of any length (stream.go).
package items

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/task"
)

// Line is an item with its outcome, as `each` prints it. That is a stored format.
type Line struct {
	Item             string         `json:"item"`
	StructuredOutput jsontext.Value `json:"structuredOutput,omitzero"`
	Error            *fault.Error   `json:"error,omitzero"`
	// Question is a hash of the prompt, the schema, the back end and the model, by which
	// a resume knows its own answers.
	Question string `json:"question"`
}

func (l Line) isOpen() bool { return l.StructuredOutput == nil && l.Error == nil }

// Job is one question.
type Job struct {
	// Progress, which may be nil, is given a group's lines after each of its turns, on any
	// goroutine. first is the index of its first item.
	Progress func(first int, lines []Line)

	prompt string
	// schema describes one item's answer, and spec has the schema of a whole group's.
	schema *answer.Schema
	spec   agent.Spec
	// room is how many bytes of a message the items may take.
	room, perTurn int
	question      string

	// earlier holds the answers to copy, by a hash of the item.
	earlier map[[sha256.Size]byte]jsontext.Value
}

// NewJob returns the job of asking prompt about items, at most perTurn of them in a message.
// The schema in spec describes one item's answer.
func NewJob(prompt string, spec agent.Spec, backend agent.Traits, perTurn int) *Job {
	j := &Job{prompt: prompt, schema: spec.Schema, spec: spec, perTurn: perTurn}
	j.spec.Schema = spec.Schema.List()
	j.room = backend.Room(spec.Schema) - len(prompt) - len(rules) - len(spec.Dirs[0])
	sum := sha256.Sum256(rawjson.Array(
		rawjson.Quote(prompt), spec.Schema.Source, rawjson.Quote(backend.Name), rawjson.Quote(spec.Model)))
	j.question = hex.EncodeToString(sum[:8])
	return j
}

// size is how many bytes of a message an item takes, with the longest id and a comma.
func size(item string) int { return len(encode("9999999", item)) + 1 }

func (j *Job) fits(item string) bool { return size(item) <= j.room }

const tooLargeHint = "Save it to a file, and make the file's path the item."

// Check refuses a list with an item that no message could hold.
func (j *Job) Check(list []string) error {
	for i, item := range list {
		if !j.fits(item) {
			return fault.BadArgument("items",
				"has %d bytes at index %d, and beside this prompt a message has room for %d",
				size(item), i, max(0, j.room)).WithHint(tooLargeHint)
		}
	}
	return nil
}

// AskList gives each item of a list that has passed Check its answer or its error. The
// error is nil only if every item has an answer.
func (j *Job) AskList(ctx context.Context, r *task.Runner, list []string) (all []Line, _ error) {
	source := make(chan Line, len(list))
	for _, item := range list {
		source <- Line{Item: item, Question: j.question}
	}
	close(source)
	// After a cancel the rest of the list is still gone through, so that each item gets its error.
	counts, err := j.ask(ctx, r, j.groups(context.WithoutCancel(ctx), source), func(lines []Line) error {
		all = append(all, lines...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return all, counts.Err()
}

// ask puts each group to the agent, and passes its lines to write, in order. It fails if write does, or a part panics.
func (j *Job) ask(
	ctx context.Context, r *task.Runner, groups iter.Seq[*group], write func([]Line) error,
) (s Counts, _ error) {
	parts := func(yield func(task.Part[*group]) bool) {
		for g := range groups {
			if !yield(g.ask) {
				return
			}
		}
	}
	for g, err := range task.Map(ctx, r, parts) {
		if g == nil { // The part panicked.
			return s, err
		}
		if _, isStop := errors.AsType[*task.Stop](err); isStop && s.Stop == nil {
			s.Stop = err
		}
		for _, line := range g.lines {
			s.Add(line.Error)
		}
		if err := write(g.lines); err != nil {
			return s, err
		}
	}
	return s, nil
}

const (
	// inputWait is how long a short group waits for more lines.
	inputWait = time.Second
	// maxGroupLines bounds a group that is mostly answers copied from an earlier output.
	maxGroupLines = 1000
)

// groups cuts source into groups that each fit in a message, until it closes or ctx ends.
func (j *Job) groups(ctx context.Context, source <-chan Line) iter.Seq[*group] {
	return func(yield func(*group) bool) {
		g := &group{job: j}
		flush := func() bool {
			full := g
			g = &group{job: j, first: full.first + len(full.lines)}
			return len(full.lines) == 0 || yield(full)
		}
		pause := time.NewTimer(inputWait)
		for going := true; going && ctx.Err() == nil; pause.Reset(inputWait) {
			select {
			case line, more := <-source:
				if !more {
					flush()
					return
				}
				if g.bytes+size(line.Item) > j.room && !flush() {
					return
				}
				g.add(line)
				if len(g.pending) == j.perTurn || len(g.lines) == maxGroupLines {
					going = flush()
				}
			case <-pause.C:
				going = flush()
			case <-ctx.Done():
			}
		}
	}
}

// Counts sums up the outcomes of a job's items.
type Counts struct {
	Items, Failed int
	// Stop is why the job ended early, if it did.
	Stop error

	firstError *fault.Error
	firstIndex int
}

// Add counts the next item, whose error is nil if it has an answer.
func (s *Counts) Add(err *fault.Error) {
	if err != nil && s.Failed == 0 {
		s.firstError, s.firstIndex = err, s.Items
	}
	if err != nil {
		s.Failed++
	}
	s.Items++
}

// Err returns the error of the whole job, or nil if every item has an answer.
func (s Counts) Err() error {
	if s.Failed == 0 {
		return nil
	}
	err, which := fault.From(s.Stop), "the call stopped"
	if s.Stop == nil {
		err, which = fault.From(s.firstError), fmt.Sprintf("the first is at index %d", s.firstIndex)
	}
	err.Message = fmt.Sprintf("%d of %d items have no answer; %s: %s", s.Failed, s.Items, which, err.Message)
	if s.Failed < s.Items { // To repeat the whole call would pay for the good answers again.
		err.Retryable = false
		err.Hint = "The other answers are good, so ask again only about the items with an error. " + err.Hint
	}
	return err
}

// Unasked is the error of an item that has no answer because stop ended its job.
func Unasked(stop error) *fault.Error {
	return fault.New(fault.CodeOf(stop), "the work stopped before this item was answered").
		WithHint("Ask about it again, once the cause is gone.")
}
