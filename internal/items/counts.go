package items

import (
	"fmt"

	"agy-bridge/internal/fault"
)

// Counts sums up the outcomes of a job's items.
type Counts struct {
	Items, Failed int
	// Stop is why the job ended early, if it did.
	Stop error

	firstError *fault.Error
	firstIndex int
}

// Add counts the next item, whose error is nil if it has an answer.
func (s *Counts) Add(err *fault.Error) {
	if err != nil && s.Failed == 0 {
		s.firstError, s.firstIndex = err, s.Items
	}
	if err != nil {
		s.Failed++
	}
	s.Items++
}

// addGroup counts a group's lines, and its error, which is nil unless it stopped the job.
func (s *Counts) addGroup(lines []Line, stop error) {
	if s.Stop == nil {
		s.Stop = stop
	}
	for _, line := range lines {
		s.Add(line.Error)
	}
}

// Err returns the error of the whole job, or nil if every item has an answer.
func (s Counts) Err() error {
	if s.Failed == 0 {
		return nil
	}
	err, which := fault.From(s.Stop), "the call stopped"
	if s.Stop == nil {
		err, which = fault.From(s.firstError), fmt.Sprintf("the first is item %d", s.firstIndex+1)
	}
	err.Message = fmt.Sprintf("%d of %d items have no answer; %s: %s", s.Failed, s.Items, which, err.Message)
	if s.Failed < s.Items { // To repeat the whole call would pay for the good answers again.
		err.Retryable = false
		err.Hint = "The other answers are good, and only the items with an error need be asked again. " + err.Hint
	}
	return err
}

// Unasked is the error of an item that has no answer because stop ended its job.
func Unasked(stop error) *fault.Error {
	return fault.New(fault.CodeOf(stop), "the work stopped before this item was answered").
		WithHint("Ask about it again, once the cause is gone.")
}
