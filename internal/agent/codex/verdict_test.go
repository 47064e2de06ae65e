package codex

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agy-bridge/internal/agent"
)

func TestAResponseThatNoToolExplainsIsAHiddenStep(t *testing.T) {
	for _, c := range []struct {
		tools, responses int
		hidden           bool
	}{{0, 1, false}, {0, 2, true}, {2, 2, false}, {1, 2, false}, {1, 3, true}} {
		e := evidence{tools: make([]agent.ToolCall, c.tools), responses: c.responses, end: &turnEnd{Status: "completed"}}
		assert.Equal(t, c.hidden, e.judge().UnknownSteps, c)
	}
}
