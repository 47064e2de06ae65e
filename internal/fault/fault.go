// Package fault defines the errors that a caller can get: a code to branch on,
// a message that names the cause, and a hint that says what to do next.
package fault

import (
	"fmt"
	"maps"
	"slices"

	"agy-bridge/internal/text"
)

// Code is the kind of an error. The values are public interface.
type Code string

// The codes. docs/tool.md says when each applies.
const (
	InvalidArgument      Code = "invalid_argument"
	InvalidSchema        Code = "invalid_schema"
	NotAllowed           Code = "not_allowed"
	AgyNotFound          Code = "agy_not_found"
	AgyUnsupported       Code = "agy_unsupported"
	Unauthenticated      Code = "unauthenticated"
	QuotaExhausted       Code = "quota_exhausted"
	Unavailable          Code = "unavailable"
	Busy                 Code = "busy"
	Timeout              Code = "timeout"
	Cancelled            Code = "cancelled"
	PermissionDenied     Code = "permission_denied"
	ToolsFailed          Code = "tools_failed"
	ConversationNotFound Code = "conversation_not_found"
	NoAnswer             Code = "no_answer"
	SchemaViolation      Code = "schema_violation"
	OutputTooLarge       Code = "output_too_large"
	AgyFailed            Code = "agy_failed"
)

// Resume starts each hint that depends on there being a conversation to go back to.
const Resume = "Resume with conversationId"

// hints holds each code's advice, for errors that have none more specific. What
// depends on how far a call got, such as whether files changed, is added later.
var hints = map[Code]string{
	InvalidArgument:      "Correct the argument and try again.",
	InvalidSchema:        "Correct the schema and try again.",
	NotAllowed:           "Ask the user to check the server's flags.",
	AgyNotFound:          "Ask the user to install the Antigravity CLI, or to point AGY_PATH at it.",
	AgyUnsupported:       "Ask the user to update agy. `agy-bridge doctor` shows what it lacks.",
	Unauthenticated:      "Ask the user to check GEMINI_API_KEY, or to run `agy` in a terminal and sign in.",
	QuotaExhausted:       "Do not try again before the quota resets.",
	Unavailable:          "Try again shortly, or with another model.",
	Busy:                 "Nothing ran. Try again when other calls have finished, or pass wait to stay in the queue.",
	Timeout:              Resume + ", and allow a longer timeout.",
	Cancelled:            Resume + " to go on.",
	PermissionDenied:     Resume + ", and tell the agent to do without the refused action.",
	ToolsFailed:          "Do not act on response. Correct what the message names, such as a path, and try again.",
	ConversationNotFound: "Check conversationId and use the cwd that it began in, or leave it out and give the context again.",
	NoAnswer:             Resume + ", and ask for the answer.",
	SchemaViolation:      "Do not act on response. " + Resume + ", with a clearer request or a looser schema.",
	OutputTooLarge:       Resume + ", and ask for less or for a file.",
	AgyFailed:            "Ask the user to read the message. `agy-bridge doctor` checks the set-up.",
}

// Codes lists every code.
func Codes() []Code { return slices.Sorted(maps.Keys(hints)) }

// Error says why a call failed.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// What to do next.
	Hint string `json:"hint"`
	// Whether the same call may work a little later.
	Retryable bool `json:"retryable"`
	// When the quota resets, or a rate limit lifts.
	RetryAfterSeconds int `json:"retryAfterSeconds,omitzero"`
	// Where the last answer broke the schema.
	Violations []Violation `json:"violations,omitempty"`
}

// Violation is one way in which a value breaks a schema.
type Violation struct {
	// A JSON pointer, empty for the whole value.
	Path    string `json:"path"`
	Message string `json:"message"`
}

// maxMessage keeps an error whole in clients, which cut long ones.
const maxMessage = 4000

// New returns an error with the code's usual hint.
func New(code Code, format string, args ...any) *Error {
	return &Error{
		Code:      code,
		Message:   text.Clip(fmt.Sprintf(format, args...), maxMessage),
		Hint:      hints[code],
		Retryable: code == Unavailable || code == Busy,
	}
}

// WithHint replaces the hint.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

func (v Violation) String() string {
	if v.Path == "" {
		return "(root): " + v.Message
	}
	return v.Path + ": " + v.Message
}

// Stopped is the error for work whose context ended.
func Stopped() *Error { return New(Cancelled, "the call was cancelled") }

// Limited is the error for a quota that is back in wait seconds, or at an unknown time
// if that is 0. One that is back within two minutes is only a passing limit.
func Limited(message string, wait int) *Error {
	code := QuotaExhausted
	if wait > 0 && wait <= 120 {
		code = Unavailable
	}
	err := New(code, "%s", message)
	err.RetryAfterSeconds = wait
	return err
}

// Bug reports a fault of our own, which no change to the call would mend.
func Bug(format string, args ...any) *Error {
	return New(AgyFailed, "internal error: "+format, args...).WithHint("This is a bug in agy-bridge. Please report it.")
}
