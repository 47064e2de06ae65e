package bridge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
)

// deadlineMargin lets agy's own timeout fire first, since that one ends the turn in good order.
const deadlineMargin = 5 * time.Second

// call is one request's dealings with agy: its first turn and any repairs.
type call struct {
	plan
	bridge  *Bridge
	run     *run
	ticket  *ticket
	patient bool // it queues for as long as it takes

	process  *agy.Process
	deadline *time.Timer

	work     agy.Work
	attempts int
	numTurns int
	response string
	output   jsontext.Value
	warnings []string
}

// execute runs the call, and releases its process and its place in the queue.
func (c *call) execute(ctx context.Context) (result Result) {
	defer c.bridge.queue.leave(c.ticket)
	defer func() {
		// Whether a refusal carries over to a process's next turn is unknown.
		if c.process != nil && !c.process.Closed() && result.Status == Success && len(c.work.Denied) == 0 &&
			c.launch.Conversation != "" && !c.launch.Continues() {
			c.bridge.pool.keep(c.launch.Conversation, c.process)
		} else if c.process != nil {
			c.process.Close(ctx)
		}
	}()
	defer c.bridge.contain(func(err *fault.Error) { result = c.result(err) })

	err := c.awaitTurn(ctx)
	if err == nil {
		err = c.converse(ctx)
	}
	return c.result(err)
}

func (c *call) awaitTurn(ctx context.Context) *fault.Error {
	select {
	case <-c.ticket.ready:
		return nil
	default:
		c.run.report("waiting for other calls to finish")
	}
	var limit <-chan time.Time
	if !c.patient {
		limit = time.After(c.launch.Timeout)
	}
	select {
	case <-c.ticket.ready:
		return nil
	case <-limit:
		return fault.New(fault.Busy, "other calls held every slot, or this conversation, for %s", c.launch.Timeout)
	case <-ctx.Done():
		return fault.Stopped(ctx)
	}
}

// converse sends the prompt, then the violations of each answer until one conforms.
func (c *call) converse(ctx context.Context) *fault.Error {
	c.process = c.bridge.pool.take(c.launch.Conversation)
	ctx, expire := context.WithCancelCause(ctx)
	defer expire(nil)
	timeout := c.launch.Timeout
	c.deadline = time.AfterFunc(timeout+deadlineMargin, func() {
		expire(fault.New(fault.Timeout, "agy was stopped, %s after its timeout of %s", deadlineMargin, timeout))
	})
	defer c.deadline.Stop()

	for message := c.message; ; {
		turn, err := c.ask(ctx, message)
		if err != nil {
			return err
		}
		c.note(turn)
		if c.schema == nil || turn.Err != nil && turn.Err.Code != fault.NoAnswer {
			return turn.Err
		}
		if turn.Err != nil { // any text is unfinished, and a missing answer is worth a repair
			turn.Text = ""
		}
		verdict := c.schema.Judge(turn.Structured, turn.Text)
		if verdict.Violations == nil {
			c.output, c.response = verdict.Value, turn.Text
			return nil
		}
		if strings.TrimSpace(turn.Text) == "" {
			c.response = cmp.Or(string(verdict.Value), c.response)
		}
		// With no id, a repair could reach a new agy that has never seen the task.
		if c.attempts > c.bridge.config.MaxRepairs || verdict.Undecided || c.launch.Conversation == "" {
			return c.violation(verdict)
		}
		c.run.report("asking agy to repair its answer: " + verdict.Violations[0].String())
		message = c.schema.Repair(verdict, c.launch.Schema != nil)
	}
}

