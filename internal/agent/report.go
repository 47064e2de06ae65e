package agent

import (
	"fmt"
	"slices"
	"strings"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// Report is what `doctor` found.
type Report []Finding

// Finding is the outcome of one check.
type Finding struct {
	Level         Level
	Topic, Detail string
	Fix           string
}

// Level says how much a finding matters.
type Level string

// The levels. Broken means that calls cannot work.
const (
	Fine    Level = "ok"
	Caution Level = "warn"
	Broken  Level = "FAIL"
)

// Add returns the report with one more finding. fix may be empty.
func (r Report) Add(level Level, topic, detail, fix string) Report {
	return append(r, Finding{level, topic, detail, fix})
}

// AddError returns the report with a finding for err, whose hint is the fix.
func (r Report) AddError(level Level, topic string, err error) Report {
	failure := fault.From(err)
	return r.Add(level, topic, text.Line(failure.Message, 600), fault.ForUser(failure.Hint))
}

// AddWithheld names the variables that are in ours and not in the agent's environment, if there are any.
func (r Report) AddWithheld(ours, agents []string) Report {
	var names []string
	for _, entry := range paths.WithoutGitLocation(ours) {
		if name, _, _ := strings.Cut(entry, "="); !slices.Contains(agents, entry) {
			names = append(names, name)
		}
	}
	if names == nil {
		return r
	}
	slices.Sort(names)
	return r.Add(Fine, "env", "withheld, unless --keep-env names them: "+strings.Join(names, ", "), "")
}

// Healthy reports whether calls can work.
func (r Report) Healthy() bool {
	return !slices.ContainsFunc(r, func(f Finding) bool { return f.Level == Broken })
}

func (r Report) String() string {
	var out strings.Builder
	for _, f := range r {
		fmt.Fprintf(&out, "%-4s  %-8s  %s\n", f.Level, f.Topic, f.Detail)
		if f.Fix != "" {
			fmt.Fprintf(&out, "%16sFix: %s\n", "", f.Fix)
		}
	}
	return text.Printable(out.String())
}
