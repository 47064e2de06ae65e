package runs

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
)

func TestListsAreBounded(t *testing.T) {
	var turn agent.Turn
	for i := range 2 * maxEditedFiles {
		name := string(rune('一' + i))
		turn.Tools = append(turn.Tools, agent.ToolCall{Name: name, Kind: agent.Write, Paths: []string{name}, Outcome: agent.Succeeded},
			agent.ToolCall{Kind: agent.Command, Target: name, Outcome: agent.Refused, Problem: name})
	}
	var p progress
	p.add(agent.Event{Kind: agent.Replied, Turn: &turn})
	r := conclude(p.result(), Outcome{EditedFiles: agent.Written(turn.Tools)}, nil, true, true)
	assert.Equal(t, []int{maxEditedFiles, maxToolNames, agent.MaxRefusals, maxCommands}, []int{len(r.EditedFiles), len(r.ToolCalls), len(r.DeniedActions), len(r.Commands)})
	assert.Equal(t, turn.Tools[len(turn.Tools)-1].Target, r.Commands[maxCommands-1].Command)
	assert.Contains(t, r.Warnings[0], "cut short")
}

func TestAJudgedTurnReplacesWhatItsEventsShowed(t *testing.T) {
	write := agent.ToolCall{Name: "write_file", Kind: agent.Write, Paths: []string{"a"}, Outcome: agent.Succeeded}
	var p progress
	p.add(agent.Event{Kind: agent.ToolStarted, Tool: write})
	p.add(agent.Event{Kind: agent.ToolEnded, Tool: write})
	assert.Equal(t, []string{"a"}, p.running(nil).EditedFiles)

	write.Outcome, write.Problem = agent.Refused, "write_file(a)"
	p.add(agent.Event{Kind: agent.Replied, Turn: &agent.Turn{Conversation: "c", Tools: []agent.ToolCall{write}}})
	assert.Empty(t, p.running(nil).EditedFiles)
	r := conclude(p.result(), Outcome{}, fault.New(fault.Unavailable, "busy"), p.work.mayHaveActed, true)
	assert.Equal(t, map[string]int{"write_file": 1}, r.ToolCalls)
	assert.False(t, r.Error.Retryable)
}
