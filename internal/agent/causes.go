package agent

import (
	"regexp"
	"slices"

	"agy-bridge/internal/fault"
)

// ModelHint is for an agent that refuses the model or the effort.
const ModelHint = "Leave `model` and `effort` out, or pick a model that `agy-bridge doctor` lists."

// Cause is a row in a back end's table of errors. Both patterns ignore case, and an empty one matches anything.
type Cause struct {
	// Status must match one of the error's names or codes, whole.
	Status string
	// Text must match a part of its text.
	Text string

	Code fault.Code
	// Hint, if it is set, replaces the code's usual one.
	Hint string
}

// Causes classifies an agent's errors. The first row that matches wins.
type Causes []Cause

// Find returns the row for an error with this text and these names or codes.
func (c Causes) Find(text string, statuses ...string) (_ Cause, found bool) {
	for _, row := range c {
		// The patterns compile on demand: failures are rare, and start-up is not.
		status := regexp.MustCompile(`(?i)^(` + row.Status + `)$`)
		if row.Status != "" && !slices.ContainsFunc(statuses, status.MatchString) {
			continue
		}
		if regexp.MustCompile(`(?i)` + row.Text).MatchString(text) {
			return row, true
		}
	}
	return Cause{}, false
}

// Explain returns the row's error, with a message.
func (c Cause) Explain(message string) *fault.Error {
	err := fault.New(c.Code, "%s", message)
	if c.Hint != "" {
		err.Hint = c.Hint
	}
	return err
}
