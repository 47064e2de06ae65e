package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// writeStdout prints s as whole lines: exactly for a program, and made harmless for a terminal.
func writeStdout(s string) error {
	if isTerminal(os.Stdout) {
		s = text.Printable(s)
	}
	if s != "" && !strings.HasSuffix(s, "\n") {
		s += "\n"
	}
	_, err := os.Stdout.WriteString(s)
	return err
}

// write is writeStdout for a command's own output. It reports a failure, and returns the exit status.
func write(s string) error {
	if err := writeStdout(s); err != nil {
		remark("agy-bridge: %v", err)
		return failure
	}
	return nil
}

// writeJSON is write for JSON, whose strings can be made harmless in a CI log without changing their values.
func writeJSON(encoded []byte) error { return write(text.Inert(string(encoded))) }

// remark prints to stderr, which may reach a CI runner, or a terminal by way of a log.
func remark(format string, args ...any) {
	_ = unlessStalled(signalled.Done(), func() error {
		_, err := fmt.Fprintln(os.Stderr, text.Inert(text.Printable(fmt.Sprintf(format, args...))))
		return err
	})
}

// unlessStalled runs write. Once stop is closed, whoever reads our output has only a moment to take it.
func unlessStalled(stop <-chan struct{}, write func() error) error {
	const moment = 500 * time.Millisecond
	written := make(chan error, 1)
	go func() { written <- write() }()
	select {
	case err := <-written:
		return err
	case <-stop:
	}
	select {
	case err := <-written:
		return err
	case <-time.After(moment):
		return errors.New("the output is not being read")
	}
}

// displayFlags say how a command shows its one call.
type displayFlags struct{ asJSON, progress bool }

func (d *displayFlags) addDisplay(flags *pflag.FlagSet) {
	flags.BoolVar(&d.asJSON, "json", false, "print the whole result as JSON")
	flags.BoolVar(&d.progress, "progress", false, "show progress even when stderr is not a terminal")
}

// reporter shows progress if that was asked for, or a person is watching.
func (d *displayFlags) reporter() *reporter {
	return &reporter{showsProgress: d.progress || isTerminal(os.Stderr), beforePrint: func() {}}
}

// reporter tells a person on stderr what they should know of a call, besides its answer.
type reporter struct {
	showsProgress bool
	beforePrint   func()
	// onPause, which may be nil, hears why a job waits.
	onPause func(status string)
	warned  []string
}

func (r *reporter) listener() bridge.Listener {
	return bridge.Listener{Event: func(e agent.Event) {
		if activity, ok := runs.Activity(e); ok && r.showsProgress {
			remark("· %s", activity)
		} else if e.Kind == agent.Paused && r.onPause != nil {
			r.onPause(activity)
		}
		if e.Kind == agent.Warning {
			r.warn(e.Text)
		}
	}}
}

// warn prints a warning once, and only so many in all.
func (r *reporter) warn(warning string) {
	if !slices.Contains(r.warned, warning) && len(r.warned) < 50 {
		r.warned = append(r.warned, warning)
		r.beforePrint()
		remark("warning: %s", withFlags(warning))
	}
}

// conclude prints the rest of what there is to say, and returns the exit status.
func (r *reporter) conclude(result runs.Result) error {
	for _, warning := range result.Warnings {
		r.warn(warning)
	}
	if check := result.Check; check != nil && (check.ExitCode == nil || *check.ExitCode != 0) && check.Output != "" {
		remark("the check's output:%s", setOff(check.Output))
	}
	if result.Error != nil {
		return explain(result.Error)
	}
	for _, action := range result.DeniedActions {
		r.warn("the agent was refused " + action)
	}
	return nil
}

// setOff puts each line of untrusted text on a new line after a bar, so that it can pose
// neither as our own words nor as a command to a CI runner.
func setOff(s string) string {
	return strings.ReplaceAll("\n"+text.Printable(strings.TrimRight(s, "\r\n")), "\n", "\n    | ")
}

// explain prints an error, and returns its exit status.
func explain(cause error) error {
	err := fault.From(cause)
	remark("agy-bridge: %s: %s", err.Code, withFlags(err.Message))
	for _, violation := range err.Violations {
		remark("  %s", violation)
	}
	remark("hint: %s", withFlags(fault.ForUser(err.Hint)))
	if err.Code == fault.InvalidArgument || err.Code == fault.InvalidSchema {
		return misuse
	}
	return failure
}

// flagOf names the flag that stands for each of the tool's arguments.
var flagOf = map[string]string{
	"addDirs":        "--add-dir",
	"agent":          "--agent",
	"check":          "--check",
	"protect":        "--protect",
	"conversationId": "--conversation-id",
	"cwd":            "--cwd",
	"diff":           "--diff",
	"effort":         "--effort",
	"files":          "--files",
	"itemsFile":      "--input",
	"isolate":        "--isolate",
	"jsonSchema":     "--schema",
	"jsonSchemaFile": "--schema",
	"mode":           "--mode",
	"model":          "--model",
	"readOnly":       "--read-only",
	"sandbox":        "--sandbox",
	"timeout":        "--timeout",
}

// quotedOrArgument matches a text in double quotes, or an argument in backquotes with any value.
var quotedOrArgument = text.Pattern(`"(?:\\.|[^"])*"|` + "`(\\w+)(?:: (true|false))?`")

// withFlags spells the arguments in s as flags. What is in double quotes is the user's own text, and stays.
func withFlags(s string) string {
	return quotedOrArgument().ReplaceAllStringFunc(s, func(part string) string {
		match := quotedOrArgument().FindStringSubmatch(part)
		flag, isArgument := flagOf[match[1]]
		switch {
		case !isArgument:
			return part
		case match[2] == "false":
			return flag + "=false"
		default:
			return flag
		}
	})
}
