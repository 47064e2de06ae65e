// Package agytest is a scripted stand-in for agy and for Codex, for tests, benchmarks and
// the demo. It plays a Script and keeps a journal, both beside its working directory. It has
// no opinions: whatever the agent would do in a situation, the script must say.
package agytest

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// Script is what the stand-in does. In each list of lists, the last entry repeats.
type Script struct {
	// Launches has the cues for each start. The default is an init event.
	Launches [][]Cue `json:"launches,omitempty"`
	// Turns has the cues for each message, counted over all launches.
	Turns [][]Cue `json:"turns,omitempty"`
	// Closing is played at the end of stdin.
	Closing []Cue `json:"closing,omitempty"`
	// Probes replaces all of that when an argument is one of its keys, such as "models".
	Probes map[string][]Cue `json:"probes,omitempty"`
	// Methods has the cues for each request to Codex, by method. Those that it lacks get a plain reply.
	Methods map[string][][]Cue `json:"methods,omitempty"`
	// Verbatim stops the stand-in from opening each turn with a user_input step.
	Verbatim bool `json:"verbatim,omitempty"`
	// Stubborn ignores SIGINT, where agy prints an interrupted result and exits.
	Stubborn bool `json:"stubborn,omitempty"`
}

// Cue is one action. The three events get the conversation id, and a step gets
// its index, unless they bring their own. $CWD and $HOME stand for those directories.
// In a result, $ID1 and so on stand for the ids of the items that the conversation began with.
type Cue struct {
	Init   json.RawMessage `json:"init,omitempty"`
	Step   json.RawMessage `json:"step,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	// Reply and Refuse answer a request to Codex, with a result or an error.
	Reply  json.RawMessage `json:"reply,omitempty"`
	Refuse json.RawMessage `json:"refuse,omitempty"`
	// Notify is the method of a notification, whose Params get the thread's and the turn's ids.
	Notify string          `json:"notify,omitempty"`
	Params json.RawMessage `json:"params,omitempty"`
	// Stdout is written as it is. Stderr gains a newline.
	Stdout string `json:"stdout,omitempty"`
	Stderr string `json:"stderr,omitempty"`

	SleepSeconds float64 `json:"sleepSeconds,omitempty"`
	// Hold waits for Workspace.Release.
	Hold bool `json:"hold,omitempty"`
	// Orphan leaves a double-forked process in its own session, deaf to SIGINT and holding our pipes.
	Orphan bool `json:"orphan,omitempty"`
	// Create writes Content to a file, and Remove deletes one, as a model's command would.
	Create  string `json:"create,omitempty"`
	Content string `json:"content,omitempty"`
	Remove  string `json:"remove,omitempty"`
	// Run is a program and its arguments, which the stand-in runs as a tool call.
	Run []string `json:"run,omitempty"`
	// Act has the stand-in read its message and play a part, which acting.go describes.
	Act  string `json:"act,omitempty"`
	Exit *int   `json:"exit,omitempty"`

	// Times repeats the cue.
	Times int `json:"times,omitempty"`
}

// Turns is the script that only answers messages.
func Turns(turns ...[]Cue) Script { return Script{Turns: turns} }

// Then joins lists of cues.
func Then(cues ...[]Cue) []Cue { return slices.Concat(cues...) }

// Init announces the conversation.
func Init() []Cue { return []Cue{{Init: raw(`{"permission_mode":"proceed-in-sandbox"}`)}} }

const spent = `"usage":{"input_tokens":90,"output_tokens":10,"thinking_tokens":3,` +
	`"cache_read_tokens":5,"total_tokens":100}`

// Says ends a turn with text, at a cost of 100 tokens.
func Says(text string) []Cue {
	return []Cue{
		{Step: raw(`{"state":"DONE","step_type":"agent_response","text_delta":%s,%s}`, quote(text), spent)},
		{Result: raw(`{"status":"SUCCESS","response":%s}`, quote(text))},
	}
}

// Finishes ends a turn with structured output, at a cost of 100 tokens.
func Finishes(answer string) []Cue {
	return []Cue{
		{Step: raw(`{"state":"DONE","step_type":"agent_response",%s}`, spent)},
		{Step: raw(`{"state":"DONE","step_type":"finish"}`)},
		{Result: raw(`{"status":"SUCCESS","response":"","structured_output":%s}`, answer)},
	}
}

// Reminds is agy's reminder to call finish, which comes in the middle of a turn.
func Reminds() []Cue {
	return []Cue{{Step: raw(`{"state":"DONE","step_type":"user_input","duration_seconds":0}`)}}
}

// Runs runs a real program, as a model's command would. Its output goes in the step and in the journal.
func Runs(argv ...string) []Cue { return []Cue{{Run: argv}} }

// Begins streams text and leaves the step open.
func Begins(text string) []Cue {
	return []Cue{{Step: raw(`{"state":"ACTIVE","step_type":"agent_response","text_delta":%s}`, quote(text))}}
}

// Uses calls a tool with one parameter.
func Uses(tool, parameter, value string) []Cue {
	const step = `{"state":%q,"step_type":"tool","tool_name":%s,"tool_info":{"parameters":{%s:%s},"output":%q}}`
	return []Cue{
		{Step: raw(step, "ACTIVE", quote(tool), quote(parameter), quote(value), "")},
		{Step: raw(step, "DONE", quote(tool), quote(parameter), quote(value), "done")},
	}
}

// Tries calls a tool that ends in an error.
func Tries(tool, parameter, value, problem string) []Cue {
	const step = `{"state":"ERROR","step_type":"tool","tool_name":%s,` +
		`"tool_info":{"parameters":{%s:%s},"error":{"message":%s}}}`
	return []Cue{{Step: raw(step, quote(tool), quote(parameter), quote(value), quote(problem))}}
}

// Writes changes a file through a command, so that no step names the file.
func Writes(path, content string) []Cue {
	return Then([]Cue{{Create: path, Content: content}}, Uses("run_command", "CommandLine", "make"))
}

// Acts plays a part.
func Acts(part string) []Cue { return []Cue{{Act: part}} }

// Fails complains on stderr and exits.
func Fails(status int, complaint string) []Cue {
	return Then([]Cue{{Stderr: complaint}}, Exits(status))
}

// Exits ends the process.
func Exits(status int) []Cue { return []Cue{{Exit: &status}} }

// Prints writes a line to stdout.
func Prints(line string) []Cue { return []Cue{{Stdout: line + "\n"}} }

// Sleeps takes time.
func Sleeps(d time.Duration) []Cue { return []Cue{{SleepSeconds: d.Seconds()}} }

// Holds waits for Workspace.Release.
func Holds() []Cue { return []Cue{{Hold: true}} }

// Orphans leaves a process behind.
func Orphans() []Cue { return []Cue{{Orphan: true}} }

func raw(format string, args ...any) json.RawMessage { return fmt.Appendf(nil, format, args...) }

func quote(s string) []byte {
	quoted, _ := json.Marshal(s) // A string always encodes.
	return quoted
}
