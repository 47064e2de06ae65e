package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
)

// moveOptions are the flags of `apply` and `undo`.
type moveOptions struct {
	move   bridge.Move
	asJSON bool
}

const moveHelp = `
RUN is a run's id. The default is the newest run with changes in this working
tree. Later edits stay, and on a conflict nothing is written. The files that
were changed are printed, one a line.`

func applyCommand(o *options) *cobra.Command {
	m := &moveOptions{}
	return m.command(o, &cobra.Command{
		Use:   "apply [flags] [RUN]",
		Short: "Put a run's changes in the workspace",
		Long:  "Put in the changes of an isolated run, or those that undo took out.\n" + moveHelp,
	})
}

func undoCommand(o *options) *cobra.Command {
	m := &moveOptions{move: bridge.Move{Undo: true}}
	command := m.command(o, &cobra.Command{
		Use:   "undo [flags] [RUN]",
		Short: "Take a run's changes out of the workspace",
		Long:  "Take a run's changes out of the workspace. apply puts them back.\n" + moveHelp,
	})
	command.Flags().BoolVar(&m.move.All, "all", false, "take out the changes that may be someone else's too")
	return command
}

func (m *moveOptions) command(o *options, command *cobra.Command) *cobra.Command {
	command.Args, command.RunE = maxArgs(1), o.action(m.run)
	command.Flags().BoolVar(&m.asJSON, "json", false, "print the whole result as JSON")
	return command
}

func (m *moveOptions) run(config bridge.Config, words []string) error {
	return withBridge(config, func(ctx context.Context, b *bridge.Bridge) (err error) {
		if m.move.RunID, err = m.chooseRun(ctx, b, words); err != nil {
			return explain(err)
		}
		report, err := b.Move(ctx, m.move)
		result := runs.Moved(report.Changed, report.Warnings, err)
		if err := m.print(result, report.Changed); err != nil {
			return err
		}
		if err == nil && report.Changed == nil {
			remark("nothing was left to do for %s", m.move.RunID)
		}
		return (&reporter{beforePrint: func() {}}).conclude(result)
	})
}

func (m *moveOptions) print(result runs.Result, changed []string) error {
	if m.asJSON {
		return writeJSON(result.JSON())
	}
	return write(listPaths(changed))
}

func (m *moveOptions) chooseRun(ctx context.Context, b *bridge.Bridge, words []string) (string, error) {
	if len(words) > 0 && words[0] != bridge.LastRun {
		return words[0], nil
	}
	here, err := paths.ResolveDir(".")
	if err != nil {
		return "", fmt.Errorf("the current directory: %w", err)
	}
	return b.LatestChange(ctx, here, m.move.All)
}

// listPaths writes one path a line. One with a control character is quoted, so that it cannot pass for two.
func listPaths(all []string) string {
	var out strings.Builder
	for _, path := range all {
		if strings.ContainsFunc(path, unicode.IsControl) {
			path = strconv.Quote(path)
		}
		out.WriteString(path + "\n")
	}
	return out.String()
}
