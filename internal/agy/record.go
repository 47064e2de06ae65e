package agy

import (
	"cmp"
	"slices"
	"strings"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

// maxTrackedSteps bounds the table that ties a step's updates together.
const maxTrackedSteps = 4096

// ending is the last step that bears on how a turn ended.
type ending int

const (
	noSteps    ending = iota
	unfinished        // a prompt not answered yet, or a response that is open or only calls tools
	inTool
	inError
	answered // a finished response with text, or a finish step
)

// record is the evidence about one turn.
type record struct {
	work *Work
	// wanted is the conversation that the turn must be in, if that is known.
	wanted string
	// opening says that this is a new conversation's first turn.
	opening bool
	// typed says that agy was given a schema.
	typed bool

	conversation    string
	initialised     bool
	steps           map[int]*progress
	deltas          strings.Builder
	usage           Usage // summed over steps
	ending          ending
	acted           bool            // the model responded or used a tool
	finished        bool            // a finish step is done
	silentSinceTool bool            // no text has followed the start of the last tool call
	silentTools     map[string]bool // tools that were done with no output
	silentEdit      string          // a file first edited by the last tool call, if that had no output
	result          *result

	abandoned *fault.Error // why we gave up on the turn
	overran   bool         // it took its whole --print-timeout
	exit      int          // agy's exit status, if it ended by itself
	hung      bool         // we had to stop it
	stderr    signs
}

// progress is what earlier updates of one step have said.
type progress struct {
	tool   string
	target parameters
	spoke  bool
	usage  tokens
}

// add takes in an event. For the start of a tool call, it returns a description.
func (r *record) add(e event) (activity string) {
	switch {
	case e.oversized:
		r.abandon(tooLarge("one line"))
	case e.Init != nil:
		r.initialised, r.conversation = true, cmp.Or(r.conversation, e.ConversationID)
	case e.Step != nil:
		return r.addStep(e.Step)
	case e.Result != nil:
		r.addResult(e.Result)
	}
	return ""
}

func (r *record) addStep(s *step) (activity string) {
	if r.steps == nil || len(r.steps) == maxTrackedSteps {
		r.steps = map[int]*progress{}
	}
	p := r.steps[s.Index]
	if p == nil {
		p = &progress{}
		r.steps[s.Index] = p
	}
	if s.Usage != nil { // a later figure for a step replaces an earlier one
		r.usage.add(p.usage, -1)
		r.usage.add(*s.Usage, 1)
		p.usage = *s.Usage
	}
	switch s.Type {
	case "user_input":
		r.ending = unfinished
	case "error_message":
		r.ending = inError
	case "agent_response":
		r.addText(s, p)
	case "finish":
		r.acted, r.ending = true, inTool
		if s.State == "DONE" {
			r.finished, r.ending = true, answered
		}
	case "tool", "subagent":
		return r.addTool(s, p)
	}
	return ""
}

func (r *record) addText(s *step, p *progress) {
	if r.deltas.Len()+len(s.Text) > maxOutputBytes {
		r.abandon(tooLarge("one answer"))
	} else {
		r.deltas.WriteString(s.Text)
	}
	if strings.TrimSpace(s.Text) != "" {
		p.spoke, r.silentSinceTool = true, false
	}
	r.acted, r.ending = true, unfinished
	if s.State == "DONE" && p.spoke {
		r.ending = answered
	}
}

func (r *record) addTool(s *step, p *progress) (activity string) {
	r.acted, r.ending = true, inTool
	isNew := p.tool == ""
	p.tool = cmp.Or(p.tool, text.Clip(cmp.Or(s.ToolName, s.Tool.Name, s.Type), 100))
	p.target = cmp.Or(s.Tool.Parameters, p.target)
	if p.tool == "finish" { // the answer, not work
		return ""
	}
	if isNew {
		r.work.countCall(p.tool)
		r.silentSinceTool, r.silentEdit = true, ""
		activity = strings.TrimSuffix(p.tool+": "+cmp.Or(p.target.other, p.target.path), ": ")
	}
	switch {
	case s.State == "ERROR" || s.Tool.Error != "":
		if rule := deniedByRule.FindStringSubmatch(string(s.Tool.Error)); rule != nil {
			r.work.deny(rule[1])
		}
	case s.State == "DONE":
		if permissionOf[p.tool] == "write_file" && r.work.edit(p.target.path) && !bool(s.Tool.Output) {
			r.silentEdit = p.target.path
		}
		if s.Tool.Output || s.Type == "subagent" {
			r.work.toolSucceeded = true
		} else if len(r.silentTools) < maxToolNames {
			r.silentTools[p.tool] = true
		}
	default:
		return activity
	}
	p.target = parameters{} // the step is over, and this is its bulk
	return activity
}

func (r *record) addResult(result *result) {
	r.result = result
	r.conversation = cmp.Or(r.conversation, result.ConversationID)
	r.acted = r.acted || r.response() != "" || r.opening && result.Usage.OutputTokens > 0 // a bare result has no steps
	// A tool that needed approval ends the turn, and is shown as done, with no output.
	for _, d := range result.Denied {
		r.work.deny(d.String())
		if d.Action == "write_file" {
			r.work.EditedFiles = slices.DeleteFunc(r.work.EditedFiles, func(path string) bool { return path == r.silentEdit })
		}
	}
	for tool := range r.silentTools {
		if !slices.ContainsFunc(result.Denied, func(d denial) bool { return d.mayBe(tool) }) {
			r.work.toolSucceeded = true
		}
	}
}

// addSigns takes in all that stderr has said so far.
func (r *record) addSigns(s signs) {
	r.stderr = s
	if s.denied != "" && r.result != nil && len(r.result.Denied) == 0 { // agy lists them from 1.1.27
		r.work.deny(s.denied)
	}
}

// addUsage charges the finished turn to the call. A result's figures cover the
// whole conversation, so they are this turn's only when it is the first.
func (r *record) addUsage() {
	if r.opening && r.result != nil && r.result.Usage != (tokens{}) {
		r.work.Usage.add(r.result.Usage, 1)
	} else {
		r.work.Usage.add(tokens(r.usage), 1)
	}
}

// abandon keeps the first reason for giving up.
func (r *record) abandon(reason *fault.Error) { r.abandoned = cmp.Or(r.abandoned, reason) }

func tooLarge(what string) *fault.Error {
	return fault.New(fault.OutputTooLarge, "agy wrote over %d MiB in %s", maxOutputBytes>>20, what)
}
