package bridge

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

// Limits on the lists in a result.
const (
	maxToolNames    = 100
	maxEditedFiles  = 1000
	maxCommands     = 20
	maxCommandBytes = 200
	maxWarnings     = 20
)

const cutShortWarning = "deniedActions, toolCalls or editedFiles is cut short"

// tally sums up tool calls for a result.
type tally struct {
	counts   map[string]int
	commands []Command
	edited   []string
	cutShort bool
}

// count takes in a call that has started.
func (t *tally) count(call agent.ToolCall) {
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	if t.counts[call.Name] == 0 && len(t.counts) == maxToolNames {
		t.cutShort = true
	} else if call.Name != "" { // A refusal can come with no call to go with it.
		t.counts[call.Name]++
	}
}

// note takes in how a call ended.
func (t *tally) note(call agent.ToolCall, inWorkspace func(string) string) {
	if call.Kind == agent.Command {
		t.commands = append(t.commands[max(0, len(t.commands)+1-maxCommands):], Command{text.Clip(call.Target, maxCommandBytes), call.ExitCode})
	}
	if call.Kind != agent.Write || call.Outcome != agent.Succeeded {
		return
	}
	for _, path := range call.Paths {
		path = inWorkspace(path)
		switch {
		case slices.Contains(t.edited, path):
		case len(t.edited) == maxEditedFiles:
			t.cutShort = true
		default:
			t.edited = append(t.edited, path)
		}
	}
}

func (t *tally) addTo(r *Result) {
	r.ToolCalls, r.Commands, r.EditedFiles = maps.Clone(t.counts), slices.Clone(t.commands), slices.Clone(t.edited)
	if t.cutShort {
		r.warn(cutShortWarning)
	}
}

func samePath(path string) string { return path }

// summarize returns what turns show of a call, as if it had succeeded.
func summarize(turns []agent.Turn) Result {
	r := Result{Status: Success, Attempts: len(turns)}
	var usage agent.Usage
	for _, turn := range turns {
		usage, r.NumTurns = usage.Plus(turn.Usage), cmp.Or(turn.NumTurns, r.NumTurns)
		if strings.TrimSpace(turn.Text) != "" {
			r.Response = turn.Text
		} else if turn.Reply.Structured != nil { // If the call fails, this is all there is to show.
			r.Response = string(turn.Reply.Structured)
		}
		if len(r.Warnings) < maxWarnings {
			r.warn(turn.Warnings...)
		}
	}
	r.setUsage(usage)

	var t tally
	tools := toolsOf(turns)
	for _, call := range tools {
		t.count(call)
		t.note(call, samePath)
	}
	r.DeniedActions = agent.Refusals(tools)
	t.cutShort = t.cutShort || len(r.DeniedActions) == agent.MaxRefusals
	t.addTo(&r)
	return r
}

func toolsOf(turns []agent.Turn) (tools []agent.ToolCall) {
	for _, turn := range turns {
		tools = append(tools, turn.Tools...)
	}
	return tools
}

// mayHaveActed reports whether a tool began that could have changed something.
func mayHaveActed(turns []agent.Turn) bool {
	return slices.ContainsFunc(turns, func(turn agent.Turn) bool { return turn.UnknownSteps }) ||
		slices.ContainsFunc(toolsOf(turns), func(call agent.ToolCall) bool { return call.Kind != agent.Read && call.Kind != agent.WebSearch })
}

func didNotWork(call agent.ToolCall) bool {
	return call.Outcome == agent.Failed || call.Outcome == agent.Refused
}

const compactedWarning = "the agent shortened its history, so it may have answered without part of the input"

func wasCompacted(turn agent.Turn) bool { return turn.Compacted }

// failedEdits describes the edits that did not work, less those whose files a later edit wrote.
func failedEdits(tools []agent.ToolCall) (failed []string) {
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
		if didNotWork(call) && !madeGood {
			failed = append(failed, describeFailure(call))
		}
	}
	slices.Reverse(failed)
	return failed
}

func describeFailure(call agent.ToolCall) string {
	return text.Line(strings.TrimPrefix(call.String()+": "+call.Problem, ": "), 300)
}

// checkToolsWorked fails an answer that rests on nothing: one for which tools were tried
// and none worked, or a file could not be read and nothing else was read or run.
func checkToolsWorked(tools []agent.ToolCall) *fault.Error {
	var anyWorked, anyRead bool
	written := map[string]bool{}
	for _, call := range tools {
		if call.Outcome != agent.Succeeded {
			continue
		}
		anyWorked, anyRead = true, anyRead || call.Kind == agent.Read || call.Kind == agent.Command
		for _, path := range call.Paths {
			written[filepath.Clean(path)] = written[filepath.Clean(path)] || call.Kind == agent.Write
		}
	}
	var problems []string
	for _, call := range tools {
		isRead := call.Kind == agent.Read
		wasLookBeforeWrite := isRead && call.Outcome == agent.Failed && written[filepath.Clean(call.Target)]
		if didNotWork(call) && !wasLookBeforeWrite && (!anyWorked || isRead && !anyRead) {
			problems = append(problems, describeFailure(call))
		}
	}
	switch refused := agent.Refusals(tools); {
	case problems == nil:
		return nil
	case refused != nil:
		return fault.New(fault.PermissionDenied, "the agent could not do the task, because it was refused: %s", text.List(refused))
	default:
		return fault.New(fault.ToolsFailed, "the agent could not do the task, because its tools failed: %s", text.List(problems))
	}
}