// ask gets one turn from agy. It sends the message again only when it cannot have run.
func (c *call) ask(ctx context.Context, message string) (agy.Turn, *fault.Error) {
	for {
		if err := c.prepareProcess(ctx); err != nil {
			return agy.Turn{}, err
		}
		turn := c.process.Ask(ctx, message, &c.work, c)
		switch {
		case turn.NotRun == agy.Undelivered && c.launch.Conversation != "":
		case turn.NotRun == agy.SettingsRefused && c.launch.Access == agy.Sandboxed && !c.launch.NoSettings:
			c.launch.NoSettings = true
			c.warn("this agy has no --settings flag, so it may refuse sandboxed commands; they need agy 1.4.10 or later")
		case turn.NotRun == agy.SchemaRefused && c.launch.Schema != nil:
			c.launch.Schema = nil
			c.run.setConversation(c.launch.Conversation) // not the one that was refused
			c.warn("agy refused the schema, so it went in the prompt; the answer is validated all the same")
			instruction := c.schema.Instruction()
			if message += instruction; len(message) > agy.MaxMessageBytes {
				return agy.Turn{}, fault.New(fault.InvalidSchema, "agy refused the schema, and at %d bytes it does not fit after the prompt. agy said: %s", len(instruction), turn.Err.Message).
					WithHint("Simplify the schema or shorten the prompt: together they may take %d bytes.", agy.MaxMessageBytes)
			}
		default:
			return turn, nil
		}
	}
}

// prepareProcess leaves c with a process that fits its launch.
func (c *call) prepareProcess(ctx context.Context) (err *fault.Error) {
	if c.process != nil && !c.process.Serves(c.launch) {
		c.process.Close(ctx)
		c.process = nil
	}
	if ctx.Err() != nil {
		return fault.Stopped(ctx)
	}
	if c.process == nil || c.attempts == 0 {
		if err := c.bridge.config.admit(&c.launch); err != nil {
			return err
		}
	}
	if c.process == nil {
		c.run.report("starting agy")
		c.process, err = agy.Start(c.launch, c.bridge.config.Log)
	} else if c.attempts == 0 {
		c.run.report("agy is working")
	}
	c.restartClock()
	return err
}

// restartClock keeps agy's start-up off the caller's time. Repairs share what is left.
func (c *call) restartClock() {
	if c.attempts == 0 {
		c.deadline.Reset(c.launch.Timeout + deadlineMargin)
	}
}

// Ready implements agy.Watcher.
func (c *call) Ready(conversation string) {
	c.restartClock()
	c.join(conversation)
	c.run.report("agy is working")
}

// Doing implements agy.Watcher.
func (c *call) Doing(activity string) { c.run.report(activity) }

// join locks a conversation before anyone can learn its id from the run.
func (c *call) join(conversation string) {
	c.bridge.queue.claim(c.ticket, conversation)
	c.run.setConversation(conversation)
}

func (c *call) note(turn agy.Turn) {
	c.attempts++
	c.launch.Conversation = turn.Conversation
	c.join(turn.Conversation)
	c.numTurns = cmp.Or(turn.NumTurns, c.numTurns)
	c.response = cmp.Or(turn.Text, c.response)
	if turn.Err != nil && turn.Text == "" { // it will not be judged, so this is all there is to show
		c.response = cmp.Or(string(turn.Structured), c.response)
	}
	for _, warning := range turn.Warnings {
		c.warn(warning)
	}
}

func (c *call) warn(warning string) {
	if !slices.Contains(c.warnings, warning) {
		c.warnings = append(c.warnings, warning)
	}
}

func (c *call) violation(verdict answer.Verdict) *fault.Error {
	message := fmt.Sprintf("no answer satisfied the schema in %d attempt(s); the last failed at %s", c.attempts, verdict.Violations[0])
	if verdict.More {
		message += fmt.Sprintf(". Only the first %d violations are listed", len(verdict.Violations))
	}
	err := fault.New(fault.SchemaViolation, "%s", message)
	err.Violations = verdict.Violations
	if verdict.Undecided {
		err.Hint = "Do not act on response. Simplify the schema's patterns and nested unions, or ask for a smaller answer."
	}
	return err
}

func (c *call) result(err *fault.Error) Result {
	if c.work.Truncated {
		c.warn("deniedActions, toolCalls or editedFiles is cut short")
	}
	r := c.run.snapshot()
	r.Status, r.StructuredOutput, r.Response, r.Warnings = Success, c.output, c.response, c.warnings
	r.NumTurns, r.Attempts = c.numTurns, c.attempts
	r.DeniedActions, r.ToolCalls, r.EditedFiles = c.work.Denied, c.work.ToolCalls, c.work.EditedFiles
	if c.work.Usage != (agy.Usage{}) {
		r.Usage = new(c.work.Usage)
	}
	if err != nil {
		return r.failed(err)
	}
	return r
}
