// Package fault defines the errors that a caller can get: a code to branch on,
// a message that names the cause, and a hint that says what to do next.
//
// Functions return a plain error, and From finds the *Error in it where it is reported.
//
// Each message and hint is written once, for a calling model and for a person alike. It
// names an argument in backquotes, as in `readOnly: true`, which the command line shows as
// a flag. A sentence that only the user can follow starts with "Ask the user to".
package fault

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"unicode/utf8"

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
	CheckFailed          Code = "check_failed"
	Conflict             Code = "conflict"
	OutputTooLarge       Code = "output_too_large"
	AgyFailed            Code = "agy_failed"
)

// hints holds each code's advice, for errors that have none more specific. Whether to
// resume depends on how far a call got, so the result adds that.
var hints = map[Code]string{
	InvalidArgument:  "Correct the argument and try again.",
	InvalidSchema:    "Correct the schema and try again.",
	NotAllowed:       "Ask the user to change the flag or the setting that the message names.",
	AgyNotFound:      "Ask the user to install the Antigravity CLI, or point AGY_PATH at it.",
	AgyUnsupported:   "Ask the user to update agy. `agy-bridge doctor` shows what it lacks.",
	Unauthenticated:  "Ask the user to check GEMINI_API_KEY, or run `agy` in a terminal and sign in.",
	QuotaExhausted:   "Do not try again before the quota resets.",
	Unavailable:      "Try again shortly, or with another `model`.",
	Busy:             "Nothing ran. Try again when other calls have finished, or with a longer `timeout`.",
	Timeout:          "Allow a longer `timeout`.",
	Cancelled:        "Try again if the work is still wanted.",
	PermissionDenied: "Tell the agent to do without the refused action.",
	ToolsFailed:      "Do not act on the response. Correct what the message names, such as a path, and try again.",
	ConversationNotFound: "Check `conversationId` and use the `cwd` that it began in, " +
		"or leave it out and give the context again.",
	NoAnswer: "Ask the agent for its answer.",
	SchemaViolation: "Do not act on the response. Try again, with a clearer request, " +
		"a looser schema or another `model`.",
	CheckFailed: "Do not act on the response. Read the check's output, " +
		"and then undo the run or have the agent try again.",
	Conflict: "Nothing was written. Take the other changes out of those files and try again, " +
		"or make this change by hand from the run's patch.",
	OutputTooLarge: "Ask for less, or for a file.",
	AgyFailed:      "Ask the user to run `agy-bridge doctor`, if the message does not make the cause clear.",
}

// Codes lists every code.
func Codes() []Code { return slices.Sorted(maps.Keys(hints)) }

// Resumable reports whether the way on from this code is a further turn of the same conversation.
func (c Code) Resumable() bool {
	return slices.Contains([]Code{Timeout, Cancelled, PermissionDenied, NoAnswer, SchemaViolation,
		CheckFailed, OutputTooLarge}, c)
}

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

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Violation is one way in which a value breaks a schema.
type Violation struct {
	// A JSON pointer, empty for the whole value.
	Path    string `json:"path"`
	Message string `json:"message"`
}

func (v Violation) String() string {
	if v.Path == "" {
		return "(root): " + v.Message
	}
	return v.Path + ": " + v.Message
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

// From returns err as a caller gets it, or nil for nil. The result is a copy, which may be changed.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return new(*known)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return New(Cancelled, "the call was cancelled")
	default:
		return New(AgyFailed, "%v", err)
	}
}

// CodeOf returns the code of err, or "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	return From(err).Code
}

// Only a calling model needs these sentences. The command line prints no refused answer as its output, and
// gives the whole command where one can resume.
const (
	doNotAct = "Do not act on the response. "
	// Resume ends the hint of an error after which its conversation can go on.
	Resume = " Resume with `conversationId`."
)

// ForUser returns a hint as it is said to the user, who need not be asked.
func ForUser(hint string) string {
	hint = strings.TrimSuffix(strings.ReplaceAll(hint, doNotAct, ""), Resume)
	sentences := strings.Split(hint, "Ask the user to ")
	for i := 1; i < len(sentences); i++ {
		_, size := utf8.DecodeRuneInString(sentences[i])
		sentences[i] = strings.ToUpper(sentences[i][:size]) + sentences[i][size:]
	}
	return strings.Join(sentences, "")
}

// BadArgument is the error for the argument called name, with which its message starts.
func BadArgument(name, format string, args ...any) *Error {
	return New(InvalidArgument, "`%s` %s", name, fmt.Sprintf(format, args...))
}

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

// Recover is for defer: it logs a panic and stores it in *err. A panic must fail only one
// call, since some clients never restart a server.
func Recover(err *error) {
	if reason := recover(); reason != nil {
		slog.Error("a call panicked", "reason", reason, "stack", string(debug.Stack()))
		*err = Bug("%v", reason)
	}
}
