// Package review holds what a review means, for the command line and MCP alike: what the agent is
// asked (prompt.go), which findings can stand (verify.go), when a change passes (this file), and how
// findings are printed (format.go). A change too large for a message is cut into parts (split.go).
package review

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// Schema is the jsonSchemaFile that means schemas/review.json.
	Schema = "review"
	// Timeout suits a review, which takes longer than most questions.
	Timeout = 5 * time.Minute
	// DefaultFailOn is the least severity that fails a change, unless the caller names another.
	DefaultFailOn = "major"
)

// The verdicts.
const (
	Approve        = "approve"
	RequestChanges = "request_changes"
	Inconclusive   = "inconclusive"
)

// Severities and verdicts go from worst to least.
var (
	Severities = []string{"critical", "major", "minor"}
	verdicts   = []string{Inconclusive, RequestChanges, Approve}
)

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
	Quote    string  `json:"quote"`
	Severity string  `json:"severity"`
	Reason   string  `json:"reason"`
	Fix      string  `json:"fix"`
}

// Parse reads an answer that satisfies the review schema.
func Parse(value jsontext.Value) (r Review, err error) {
	err = json.Unmarshal(value, &r)
	return r, err
}

// JSON returns the review as an answer.
func (r Review) JSON() jsontext.Value {
	encoded, _ := json.Marshal(r) // It was read from JSON.
	return encoded
}

// isUnexplained reports whether the review asks for changes and names none, which cannot be weighed.
func (r Review) isUnexplained() bool { return r.Verdict == RequestChanges && len(r.Findings) == 0 }

// Passes reports whether the review is complete, and has no finding as severe as failOn.
func (r Review) Passes(failOn string) bool {
	if r.Verdict == Inconclusive || r.isUnexplained() {
		return false
	}
	return !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.isAtLeast(failOn) })
}

func (f Finding) isAtLeast(severity string) bool {
	return slices.Index(Severities, f.Severity) <= slices.Index(Severities, severity)
}

// Merge returns the review of a change from those of its parts. The worst verdict wins.
func Merge(parts []Review) Review {
	whole, seen := Review{Verdict: Approve}, map[Finding]bool{}
	for _, part := range parts {
		if part.isUnexplained() { // Another part's findings must not explain it.
			part.Verdict = Inconclusive
		}
		if slices.Index(verdicts, part.Verdict) < slices.Index(verdicts, whole.Verdict) {
			whole.Verdict = part.Verdict
		}
		for _, f := range part.Findings {
			if !seen[f] {
				seen[f], whole.Findings = true, append(whole.Findings, f)
			}
		}
	}
	whole.sort()
	return whole
}

// sort puts the worst findings first, since a forge shows only so many.
func (r Review) sort() {
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return cmp.Compare(slices.Index(Severities, a.Severity), slices.Index(Severities, b.Severity))
	})
}
