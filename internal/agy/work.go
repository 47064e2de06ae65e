package agy

import (
	"cmp"
	"regexp"
	"slices"

	"agy-bridge/internal/text"
)

// Limits on the lists in Work.
const (
	maxDenied      = 50
	maxToolNames   = 100
	maxEditedFiles = 1000
)

// Usage counts tokens. The total is input plus output; thinking is part of output.
type Usage struct {
	InputTokens     int64 `json:"inputTokens"`
	OutputTokens    int64 `json:"outputTokens"`
	ThinkingTokens  int64 `json:"thinkingTokens"`
	CacheReadTokens int64 `json:"cacheReadTokens"`
	TotalTokens     int64 `json:"totalTokens"`
}

func (u *Usage) add(t tokens, times int64) {
	u.InputTokens += times * t.InputTokens
	u.OutputTokens += times * t.OutputTokens
	u.ThinkingTokens += times * t.ThinkingTokens
	u.CacheReadTokens += times * t.CacheReadTokens
	u.TotalTokens += times * t.TotalTokens
}

// Work is what agy has done in one call, over all of its turns.
type Work struct {
	Usage       Usage
	ToolCalls   map[string]int
	EditedFiles []string
	Denied      []string
	// Truncated says that one of the lists reached its limit.
	Truncated bool

	toolSucceeded bool
}

var permissions = []string{"command", "execute_url", "mcp", "read_file", "read_url", "write_file"}

// permissionOf names the permission that each of agy's tools needs.
var permissionOf = map[string]string{
	"run_command":                "command",
	"read_file":                  "read_file",
	"view_file":                  "read_file",
	"write_file":                 "write_file",
	"edit_file":                  "write_file",
	"write_to_file":              "write_file",
	"replace_file_content":       "write_file",
	"multi_replace_file_content": "write_file",
}

func (w *Work) countCall(tool string) {
	if w.ToolCalls == nil {
		w.ToolCalls = map[string]int{}
	}
	if w.ToolCalls[tool] == 0 && len(w.ToolCalls) == maxToolNames {
		w.Truncated = true
		return
	}
	w.ToolCalls[tool]++
}

func (w *Work) addTo(list *[]string, item string, limit int) (added bool) {
	switch {
	case item == "" || slices.Contains(*list, item):
	case len(*list) == limit:
		w.Truncated = true
	default:
		*list, added = append(*list, item), true
	}
	return added
}

func (w *Work) edit(path string) (isNew bool) { return w.addTo(&w.EditedFiles, path, maxEditedFiles) }

func (w *Work) deny(action string) { w.addTo(&w.Denied, text.Clip(action, 300), maxDenied) }

var deniedByRule = regexp.MustCompile(`(?s)Permission denied for ([\w.-]+\(.*\)|[\w.-]+\(.*)`)

func (d denial) String() string {
	if d.Action != "" && d.DisplayName != "" {
		return d.Action + " (" + d.DisplayName + ")"
	}
	return cmp.Or(d.Action, d.DisplayName, "an action")
}

// mayBe reports whether the denial could have been of tool. If we do not know one of the two, it could.
func (d denial) mayBe(tool string) bool {
	permission, known := permissionOf[tool]
	return !known || d.Action == permission || !slices.Contains(permissions, d.Action)
}
