package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
)

// runsOptions are the flags of `runs`, which shows what is recorded.
type runsOptions struct {
	since                       duration
	asJSON, log, follow, cancel bool
}

func runsCommand(o *options) *cobra.Command {
	r := &runsOptions{}
	command := &cobra.Command{
		Use:   "runs [flags] [RUN]",
		Short: "List the recorded runs, or show or stop one",
		Long: `List the recorded runs and their tokens, or print one run's result.
RUN is a run's id, or "last" for the newest.`,
		Example: `  agy-bridge runs --since 7d
  agy-bridge runs last --log --follow`,
		Args: maxArgs(1),
		RunE: o.action(r.run),
	}
	flags := command.Flags()
	flags.Var(&r.since, "since", "list only the runs that began this recently, such as 12h or 7d")
	flags.BoolVar(&r.asJSON, "json", false, "print the list or the log as one JSON object a line")
	flags.BoolVar(&r.log, "log", false, "print all that RUN did")
	flags.BoolVar(&r.follow, "follow", false, "print the log, and go on until RUN ends")
	flags.BoolVar(&r.cancel, "cancel", false, "stop RUN")
	return command
}

func (r *runsOptions) run(config bridge.Config, words []string) error {
	showsLog := r.log || r.follow
	switch {
	case len(words) == 0 && (showsLog || r.cancel):
		return errors.New(`--log, --follow and --cancel need a run's id, or "last"`)
	case showsLog && r.cancel:
		return errors.New("--cancel cannot go with --log or --follow")
	}
	return withBridge(config, func(ctx context.Context, b *bridge.Bridge) error {
		if len(words) == 0 {
			return r.list(b)
		}
		id, err := findRun(b, words[0])
		if err != nil {
			return err
		}
		if showsLog {
			return r.showLog(ctx, b, id)
		}
		return r.showResult(ctx, b, id)
	})
}

// findRun returns the id that word stands for. "last" is the newest run.
func findRun(b *bridge.Bridge, word string) (string, error) {
	if word != bridge.LastRun {
		if _, err := b.Summary(word); err != nil {
			return "", explain(err)
		}
		return word, nil
	}
	for s, err := range b.Runs() {
		if err == nil {
			return s.ID, nil
		}
	}
	return "", errors.New("there is no such run on record")
}

// showResult succeeds whenever it can get the result, whatever that says.
func (r *runsOptions) showResult(ctx context.Context, b *bridge.Bridge, id string) error {
	result := b.Call(ctx, bridge.Request{RunID: id, Wait: new(0.0), Cancel: r.cancel}, bridge.Listener{})
	if result.RunID == "" {
		return explain(result.Error)
	}
	return writeJSON(result.JSON())
}

func (r *runsOptions) showLog(ctx context.Context, b *bridge.Bridge, id string) error {
	for entry, err := range b.Log(ctx, id, r.follow) {
		if err != nil {
			remark("agy-bridge: %v", err)
			return failure
		}
		shown := describeEntry(entry)
		if r.asJSON {
			shown = rawjson.Lines([]runs.LogEntry{entry})
		}
		if err := write(shown); err != nil {
			return err
		}
	}
	return nil
}

// describeEntry writes an entry for a person.
func describeEntry(e runs.LogEntry) string {
	heading := []string{e.Time.Local().Format(time.TimeOnly)}
	if e.Part > 0 {
		heading = append(heading, fmt.Sprintf("[%d]", e.Part))
	}
	heading = append(heading, strings.ReplaceAll(string(e.Event), "_", " ")+":", e.Tool, e.Outcome)
	if e.ExitCode != nil {
		heading = append(heading, fmt.Sprintf("(exit %d)", *e.ExitCode))
	}
	if e.Tokens > 0 {
		heading = append(heading, fmt.Sprintf("(%d tokens)", e.Tokens))
	}
	line := text.Line(strings.Join(heading, " "), 300)
	body := slices.DeleteFunc([]string{e.Target, e.Error, e.Text}, func(part string) bool { return part == "" })
	shown := strings.TrimRight(strings.Join(body, "\n"), "\n")
	if !strings.Contains(shown, "\n") {
		return strings.TrimSpace(line + " " + text.Printable(shown))
	}
	return line + setOff(shown)
}

func (r *runsOptions) list(b *bridge.Bridge) error {
	var listed []runs.Summary
	for run, err := range b.Runs() {
		if err != nil {
			remark("warning: %v", err)
			continue
		}
		if r.since > 0 && time.Since(run.Started) > time.Duration(r.since) {
			break
		}
		listed = append(listed, run)
	}
	if r.asJSON {
		return write(rawjson.Lines(listed))
	}
	return write(table(listed))
}

// table puts the newest run last, where a terminal leaves it in view.
func table(listed []runs.Summary) string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "RUN\tSTARTED\tAGENT\tOUTCOME\tTOKENS\tSECONDS\tPROMPT")
	var tokens int64
	for _, run := range slices.Backward(listed) {
		outcome := strings.ToLower(string(run.Status))
		if run.Code != "" {
			outcome = string(run.Code)
		}
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\t%d\t%.1f\t%s\n", run.ID, run.Started.Local().Format("Jan 02 15:04"),
			text.Line(run.Options.Backend, 20), text.Line(outcome, 30), run.Tokens, run.Seconds,
			text.Line(run.Prompt, 50))
		tokens += run.Tokens
	}
	_ = columns.Flush() // A Builder never fails.
	fmt.Fprintf(&out, "%d run(s), %d tokens\n", len(listed), tokens)
	return out.String()
}
