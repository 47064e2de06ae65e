package agy

import (
	"cmp"
	"slices"
	"strings"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/text"
)

// toolKinds names agy's tools, of every version.
var toolKinds = map[string]agent.Kind{
	"run_command":                agent.Command,
	"read_file":                  agent.Read,
	"view_file":                  agent.Read,
	"view_file_outline":          agent.Read,
	"view_code_item":             agent.Read,
	"list_dir":                   agent.Read,
	"find_by_name":               agent.Read,
	"grep_search":                agent.Read,
	"write_file":                 agent.Write,
	"edit_file":                  agent.Write,
	"write_to_file":              agent.Write,
	"replace_file_content":       agent.Write,
	"multi_replace_file_content": agent.Write,
	"search_web":                 agent.WebSearch,
}

// permissionOf names the permission that each kind of tool needs.
var permissionOf = map[agent.Kind]string{agent.Command: "command", agent.Read: "read_file", agent.Write: "write_file"}

// knownPermissions are those that we know belong to one kind of tool each.
var knownPermissions = []string{"command", "execute_url", "mcp", "read_file", "read_url", "write_file"}

// describe takes in what an update says of the tool and its target.
func (state *stepState) describe(s *step) {
	call := &state.call
	call.Name = cmp.Or(call.Name, text.Clip(cmp.Or(s.ToolName, s.Tool.Name, s.Type), 100))
	call.Kind = toolKinds[call.Name]
	call.Target = cmp.Or(s.Tool.Parameters.other, s.Tool.Parameters.path, call.Target)
	if s.Tool.Parameters.path != "" {
		call.Paths = []string{s.Tool.Parameters.path}
	}
}

var (
	deniedByRule    = text.Pattern(`(?s)Permission denied for ([\w.-]+\(.*\)|[\w.-]+\(.*)`)
	deniedOtherwise = text.Pattern(`(?i)^permission check failed(?: for ([\w.-]+))?|` +
		`denied by [\w -]*hook|user denied permission`)
	cancelled = text.Pattern(`(?i)\bcancell?ed\b`)
)

// conclude takes in how the tool ended, if this update says. answered says that the turn has its answer already.
func (state *stepState) conclude(s *step, answered bool) {
	call, problem := &state.call, string(s.Tool.Error)
	rule, refusal := deniedByRule().FindStringSubmatch(problem), deniedOtherwise().FindStringSubmatch(problem)
	switch isCancelled := cancelled().MatchString(problem) || strings.HasPrefix(s.State, "CANCEL"); {
	case rule != nil:
		call.Outcome, call.Problem = agent.Refused, rule[1]
	case refusal != nil:
		call.Outcome, call.Problem = agent.Refused, action(refusal[1], *call)
		state.neededApproval = !strings.Contains(refusal[0], "hook")
		if !state.neededApproval {
			call.Problem += ", by a hook"
		}
	case isCancelled && answered: // agy cancels what is still running when the turn ends.
	// Even if the step is done, the command never started.
	case call.Kind == agent.Command && s.Tool.Output.sandboxError != "":
		call.Outcome, call.Problem = agent.Failed, s.Tool.Output.sandboxError
	case s.State == "ERROR" || problem != "" || isCancelled:
		call.Outcome, call.Problem = agent.Failed, cmp.Or(problem, "agy gave no reason")
		call.ExitCode = s.Tool.Output.exitCode
	case s.State == "DONE":
		call.Outcome, call.ExitCode = agent.Succeeded, s.Tool.Output.exitCode
		state.silent = s.Tool.Output.excerpt == "" && s.Type != "subagent"
	default:
		return
	}
	state.ended = true
}

// action names a refused call as agy's rules would: command(go test).
func action(permission string, call agent.ToolCall) string {
	return strings.TrimSuffix(cmp.Or(permission, permissionOf[call.Kind], call.Name)+"("+call.Target+")", "()")
}

// toolCalls lists the calls. One that needed approval may be shown as done, with no
// output, and only the result's list of denials says that it never ran.
func (t *steps) toolCalls(denials []denial) []agent.ToolCall {
	calls := make([]agent.ToolCall, len(t.calls))
	for i, state := range t.calls {
		calls[i] = state.call
		if state.afterRefusal && state.silent && t.halted {
			calls[i].Outcome, calls[i].Problem = agent.Failed, "the refusal before it ended the turn"
		}
	}
	for _, d := range denials {
		explained := slices.ContainsFunc(t.calls, func(state *stepState) bool {
			return state.neededApproval && d.mayBeOf(state.call)
		})
		for i, state := range slices.Backward(t.calls) {
			switch call := &calls[i]; {
			case !d.mayBeOf(*call):
			case call.Outcome == agent.Refused:
				explained = true
			// A write is silent when it works too, so only the last can be the one.
			case state.silent && (!explained || call.Kind != agent.Write):
				call.Outcome, call.Problem, explained = agent.Refused, action(d.Action, *call), true
			}
		}
		if !explained {
			calls = append(calls, agent.ToolCall{Kind: agent.Other, Outcome: agent.Refused, Problem: d.String()})
		}
	}
	return calls
}

func (d denial) String() string {
	if d.Action != "" && d.DisplayName != "" {
		return d.Action + " (" + d.DisplayName + ")"
	}
	return cmp.Or(d.Action, d.DisplayName, "an action")
}

// mayBeOf reports whether the denial could have been of this call. If we do not know one of the two, it could.
func (d denial) mayBeOf(call agent.ToolCall) bool {
	if d.Action == "unsandboxed" {
		return call.Kind == agent.Command || call.Kind == agent.Other
	}
	return call.Kind == agent.Other || d.Action == permissionOf[call.Kind] ||
		!slices.Contains(knownPermissions, d.Action)
}
