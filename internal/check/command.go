package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/task"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// maxOutputBytes is how much of a check's output goes in a repair and in the log.
const maxOutputBytes = 16 << 10

// A Command is a shell command that must pass. Its Check method is a task.Condition.
type Command struct {
	Text string
	// Timeout bounds each run of it.
	Timeout time.Duration
	// Run runs it, and returns its exit status.
	Run func(ctx context.Context, output io.Writer) (int, error)
	// Relocation turns the paths in its output into those that the agent knows.
	Relocation agent.Relocation
	Tree       *Tree
	Emit       agent.Observer

	// failure is the error of the last run, and left the changes as that run left them.
	failure *fault.Error
	left    []workspace.Change
}

// Note tells the agent of the command.
func (c *Command) Note() string {
	return "When you have finished, this check will be run for you in your working directory, and must exit with 0:\n" +
		c.Text
}

// Check runs the command, and asks the agent again if it fails.
func (c *Command) Check(ctx context.Context, _ []agent.Turn) error {
	// To run it on the same files again would be to let a flaky test decide.
	if c.failure != nil && c.Tree.IsTracked() {
		now, err := c.Tree.changes(ctx)
		if err != nil {
			return err
		}
		if slices.EqualFunc(now, c.left, sameContent) {
			c.failure.Message += ", and the agent then changed no file"
			return c.failure
		}
	}

	status, output, err := c.run(ctx)
	outcome := fmt.Sprintf("did not end within %s", c.Timeout)
	switch {
	case err != nil:
		return err
	case status == nil:
	case *status == 0:
		c.failure = nil
		return nil
	case *status == 126 || *status == 127:
		return fault.New(fault.CheckFailed, "the check could not be run (exit status %d): %s",
			*status, text.Line(output, 300)).
			WithHint("Correct `check`. A confined check sees of the home directory only toolchains, " +
				"and what --check-read names.")
	default:
		outcome = fmt.Sprintf("exited with %d", *status)
	}
	c.failure = fault.New(fault.CheckFailed, "the check %s", outcome)
	if c.left, err = c.Tree.changes(ctx); err != nil {
		return err
	}
	return &task.Repair{Err: c.failure, Message: agent.Message{
		Text: fmt.Sprintf("The check %s:\n%s\n\nFind the cause and mend it. Do not weaken, skip or delete a test to "+
			"make it pass: to give up and say why is better than that.", outcome, c.Text),
		Data: "Its output:\n" + c.Relocation.InText(output),
	}}
}

func sameContent(a, b workspace.Change) bool { return a.Path == b.Path && a.After == b.After }

// run runs the command once. The status is nil if its time ran out.
func (c *Command) run(ctx context.Context) (status *int, output string, _ error) {
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	call, ends := agent.ToolCall{Target: c.Text}, text.NewEnds(maxOutputBytes)
	c.Emit(agent.Event{Kind: agent.CheckStarted, Tool: call})
	code, err := c.Run(limited, ends)
	if err == nil {
		call.ExitCode = &code
	}
	c.Emit(agent.Event{Kind: agent.CheckEnded, Tool: call, Output: ends.String()})
	switch {
	case ctx.Err() != nil:
		return nil, "", ctx.Err()
	case err != nil && !errors.Is(err, context.DeadlineExceeded):
		return nil, "", fault.New(fault.CheckFailed, "the check could not be run: %v", err).
			WithHint("The edits are not checked. `agy-bridge doctor` tries the check's sandbox.")
	}
	return call.ExitCode, ends.String(), nil
}

// testFile matches the usual names of tests and their data, in most languages.
var testFile = agent.Pattern(`(^|/)(tests?|__tests__|__snapshots__|specs?|testdata)/|` +
	`(^|/)(conftest\.py|tests?\.\w+|test_[^/]+)$|([._-](test|spec)|[a-z0-9](Tests?|Spec))\.\w+$`)

// ChangedTests names the tests that the run changed or deleted, from the folder root. A check proves less after that.
func ChangedTests(ctx context.Context, tree *Tree, root string) (names []string, _ error) {
	all, err := tree.changes(ctx)
	for _, c := range all {
		name, _ := paths.Relative(root, c.Path)
		if c.Before != "" && !c.Ignored && !c.Foreign && !c.Cached && testFile().MatchString(name) {
			names = append(names, name)
		}
	}
	return names, err
}
