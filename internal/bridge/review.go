package bridge

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// ReviewPrompt is the task of a review. The command line and the MCP prompt share it.
const ReviewPrompt = "Review this change. Report real defects, such as wrong behaviour, lost data, security holes and crashes, and not matters of style. " +
	"Open the changed files where the diff is not enough. Change nothing."

// Review is an answer that satisfies the review schema.
type Review struct {
	Findings []Finding `json:"findings"`
	Verdict  string    `json:"verdict"`
}

// Finding is one problem in a change.
type Finding struct {
	File string `json:"file"`
	// Line is a float because JSON Schema counts 3.0 and 1e30 as integers.
	Line     float64 `json:"line"`
	Severity string  `json:"severity"`
	Reason   string  `json:"reason"`
}

// checkFindings refuses findings in places that the change's new side does not have.
func checkFindings(ctx context.Context, value jsontext.Value, diff *workspace.Diff) (violations []fault.Violation) {
	const maxViolations = 20
	var review Review
	if err := json.Unmarshal(value, &review); err != nil {
		return []fault.Violation{{Path: "/findings", Message: "found a line number that no file has"}}
	}
	lengths := map[string]int{}
	for i, finding := range review.Findings {
		lines, known := lengths[finding.File]
		if !known {
			lines, known = diff.Lines(ctx, finding.File)
		}
		switch path := fmt.Sprintf("/findings/%d/", i); {
		case len(violations) == maxViolations:
			return violations
		case !known:
			violations = append(violations, fault.Violation{Path: path + "file", Message: fmt.Sprintf("found %q, want a file on the change's new side, named from the repository's root", text.Clip(finding.File, 100))})
			continue
		case finding.Line > float64(lines):
			violations = append(violations, fault.Violation{Path: path + "line", Message: fmt.Sprintf("found %g, want at most %d, the file's length on the change's new side", finding.Line, lines)})
		}
		lengths[finding.File] = lines
	}
	return violations
}
