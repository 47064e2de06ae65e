package items

import (
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
)

// withoutItemReads takes out the failed reads of files that items name, and returns an
// error for each such item. Those failures say nothing about the other items.
func (g *group) withoutItemReads(tools []agent.ToolCall) (rest []agent.ToolCall, unread map[int]error) {
	unread, wasRead := map[int]error{}, map[int][]string{}
	for _, call := range tools {
		if call.Kind == agent.Read && call.Outcome == agent.Succeeded {
			for _, index := range g.itemsNaming(call.Target) {
				wasRead[index] = append(wasRead[index], filepath.Base(call.Target))
			}
		}
	}
	for _, call := range tools {
		var indexes []int
		if call.Kind == agent.Read && call.DidNotWork() {
			indexes = g.itemsNaming(call.Target)
		}
		if indexes == nil {
			rest = append(rest, call)
		}
		for _, index := range indexes {
			// The agent may have looked in the wrong place first.
			if !slices.Contains(wasRead[index], filepath.Base(call.Target)) {
				unread[index] = fault.New(fault.ToolsFailed, "the agent could not read %s: %s",
					call.Target, call.Problem).WithHint("Check the path.")
			}
		}
	}
	return rest, unread
}

// itemsNaming returns the items that name path most fully. So docs/README.md is not the
// file of an item "README.md" if another item names it.
func (g *group) itemsNaming(path string) (indexes []int) {
	longest := 1
	for _, index := range g.asked {
		switch length := len(mention(g.lines[index].Item, path)); {
		case length > longest:
			indexes, longest = []int{index}, length
		case length == longest:
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// mention returns the longest end of path that item has as a name of its own, or "".
func mention(item, path string) string {
	item, path = filepath.ToSlash(item), filepath.ToSlash(path)
	inName := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-/", r) }
	for name := path; name != ""; _, name, _ = strings.Cut(name, "/") {
		pieces := strings.Split(item, name)
		for i := 1; i < len(pieces); i++ {
			before, after := strings.TrimRight(pieces[i-1], "./"), strings.TrimPrefix(pieces[i], ".")
			if strings.TrimRightFunc(before, inName) == before && strings.TrimLeftFunc(after, inName) == after {
				return name
			}
		}
	}
	return ""
}
