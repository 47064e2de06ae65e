package items

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"agy-bridge/internal/agent"
)

func TestAFailedReadFailsOnlyTheItemThatNamesTheFile(t *testing.T) {
	g := &group{}
	for _, item := range []string{"README.md", "docs/README.md", "see a.go.", "data.go"} {
		g.add(Line{Item: item})
	}
	read := func(path string, outcome agent.Outcome) agent.ToolCall {
		return agent.ToolCall{Kind: agent.Read, Target: path, Outcome: outcome}
	}
	for name, c := range map[string]struct {
		tools  []agent.ToolCall
		unread []int
	}{
		"another item's file has the same name": {[]agent.ToolCall{read("/p/README.md", agent.Succeeded), read("/p/docs/README.md", agent.Failed)}, []int{1}},
		"the name is part of another name":      {[]agent.ToolCall{read("/p/a.go", agent.Failed)}, []int{2}},
		"the agent then found the file":         {[]agent.ToolCall{read("/q/a.go", agent.Failed), read("/p/a.go", agent.Succeeded)}, nil},
	} {
		rest, unread := g.withoutItemReads(c.tools)
		assert.Equal(t, c.unread, slices.Sorted(maps.Keys(unread)), name)
		assert.False(t, slices.ContainsFunc(rest, agent.ToolCall.DidNotWork), name)
	}
}

func TestWhichItemsNameAFile(t *testing.T) {
	for item, want := range map[string]string{
		"/p/src/a.go": "/p/src/a.go", "src/a.go": "src/a.go", "./a.go": "a.go", "Is `a.go` right? See a.go.": "a.go", "a.go:12": "a.go",
		"lib/a.go": "", "data.go": "", "a.gox": "", "a.go.bak": "",
	} {
		assert.Equal(t, want, mention(item, "/p/src/a.go"), item)
	}
}
