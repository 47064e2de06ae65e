package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/items"
)

// eachOptions are the flags of `each`, which asks one question about each line of stdin.
type eachOptions struct {
	requestFlags
	resume string
}

func eachCommand(o *options) *cobra.Command {
	e := &eachOptions{}
	command := &cobra.Command{
		Use:   "each [flags] PROMPT --schema SCHEMA",
		Short: "Ask one question about each line of stdin",
		Long: `Ask one question about each line of stdin, and write one line of JSON for each, in order.
The schema describes one line's answer. The agent is read-only.

The exit status is 0 if every line has an answer, 1 if any has none, and 2 on misuse.`,
		Example: `  git ls-files | agy-bridge each "Is this file generated?" --schema '{"type":"boolean"}' >out.jsonl`,
		Args:    maxArgs(1),
		RunE:    o.action(e.run),
	}
	e.addCwd(command.Flags())
	e.addSchemaAndDirs()
	command.Flags().StringVar(&e.resume, "resume", "",
		"copy the good answers from an earlier output `file`, and ask only for the rest")
	return command
}

func (e *eachOptions) run(config bridge.Config, words []string) error {
	if len(words) == 0 || !e.flags.Changed("schema") {
		return errors.New("each needs a prompt and --schema")
	}
	e.request.Prompt = words[0]
	request, err := e.build()
	if err != nil {
		return err
	}
	var earlier *os.File
	if e.flags.Changed("resume") {
		if earlier, err = openEarlier(e.resume); err != nil {
			return fmt.Errorf("--resume: %w", err)
		}
		defer earlier.Close()
	}

	return withBridge(config, func(ctx context.Context, b *bridge.Bridge) error {
		out := &lineWriter{bar: newBar()}
		request.Stream = &items.Stream{Input: readUntilDone(ctx, os.Stdin), Write: out.write, Total: out.bar.setTotal}
		if earlier != nil {
			request.Stream.Earlier = readUntilDone(ctx, earlier)
		}
		report := &reporter{beforePrint: out.bar.clear}
		result := b.Call(ctx, request, report.listener())
		out.bar.clear()
		if out.err != nil && ctx.Err() == nil {
			remark("agy-bridge: %v", out.err)
			return failure
		}
		status := report.conclude(result)
		if status != nil && out.answered+out.failed > 0 {
			e.adviseResume(ctx)
			status = failure // Even invalid_argument is then about a line, and is no misuse.
		}
		if result.RunID != "" {
			remark("%s: %d answered, %d failed, %d tokens", result.RunID, out.answered, out.failed, result.Tokens())
		}
		return status
	})
}

func openEarlier(path string) (*os.File, error) {
	earlier, missing := os.Stat(path)
	if output, err := os.Stdout.Stat(); err == nil && missing == nil && os.SameFile(earlier, output) {
		return nil, fmt.Errorf("%q is also this command's output, so the shell may have emptied it; "+
			"write to another file",
			path)
	}
	return os.Open(path)
}

func (e *eachOptions) adviseResume(ctx context.Context) {
	earlier := "this output"
	if e.resume != "" && ctx.Err() != nil { // The lines that were not reached have their answers only there.
		earlier += " joined with " + quoteForShell(e.resume)
	}
	remark("To ask only for what is missing, give --resume %s.", earlier)
}

// readUntilDone returns a reader of r whose reads fail once ctx has ended, even if r is stalled.
func readUntilDone(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}

// lineWriter prints a job's lines, and counts them.
type lineWriter struct {
	err              error // This is why the output could not be written.
	bar              *bar
	answered, failed int
}

func (w *lineWriter) write(ctx context.Context, lines []items.Line) error {
	w.bar.clear()
	if w.err = unlessStalled(ctx.Done(), func() error { return writeStdout(jsonLines(lines)) }); w.err != nil {
		return w.err
	}
	for _, line := range lines {
		if line.Error == nil {
			w.answered++
		} else {
			w.failed++
		}
	}
	w.bar.add(len(lines))
	return nil
}
