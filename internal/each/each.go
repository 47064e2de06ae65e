// Package each asks one question about any number of lines. It makes an ordinary call
// with items for each group of them, and holds only a few groups at a time.
package each

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// Line is the output for one line of input.
type Line struct {
	Item             string         `json:"item"`
	StructuredOutput jsontext.Value `json:"structuredOutput,omitzero"`
	Error            *fault.Error   `json:"error,omitzero"`
	// Question is a hash of the prompt, the schema and the model, by which a resume knows its own answers.
	Question string `json:"question"`
}

func (l Line) isOpen() bool { return l.StructuredOutput == nil && l.Error == nil }

// Job is one question.
type Job struct {
	bridge   *bridge.Bridge
	config   bridge.Config
	request  bridge.Request
	question bridge.ItemQuestion
	hash     string

	// earlier holds the answers to copy, by a hash of the item.
	earlier map[[sha256.Size]byte]jsontext.Value
	// stop is why nothing more is asked.
	stop atomic.Pointer[fault.Error]
}

// New checks a request that has no items yet. config is the bridge's.
func New(ctx context.Context, b *bridge.Bridge, config bridge.Config, request bridge.Request) (*Job, *fault.Error) {
	question, err := b.CheckItemQuestion(ctx, request)
	if err != nil {
		return nil, err
	}
	// A schema file that is edited during a long job must not change the question halfway.
	request.JSONSchema, request.JSONSchemaFile = question.Schema.Source, ""
	sum := sha256.Sum256(rawjson.Array(rawjson.Quote(request.Prompt), question.Schema.Source, rawjson.Quote(question.Backend), rawjson.Quote(question.Model)))
	return &Job{
		bridge: b, config: config, request: request, question: question, hash: hex.EncodeToString(sum[:8]),
		earlier: map[[sha256.Size]byte]jsontext.Value{},
	}, nil
}

// Resume takes the valid answers to this same question from an earlier output. It skips
// broken lines, since a run that was killed leaves one.
func (j *Job) Resume(ctx context.Context, output io.Reader) (found int, _ error) {
	for lines := text.NewLines(text.Decode(output), 2*answer.MaxAnswerBytes); ctx.Err() == nil; {
		encoded, err := lines.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, text.ErrTooLong) {
			return 0, err
		}
		var line Line
		if json.Unmarshal(encoded, &line) == nil && line.Question == j.hash && line.StructuredOutput != nil && line.Error == nil &&
			j.question.Schema.Validate(ctx, line.StructuredOutput).Valid() {
			j.earlier[sha256.Sum256([]byte(line.Item))] = line.StructuredOutput
		}
	}
	return len(j.earlier), nil
}

// Output receives a job's results, on the goroutine that called Run.
type Output struct {
	// Lines gets every line once, in order.
	Lines func([]Line) error
	Warn  func(string)
	// Total is told the number of lines, once the input has ended.
	Total func(int)
}

// Summary counts what a job wrote.
type Summary struct {
	Written, Failed int
	// FirstError is why the job stopped, or else the first line's error. It is nil if all went well.
	FirstError *fault.Error
}

// maxGroupsAhead bounds the finished groups that wait for a slow one before them.
const maxGroupsAhead = 64

// group is some lines on their way from the input to the output.
type group struct {
	lines    []Line
	warnings []string
	done     chan struct{}
}

// Run answers the lines of input. If ctx ends, it writes all that it has answers for and returns.
func (j *Job) Run(ctx context.Context, input io.Reader, out Output) (summary Summary, err error) {
	asking, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	source, groups := j.read(asking, input), make(chan *group, maxGroupsAhead+j.config.GroupsAtOnce())
	go j.dispatch(asking, source, groups)

	tellTotal := sync.OnceFunc(func() { out.Total(source.count) })
	for g := range groups {
		select {
		case <-source.ended:
			tellTotal()
		case <-g.done:
		}
		<-g.done
		if err != nil {
			continue
		}
		for _, warning := range g.warnings {
			out.Warn(warning)
		}
		for _, line := range g.lines {
			summary.Written++
			if line.Error != nil {
				summary.Failed, summary.FirstError = summary.Failed+1, cmp.Or(summary.FirstError, line.Error)
			}
		}
		if err = out.Lines(g.lines); err != nil { // Nobody is reading, so no more quota is spent.
			stopAsking()
		}
	}
	summary.FirstError = cmp.Or(j.stop.Load(), summary.FirstError)
	if ctx.Err() != nil {
		summary.FirstError = fault.New(fault.Cancelled, "the job was interrupted").WithHint("The lines that were written are whole.")
	} else if err == nil {
		<-source.ended
		err = source.err
	}
	return summary, err
}

// dispatch starts a call for each group, as many at once as the bridge would run. No
// more are started than that, so that a spent quota stops all the rest.
func (j *Job) dispatch(ctx context.Context, source *source, groups chan<- *group) {
	defer close(groups)
	slots := make(chan struct{}, j.config.GroupsAtOnce())
	for lines := j.nextGroup(ctx, source); lines != nil; lines = j.nextGroup(ctx, source) {
		g := &group{lines: lines, done: make(chan struct{})}
		slots <- struct{}{}
		groups <- g
		go func() {
			defer close(g.done)
			defer func() { <-slots }()
			j.ask(ctx, g)
		}()
	}
}

// ask gives each open line of a group its answer or its error.
func (j *Job) ask(ctx context.Context, g *group) {
	request := j.request
	var open []*Line
	for i := range g.lines {
		if line := &g.lines[i]; line.isOpen() {
			open, request.Items = append(open, line), append(request.Items, line.Item)
		}
	}
	var result bridge.Result
	if open != nil && j.stop.Load() == nil {
		result = j.bridge.Call(ctx, request, bridge.Listener{})
		g.warnings = result.Warnings
		if result.Items == nil { // The call failed its checks.
			result.Stop = result.Error
		}
		j.stop.CompareAndSwap(nil, result.Stop)
	}
	for i, line := range open {
		if result.Items != nil {
			line.StructuredOutput, line.Error = result.Items[i].StructuredOutput, result.Items[i].Error
		} else {
			line.Error = bridge.Unasked(j.stop.Load())
		}
	}
}
