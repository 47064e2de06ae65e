package review

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/evidence"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// Verify looks up each finding of an answer in the change. It returns the answer with each finding at the
// line of its quote, worst first, or else what is wrong with those that cannot stand.
func Verify(ctx context.Context, d *workspace.Diff, value jsontext.Value) answer.Verdict {
	const maxViolations = 20
	r, err := Parse(value)
	if err != nil {
		return answer.Refuse(value, "found a line number that no file has")
	}
	verdict, file := answer.Verdict{Value: value}, &changedFile{}
	for i := range r.Findings {
		f := &r.Findings[i]
		if f.File != file.name {
			if file, err = openChanged(ctx, d, f.File); err != nil {
				return answer.Verdict{Err: err}
			}
		}
		field, problem, err := file.place(f)
		if err != nil {
			return answer.Verdict{Err: err}
		}
		if problem == "" {
			continue
		}
		if len(verdict.Violations) == maxViolations {
			verdict.More = true
			break
		}
		verdict.Violations = append(verdict.Violations,
			fault.Violation{Path: fmt.Sprintf("/findings/%d/%s", i, field), Message: problem})
	}
	if verdict.Valid() {
		r.sort()
		verdict.Value = r.JSON()
	}
	return verdict
}

// changedFile is a file on the two sides of a change. The old one is read only if it is needed.
type changedFile struct {
	name     string
	known    bool
	lines    evidence.Lines
	oldLines func() (evidence.Lines, error)
}

func openChanged(ctx context.Context, d *workspace.Diff, name string) (*changedFile, error) {
	content, known, err := d.NewText(ctx, name)
	return &changedFile{name, known, evidence.NewLines(content), sync.OnceValues(func() (evidence.Lines, error) {
		old, err := d.OldText(ctx, name)
		return evidence.NewLines(old), err
	})}, err
}

// place moves a finding to the line of its quote, or says which field keeps it from standing, and why.
func (file *changedFile) place(f *Finding) (field, problem string, _ error) {
	if !file.known {
		return "file", fmt.Sprintf("found %q, want a file on the change's new side, named from the repository's root",
			text.Clip(f.File, 100)), nil
	}
	quote := evidence.NewQuote(f.Quote, true)
	found := file.lines.Find(quote)
	switch {
	case f.Line == 0 && (strings.TrimSpace(f.Quote) == "" || found != nil):
		return "", "", nil
	case slices.ContainsFunc(found, func(line int) bool { return float64(line) == f.Line }):
		return "", "", nil
	case len(found) == 1 && !strings.HasPrefix(f.Quote, "-"): // A removed line may be part of another that stays.
		f.Line = float64(found[0])
		return "", "", nil
	}
	old, err := file.oldLines()
	switch {
	case err != nil:
		return "", "", err
	case len(old.Find(quote)) > len(found): // The change removes it.
		f.Line = 0
		return "", "", nil
	case len(found) == 1:
		f.Line = float64(found[0])
		return "", "", nil
	case f.Line == 0: // It needs no quote, but must not show one that was made up.
		f.Quote = ""
		return "", "", nil
	case len(found) > 1:
		return "line", fmt.Sprintf("found %g, want one of the %d lines that have the quote, such as %v",
			f.Line, len(found), found[:min(len(found), 10)]), nil
	default:
		return "quote", fmt.Sprintf("found %q, want text that is copied from one line of that file, "+
			"or else the line 0 for the file as a whole", text.Clip(f.Quote, 100)), nil
	}
}

// SawWholeDiff is the condition that the agent did not shorten its history, which drops part of its input.
func SawWholeDiff(_ context.Context, turns []agent.Turn) error {
	if turns[len(turns)-1].Compacted {
		return fault.New(fault.AgyFailed,
			"the agent shortened its history during the review, which drops part of the diff").
			WithHint("Do not act on the response. Review a smaller change.")
	}
	return nil
}
