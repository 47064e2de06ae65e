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

	// failure is the error of the last run. found and left are the changes as that run found and left them.
	failure     *fault.Error
	found, left []workspace.Change
}

// Note tells the agent of the command.
func (c *Command) Note() string {
	return "When you have finished, this check will be run for you in your working directory, and must exit with 0:\n" +
		c.Text
}

// Check runs the command, and asks the agent again if it fails.
func (c *Command) Check(ctx context.Context, _ []agent.Turn) error {
	found, err := c.Tree.changes(ctx)
	if err != nil {
		return err
	}
	// To run it on the same files again would be to let a flaky test decide.
	if c.failure != nil && c.Tree.IsTracked() && slices.EqualFunc(found, c.left, sameContent) {
		c.failure.Message += ", and the agent then changed no file"
		return c.failure
	}
	c.found = found
	status, output, err := c.run(ctx)
	if err == nil {
		c.left, err = c.Tree.changes(ctx)
	}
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
var testFile = text.Pattern(`(^|/)(tests?|__tests__|__snapshots__|specs?|testdata)/|` +
	`(^|/)(conftest\.py|tests?\.\w+|test_[^/]+)$|([._-](test|spec)|[a-z0-9](Tests?|Spec))\.\w+$`)

// ChangedTests names the tests that the run changed or deleted, from the folder root. A check proves less after that.
func (c *Command) ChangedTests(root string) (names []string) {
	for _, change := range c.left {
		name, _ := paths.Relative(root, change.Path)
		if change.Before != "" && isSource(change) && !change.Foreign && testFile().MatchString(name) {
			names = append(names, name)
		}
	}
	return names
}

// ChangedMeanwhile names the files that were changed or deleted while the command last ran, from the folder root.
// It may have tested them as they were before.
func (c *Command) ChangedMeanwhile(root string) (names []string) {
	start, end := fingerprints(c.found), fingerprints(c.left)
	for _, change := range slices.Concat(c.found, c.left) {
		was, is := change.Before, change.Before // A list that lacks the file has it as in the snapshot.
		if listed, ok := start[change.Path]; ok {
			was = listed
		}
		if listed, ok := end[change.Path]; ok {
			is = listed
		}
		if isSource(change) && was != "" && was != is {
			name, _ := paths.Relative(root, change.Path)
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func fingerprints(changes []workspace.Change) map[string]string {
	all := map[string]string{}
	for _, c := range changes {
		all[c.Path] = c.After
	}
	return all
}

func isSource(c workspace.Change) bool { return !c.Ignored && !c.Cached }
