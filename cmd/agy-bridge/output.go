package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/pflag"

	"agy-bridge/internal/rawjson"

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

// displayFlags say how a command shows its one call.
type displayFlags struct{ asJSON, progress bool }

func (d *displayFlags) addDisplay(flags *pflag.FlagSet) {
	flags.BoolVar(&d.asJSON, "json", false, "print the whole result as JSON")
	flags.BoolVar(&d.progress, "progress", false, "show progress even when stderr is not a terminal")
}

func (d *displayFlags) listener() bridge.Listener {
	return bridge.Listener{Progress: progressPrinter(d.progress)}
}

// writeJSONLines prints each value as one line of JSON, in a single write.
func writeJSONLines[T any](values []T) error {
	if len(values) == 0 {
		return nil
	}
	var out strings.Builder
	for _, value := range values {
		_ = json.MarshalWrite(&out, value, rawjson.Lenient) // It is plain data.
		out.WriteByte('\n')
	}
	return write(out.String())
}

// progressPrinter is nil unless it was asked for, or a person is watching.
func progressPrinter(asked bool) func(string) {
	if !asked && !isTerminal(os.Stderr) {
		return nil
	}
	return func(activity string) { remark("· %s", activity) }
}

// remarkOn prints what a person should know of a result besides its answer, and returns the exit status.
func remarkOn(result bridge.Result) error {
	for _, warning := range result.Warnings {
		remark("warning: %s", warning)
	}
	if result.Error != nil {
		return explain(result.Error)
	}
	for _, action := range result.DeniedActions {
		remark("warning: the agent was refused %s", action)
	}
	return nil
}

// explain prints an error, and returns its exit status.
func explain(err *fault.Error) error {
	message, isMisuse := err.Message, err.Code == fault.InvalidArgument || err.Code == fault.InvalidSchema
	if err.Code == fault.InvalidArgument || err.Code == fault.NotAllowed || err.Code == fault.Busy {
		message = inFlags(message)
	}
	remark("agy-bridge: %s: %s", err.Code, message)
	for _, violation := range err.Violations {
		remark("  %s", violation)
	}
	remark("hint: %s", inFlags(err.Hint))
	if isMisuse {
		return misuse
	}
	return failure
}

// forPerson rewords what was written for a calling model. Longer phrases come first.
var forPerson = []string{
	"Ask the user to ", "Please ", "the user's ", "your ",
	"Do not act on response. ", "", fault.Resume, "Resume the conversation", ", or pass wait to stay in the queue", ", or with a longer --timeout",
	"readOnly: true", "--read-only", "readOnly: false", "--read-only=false", "sandbox: false", "--sandbox=false", " isolate: false", " --isolate=false",
	"conversationId", "--conversation-id", "readOnly", "--read-only", "jsonSchemaFile", "--schema", "jsonSchema", "--schema", "addDirs", "--add-dir",
	"runId", "the run's id", " cwd", " --cwd", " isolate", " --isolate", "with mode", "with --mode", "model and effort", "--model and --effort", "longer timeout", "longer --timeout",
	"agy://status", "`agy-bridge doctor`", "agy://runs", "`agy-bridge runs`",
}

// inFlags names flags in place of the tool's arguments. What is in quotes is the user's own text, and stays.
func inFlags(s string) string {
	replacer := strings.NewReplacer(forPerson...)
	s = regexp.MustCompile(`"(\\.|[^"])*"|[^"]+`).ReplaceAllStringFunc(s, func(part string) string {
		if strings.HasPrefix(part, `"`) {
			return part
		}
		return replacer.Replace(part)
	})
	return regexp.MustCompile(`^(cwd|isolate|mode|model|effort|agent|timeout)\b`).ReplaceAllString(s, "--$1")
}

// quoteForShell returns a word that a POSIX shell reads back as it is.
func quoteForShell(word string) string {
	if regexp.MustCompile(`^[\w@%+=:,./-]+$`).MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
