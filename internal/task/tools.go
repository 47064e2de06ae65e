package task

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

// ToolsWorked is CheckTools as a Condition.
func ToolsWorked(_ context.Context, turns []agent.Turn) error { return CheckTools(agent.Tools(turns)) }

// CheckTools fails if tools failed and none succeeded, or if reads failed and no read or
// command succeeded. To have tried no tool is no failure.
func CheckTools(tools []agent.ToolCall) error {
	failed := ifNoToolWorked(tools)
	if failed == nil {
		failed = ifNoReadWorked(tools)
	}
	if failed == nil {
		return nil
	}
	if refused := agent.Refusals(tools); refused != nil {
		return fault.New(fault.PermissionDenied,
			"the agent could not do the task, because it was refused: %s", text.List(refused))
	}
	return fault.New(fault.ToolsFailed, "the agent could not do the task, because its tools failed: %s",
		text.List(failed))
}

// ifNoToolWorked describes the calls that did not work, unless one did. An agent with a
// broken sandbox answers all the same.
func ifNoToolWorked(tools []agent.ToolCall) (failed []string) {
	for _, call := range tools {
		if call.Outcome == agent.Succeeded {
			return nil
		}
		if call.DidNotWork() {
			failed = append(failed, describeFailure(call))
		}
	}
	return failed
}

// ifNoReadWorked describes the reads that did not work, unless a read or a command did.
// A web search is no stand-in for the file that the task was about.
func ifNoReadWorked(tools []agent.ToolCall) (failed []string) {
	written := map[string]bool{}
	for _, path := range agent.Written(tools) {
		written[filepath.Clean(path)] = true
	}
	for _, call := range tools {
		if call.Outcome == agent.Succeeded && (call.Kind == agent.Read || call.Kind == agent.Command) {
			return nil
		}
		// It is usual to look for a file before creating it.
		lookedBeforeWriting := call.Outcome == agent.Failed && written[filepath.Clean(call.Target)]
		if call.Kind == agent.Read && call.DidNotWork() && !lookedBeforeWriting {
			failed = append(failed, describeFailure(call))
		}
	}
	return failed
}

// FailedEdits describes the edits that did not work, less those whose files a later edit wrote.
func FailedEdits(tools []agent.ToolCall) (failed []string) {
	writtenLater := map[string]bool{}
	for _, call := range slices.Backward(tools) {
		if call.Kind != agent.Write {
			continue
		}
		madeGood := len(call.Paths) > 0
		for _, path := range call.Paths {
			madeGood = madeGood && writtenLater[filepath.Clean(path)]
			if call.Outcome == agent.Succeeded {
				writtenLater[filepath.Clean(path)] = true
			}
		}
		if call.DidNotWork() && !madeGood {
			failed = append(failed, describeFailure(call))
		}
	}
	slices.Reverse(failed)
	return failed
}

func describeFailure(call agent.ToolCall) string {
	return text.Line(strings.TrimPrefix(call.String()+": "+call.Problem, ": "), 300)
}
