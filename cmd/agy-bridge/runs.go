package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
)

func runsCommand(o *options) *cobra.Command {
	var since duration
	var asJSON bool
	command := &cobra.Command{
		Use:   "runs [flags] [ID]",
		Short: "List the recorded runs and their tokens, or print one run's result",
		Args:  maxArgs(1),
		RunE: o.action(func(config bridge.Config, words []string) error {
			return withBridge(config, func(ctx context.Context, b *bridge.Bridge) error {
				if len(words) == 0 {
					return listRuns(b, time.Duration(since), asJSON)
				}
				return showRun(ctx, b, words[0])
			})
		}),
	}
	command.Flags().Var(&since, "since", "list only the runs that began this recently, such as 24h")
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a line")
	return command
}

// showRun succeeds whenever it can print the result, whatever that says.
func showRun(ctx context.Context, b *bridge.Bridge, id string) error {
	result := b.Call(ctx, bridge.Request{RunID: id, Wait: new(0.0)}, bridge.Listener{})
	if result.RunID == "" {
		return explain(result.Error)
	}
	return write(string(result.JSON()))
}

func listRuns(b *bridge.Bridge, since time.Duration, asJSON bool) error {
	var listed []runs.Summary
	for run, err := range b.Runs() {
		if err != nil {
			remark("warning: %v", err)
			continue
		}
		if since > 0 && time.Since(run.Started) > since {
			break
		}
		listed = append(listed, run)
	}
	if asJSON {
		return write(jsonLines(listed))
	}
	var out strings.Builder
	writeTable(&out, listed)
	return write(out.String())
}

// writeTable puts the newest run last, where a terminal leaves it in view.
func writeTable(out *strings.Builder, listed []runs.Summary) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUN\tSTARTED\tAGENT\tOUTCOME\tTOKENS\tSECONDS\tPROMPT")
	var tokens int64
	for _, run := range slices.Backward(listed) {
		outcome := strings.ToLower(string(run.Status))
		if run.Code != "" {
			outcome = string(run.Code)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%.1f\t%s\n", run.ID, run.Started.Local().Format("Jan 02 15:04"),
			text.Line(run.Options.Backend, 20), text.Line(outcome, 30), run.Tokens, run.Seconds, text.Line(run.Prompt, 50))
		tokens += run.Tokens
	}
	_ = table.Flush() // A Builder never fails.
	fmt.Fprintf(out, "%d run(s), %d tokens\n", len(listed), tokens)
}
