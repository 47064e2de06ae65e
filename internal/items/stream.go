package items

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/task"
	"agy-bridge/internal/text"
)

// MaxLineBytes is more than any agent takes in one message.
const MaxLineBytes = 1 << 20

// Stream is the input and output of a job whose items need not fit in memory. Reads and
// writes that can block must end when the job is cancelled.
type Stream struct {
	// Input has an item on each line.
	Input io.Reader
	// Earlier, which may be nil, is an earlier output whose answers need not be asked for again.
	Earlier io.Reader
	// Write is given every line once, in order.
	Write func(context.Context, []Line) error
	// Total is told the number of lines once the input has ended, on any goroutine.
	Total func(int)
}

// Resume takes the valid answers to this same question from an earlier output, and counts
// them. It skips broken lines, since a run that was killed leaves one.
func (j *Job) Resume(ctx context.Context, output io.Reader) (found int, _ error) {
	j.earlier = map[[sha256.Size]byte]jsontext.Value{}
	lines := text.NewLines(text.Decode(output), 2*answer.MaxAnswerBytes)
	for ctx.Err() == nil {
		encoded, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return len(j.earlier), nil
		}
		if err != nil && !errors.Is(err, text.ErrTooLong) {
			return 0, err
		}
		var line Line
		if json.Unmarshal(encoded, &line) != nil || line.Question != j.question || line.Error != nil {
			continue
		}
		if line.StructuredOutput != nil && j.schema.Validate(ctx, line.StructuredOutput).Valid() {
			j.earlier[sha256.Sum256([]byte(line.Item))] = line.StructuredOutput
		}
	}
	return 0, ctx.Err()
}

// AskStream answers the lines of a stream. If ctx ends, it writes what it has and returns.
func (j *Job) AskStream(ctx context.Context, r *task.Runner, s Stream) error {
	asking, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	source := make(chan Line)
	var inputErr error // It is set before source is closed.
	go func() {
		defer close(source)
		inputErr = j.read(asking, s, source)
	}()

	counts, err := j.ask(asking, r, j.groups(asking, source), func(lines []Line) error {
		err := s.Write(ctx, lines)
		if err != nil { // Nobody is reading, so no more quota is spent.
			stop(err)
		}
		return err
	})
	switch {
	case ctx.Err() != nil:
		return fault.New(fault.Cancelled, "the job was interrupted").WithHint("The lines that were written are good.")
	case err != nil:
		return err
	case inputErr != nil:
		return fault.New(fault.AgyFailed, "cannot read the input: %v", inputErr).WithHint("Correct the input.")
	}
	return counts.Err()
}

// read sends the lines of the input to source.
func (j *Job) read(ctx context.Context, s Stream, source chan<- Line) error {
	lines := text.NewLines(text.Decode(s.Input), MaxLineBytes)
	for count := 0; ; count++ {
		item, err := lines.Next()
		isCut := errors.Is(err, text.ErrTooLong)
		switch {
		case errors.Is(err, io.EOF):
			s.Total(count)
			return nil
		case err != nil && !isCut:
			return err
		case count == 0 && lines.Unended() && bytes.ContainsRune(item, '\r'):
			return errors.New("its lines end in CR alone; save it with LF or CRLF endings")
		}
		select {
		case source <- j.newLine(string(item), isCut):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// newLine settles at once an item that has an earlier answer, or that no message could hold.
func (j *Job) newLine(item string, isCut bool) Line {
	line := Line{Item: item, Question: j.question}
	if isCut || !j.fits(item) {
		line.Error = fault.New(fault.InvalidArgument,
			"the line is too long: beside this prompt a message has room for %d bytes", j.room).WithHint(tooLargeHint)
	} else {
		line.StructuredOutput = j.earlier[sha256.Sum256([]byte(item))]
	}
	return line
}
