package runs

import (
	"maps"
	"slices"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/text"
)

// Limits on the lists in a result.
const (
	maxToolNames    = 100
	maxEditedFiles  = 1000
	maxCommands     = 20
	maxCommandBytes = 200
	maxWarnings     = 40
	maxStatusBytes  = 200
	maxCheckBytes   = 4 << 10
)

// progress is the sum of a run's events so far. Its size does not grow with the number of turns.
type progress struct {
	conversation string
	activity     string
	warnings     []string
	check        *Check

	attempts, numTurns int
	usage              agent.Usage
	// work sums up the turns that have ended. open has the tool calls of those that have not, by part.
	work tally
	open map[int]*openTurn
}

// openTurn is what the events of a turn show before it is judged.
type openTurn struct{ started, ended []agent.ToolCall }

// add takes in an event. In a run of many parts, no one part's conversation or tool speaks for the run.
func (p *progress) add(e agent.Event) {
	if activity, ok := Activity(e); ok {
		p.activity = activity
	}
	switch e.Kind {
	case agent.Warning:
		p.warnings = appendNew(p.warnings, []string{e.Text}, maxWarnings)
	case agent.Sent:
		if e.Part == 0 {
			p.conversation = e.Text
		}
	case agent.ToolStarted:
		turn := p.openTurn(e.Part)
		turn.started = append(turn.started, e.Tool)
	case agent.ToolEnded:
		turn := p.openTurn(e.Part)
		turn.ended = append(turn.ended, e.Tool)
	case agent.CheckStarted, agent.CheckEnded:
		p.check = &Check{e.Tool.Target, e.Tool.ExitCode, text.Clip(e.Output, maxCheckBytes)}
		p.work.mayHaveActed = true
	case agent.Replied:
		p.addTurn(e.Part, e.Turn)
	}
}

// Activity returns what an event says that its run is doing now, if it says anything.
func Activity(e agent.Event) (_ string, ok bool) {
	switch {
	case e.Kind == agent.Status || e.Kind == agent.Paused:
		return text.Line(e.Text, maxStatusBytes), true
	case e.Kind == agent.ToolStarted && e.Part == 0:
		return text.Line(e.Tool.String(), maxStatusBytes), true
	case e.Kind == agent.CheckStarted:
		return text.Line("running the check: "+e.Tool.Target, maxStatusBytes), true
	default:
		return "", false
	}
}

func (p *progress) openTurn(part int) *openTurn {
	if p.open == nil {
		p.open = map[int]*openTurn{}
	}
	if p.open[part] == nil {
		p.open[part] = &openTurn{}
	}
	return p.open[part]
}

func (p *progress) addTurn(part int, turn *agent.Turn) {
	delete(p.open, part)
	if !turn.IsLead {
		p.attempts++
	}
	p.usage = p.usage.Plus(turn.Usage)
	p.work.add(turn.Tools, turn.Tools)
	if turn.UnknownSteps {
		p.work.mayHaveActed = true
	}
	if part == 0 {
		p.conversation = turn.Conversation
		if turn.NumTurns > 0 {
			p.numTurns = turn.NumTurns
		}
	}
}

// running is the result of a run that has not ended. All that it knows of edits is what file tools wrote.
func (p *progress) running(showPath func(string) string) Result {
	now := *p
	now.work = p.work.clone()
	for _, turn := range p.open {
		now.work.add(turn.started, turn.ended)
	}
	if showPath != nil {
		for i, path := range now.work.written {
			now.work.written[i] = showPath(path)
		}
	}
	r := now.result().withEditedFiles(now.work.written)
	r.Status, r.Activity = Running, p.activity
	return r
}

// result has the fields that come from the events.
func (p *progress) result() Result {
	r := Result{
		Check:         p.check,
		NumTurns:      p.numTurns,
		Attempts:      p.attempts,
		DeniedActions: p.work.refusals,
		ToolCalls:     p.work.counts,
		Commands:      p.work.commands,
		Warnings:      slices.Clone(p.warnings),
	}
	if p.conversation != "" {
		r.ConversationID = new(p.conversation)
	}
	if p.usage != (agent.Usage{}) {
		r.Usage = new(p.usage)
	}
	if p.work.lostNames || len(p.work.refusals) == agent.MaxRefusals {
		return r.withWarning(cutShort)
	}
	return r
}

// tally sums up tool calls, within the limits of a result.
type tally struct {
	counts   map[string]int
	commands []Command
	refusals []string
	// written can hold one more than a result lists, to show that there were more.
	written []string
	// lostNames says that there were more kinds of tool than counts may hold.
	lostNames bool
	// mayHaveActed says that a tool began which could have changed something.
	mayHaveActed bool
}

// add counts the calls that have started, and takes in how those that have ended did so.
func (t *tally) add(started, ended []agent.ToolCall) {
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	for _, call := range started {
		t.mayHaveActed = t.mayHaveActed || call.MayChangeFiles()
		switch {
		case call.Name == "": // A refusal can come with no call to go with it.
		case t.counts[call.Name] == 0 && len(t.counts) == maxToolNames:
			t.lostNames = true
		default:
			t.counts[call.Name]++
		}
	}
	for _, call := range ended {
		if call.Kind == agent.Command {
			t.commands = append(t.commands, Command{text.Clip(call.Target, maxCommandBytes), call.ExitCode})
		}
	}
	t.commands = t.commands[max(0, len(t.commands)-maxCommands):]
	t.refusals = appendNew(t.refusals, agent.Refusals(ended), agent.MaxRefusals)
	t.written = appendNew(t.written, agent.Written(ended), maxEditedFiles+1)
}

func (t tally) clone() tally {
	t.counts, t.commands = maps.Clone(t.counts), slices.Clone(t.commands)
	t.refusals, t.written = slices.Clone(t.refusals), slices.Clone(t.written)
	return t
}

// appendNew appends the values that list lacks, until it has limit entries.
func appendNew(list, values []string, limit int) []string {
	for _, value := range values {
		if len(list) < limit && !slices.Contains(list, value) {
			list = append(list, value)
		}
	}
	return list
}
