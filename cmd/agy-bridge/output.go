package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// write prints to stdout: exactly for a program, and made harmless for a terminal.
func write(s string) error {
	if isTerminal(os.Stdout) {
		s = text.Printable(s)
	}
	if !strings.HasSuffix(s, "\n") {
		s += "\n"
	}
	if _, err := os.Stdout.WriteString(s); err != nil {
		remark("agy-bridge: %v", err)
		return failure
	}
	return nil
}

// remark prints to stderr, which may reach a terminal by way of a log.
func remark(format string, args ...any) {
	fmt.Fprintln(os.Stderr, text.Printable(fmt.Sprintf(format, args...)))
}

// liveProgress is nil unless a person is watching.
func liveProgress() func(string) {
	if !isTerminal(os.Stderr) {
		return nil
	}
	return func(activity string) { remark("· %s", activity) }
}

// show prints a result. Unless all of it is wanted, stdout gets the answer or nothing.
func show(result bridge.Result, asJSON bool) (err error) {
	switch {
	case asJSON:
		err = write(string(result.JSON()))
	case result.Error != nil:
		if result.Response != "" {
			remark("agy's unfinished or refused answer:\n%s\n", result.Response)
		}
	case result.StructuredOutput != nil:
		_ = result.StructuredOutput.Format() // as in the whole result: one line, with no needless escapes
		err = write(string(result.StructuredOutput))
	default:
		err = write(result.Response)
	}
	for _, warning := range result.Warnings {
		remark("warning: %s", warning)
	}
	if result.Error == nil {
		for _, action := range result.DeniedActions {
			remark("warning: agy was refused %s", action)
		}
		return err
	}

	remark("agy-bridge: %v", result.Error)
	for _, violation := range result.Error.Violations {
		remark("  %s", violation)
	}
	remark("hint: %s", result.Error.Hint)
	if result.ConversationID != nil {
		remark("to resume: agy-bridge run --conversation-id=%s PROMPT", *result.ConversationID)
	}
	if result.Error.Code == fault.InvalidArgument || result.Error.Code == fault.InvalidSchema {
		return misuse
	}
	return failure
}
