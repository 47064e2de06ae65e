package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/each"
	"agy-bridge/internal/text"
)

// asker asks one question about each line of stdin.
type asker struct {
	requestFlags
	resume string
}

func eachCommand(o *options) *cobra.Command {
	a := &asker{}
	command := &cobra.Command{
		Use:   "each [flags] PROMPT --schema SCHEMA",
		Short: "Ask one question about each line of stdin",
		Long: `Ask one question about each line of stdin, and write one line of JSON for each, in order.
The schema describes one line's answer. The agent is read-only.

The exit status is 0 if every line has an answer, 1 if any has none, and 2 on misuse.`,
		Example: `  git ls-files '*.go' | agy-bridge each "Is this file generated?" --schema '{"type":"boolean"}' >answers.jsonl`,
		Args:    maxArgs(1),
		RunE:    o.action(a.ask),
	}
	a.addCwd(command.Flags())
	a.addSchemaAndDirs()
	command.Flags().StringVar(&a.resume, "resume", "", "copy the good answers from an earlier output `file`, and ask only for the rest")
	return command
}

func (a *asker) ask(config bridge.Config, words []string) error {
	if len(words) == 0 || !a.flags.Changed("schema") {
		return errors.New("each needs a prompt and --schema")
	}
	a.request.Prompt = words[0]
	request, err := a.parse()
	if err != nil {
		return err
	}
	earlier, err := a.openEarlier()
	if err != nil {
		return err
	}
	defer earlier.Close()

	return withBridge(config, func(ctx context.Context, b *bridge.Bridge) error {
		job, problem := each.New(ctx, b, config, request)
		if problem != nil {
			return explain(problem)
		}
		found, err := job.Resume(ctx, earlier)
		if err != nil {
			return fmt.Errorf("--resume: %w", err)
		}
		if found == 0 && a.resume != "" {
			remark("warning: %q holds no JSON line that answers this prompt and schema, so every line is asked", a.resume)
		}
		return a.answerLines(ctx, job)
	})
}

func (a *asker) openEarlier() (io.ReadCloser, error) {
	if !a.flags.Changed("resume") {
		return io.NopCloser(&bytes.Buffer{}), nil
	}
	earlier, missing := os.Stat(a.resume)
	if output, err := os.Stdout.Stat(); err == nil && missing == nil && os.SameFile(earlier, output) {
		return nil, fmt.Errorf("--resume %q is also this command's output, so the shell may have emptied it; write to another file", a.resume)
	}
	file, err := os.Open(a.resume)
	if err != nil {
		return nil, fmt.Errorf("--resume: %w", err)
	}
	return file, nil
}

func (a *asker) answerLines(ctx context.Context, job *each.Job) error {
	bar := newBar()
	warned := map[string]bool{}
	summary, err := job.Run(ctx, os.Stdin, each.Output{
		Total: func(lines int) { bar.ChangeMax(lines) },
		Warn: func(warning string) {
			if !warned[warning] && len(warned) < 20 {
				warned[warning] = true
				_ = bar.Clear()
				remark("warning: %s", warning)
			}
		},
		Lines: func(lines []each.Line) error {
			_ = bar.Clear()
			err := writeJSONLines(lines)
			_ = bar.Add(len(lines))
			return err
		},
	})
	_ = bar.Clear()
	switch {
	case errors.Is(err, failure):
		return err
	case err != nil:
		remark("agy-bridge: %v", err)
		return failure
	case summary.FirstError == nil:
		return nil
	}
	_ = explain(summary.FirstError)
	earlier := "this output"
	if a.resume != "" && ctx.Err() != nil { // The lines that were not reached have their answers only there.
		earlier += " joined with " + quoteForShell(a.resume)
	}
	remark("%d of the %d lines written have an error. To ask only for what is missing, give --resume %s.", summary.Failed, summary.Written, earlier)
	return failure
}

// newBar returns a bar that shows only on a terminal. It has no end until the number of lines is known.
func newBar() *progressbar.ProgressBar {
	visible := isTerminal(os.Stderr) && !isTerminal(os.Stdin)
	total := -1
	if visible {
		total = countLines(os.Stdin)
	}
	return progressbar.NewOptions(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(visible), progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(true), progressbar.OptionSetRenderBlankState(true), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetWidth(30))
}

// countLines counts the items in a regular file without moving its position. It gives -1 for a pipe.
func countLines(file *os.File) (count int) {
	info, err := file.Stat()
	start, unseekable := file.Seek(0, io.SeekCurrent)
	if err != nil || unseekable != nil || !info.Mode().IsRegular() {
		return -1
	}
	for lines := text.NewLines(text.Decode(io.NewSectionReader(file, start, info.Size())), each.MaxLineBytes); ; count++ {
		if _, err := lines.Next(); err != nil && !errors.Is(err, text.ErrTooLong) {
			return max(count, 1)
		}
	}
}
