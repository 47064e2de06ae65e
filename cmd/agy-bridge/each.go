package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/items"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/runs"
)

// eachOptions are the flags of `each`, which asks one question about many items.
type eachOptions struct {
	requestFlags
	input, format, resume string
}

func eachCommand(o *options) *cobra.Command {
	e := &eachOptions{}
	command := &cobra.Command{
		Use:   "each [flags] PROMPT --schema SCHEMA",
		Short: "Ask one question about each line, row or file",
		Long: `Ask one question about each line of stdin, or each line or row of --input, and print an
answer for each, in order. A line that is a file's path brings that file. The schema
describes one item's answer. The agent is read-only.

The exit status is 0 if every item has an answer, 1 if any has none, and 2 on misuse.`,
		Example: `  git ls-files | agy-bridge each "Is this file generated?" --schema '{"type":"boolean"}' >out.jsonl
  agy-bridge each "How urgent is this?" --schema urgency.json --input tickets.csv --format csv >out.csv`,
		Args: maxArgs(1),
		RunE: o.action(e.run),
	}
	flags := command.Flags()
	e.addCwd(flags)
	e.addSchemaAndDirs()
	flags.StringVar(&e.input, "input", "", "read the items from `file`: the rows of a .csv or .tsv, or else lines")
	flags.StringVar(&e.format, "format", "jsonl", "print the answers in this `format`: jsonl or csv")
	flags.StringVar(&e.resume, "resume", "", "ask only for what `run` lacks: its id, last, or a file of its output")
	return command
}

func (e *eachOptions) run(config bridge.Config, words []string) error {
	switch {
	case len(words) == 0 || !e.flags.Changed("schema"):
		return errors.New("each needs a prompt and --schema")
	case e.format != "jsonl" && e.format != "csv":
		return errors.New("--format takes jsonl or csv")
	}
	e.request.Prompt = words[0]
	request, err := e.build()
	if err != nil {
		return err
	}
	input, stream := os.Stdin, &bridge.Stream{}
	if e.flags.Changed("input") {
		if input, err = openInput(e.input); err != nil {
			return fmt.Errorf("--input: %w", err)
		}
		defer input.Close()
		if stream.Path, err = filepath.Abs(e.input); err != nil {
			return err
		}
	}
	var earlier *os.File
	if namesRun := e.resume == bridge.LastRun || runs.IsID(e.resume); namesRun && !paths.Exists(e.resume) {
		request.RunID = e.resume
	} else if e.flags.Changed("resume") {
		if earlier, err = openInput(e.resume); err != nil {
			return fmt.Errorf("--resume: %w", err)
		}
		defer earlier.Close()
	}

	out := &lineWriter{asCSV: e.format == "csv", isTyped: isTerminal(input), total: -1}
	if stream.Path == "" && isTerminal(os.Stderr) {
		out.total = countLines(input)
	}
	return withBridge(config, func(ctx context.Context, b *bridge.Bridge) error {
		stream.Input, stream.Begin, stream.Write = readUntilDone(ctx, input), out.begin, out.write
		if earlier != nil {
			stream.Earlier = readUntilDone(ctx, earlier)
		}
		request.Stream = stream
		report := &reporter{beforePrint: out.bar.clear, onPause: out.bar.say}
		result := b.Call(ctx, request, report.listener())
		out.bar.clear()
		if out.err != nil && ctx.Err() == nil {
			remark("agy-bridge: %v", out.err)
			return failure
		}
		return out.conclude(report, result)
	})
}

// conclude sums a job up, and returns the exit status.
func (w *lineWriter) conclude(report *reporter, result runs.Result) error {
	status := report.conclude(result)
	if status != nil && w.answered+w.failed > 0 {
		status = failure // Even invalid_argument is then about an item, and is no misuse.
	}
	if status != nil && result.AnswersFile != "" {
		remark("To ask only for what is missing, add --resume %s.", result.RunID)
	}
	if result.RunID != "" {
		remark("%s: %d answered, %d failed, %d tokens", result.RunID, w.answered, w.failed, result.Tokens())
	}
	return status
}

func openInput(path string) (*os.File, error) {
	input, missing := os.Stat(path)
	output, err := os.Stdout.Stat()
	if err == nil && missing == nil && input.Mode().IsRegular() && os.SameFile(input, output) {
		return nil, fmt.Errorf("%q is also this command's output, so the shell may have emptied it; "+
			"write to another file", path)
	}
	return os.Open(path)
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
	// isTyped says that a person types the items, whom a bar would disturb.
	asCSV, isTyped bool
	// total is the number of lines on stdin, or -1.
	total int

	encode           func([]items.Line) string
	bar              bar
	answered, failed int
	err              error // This is why the output could not be written.
}

func (w *lineWriter) begin(ctx context.Context, source *items.Source, properties []string) error {
	w.encode = rawjson.Lines
	if w.asCSV {
		table := items.NewCSV(source.Table, properties)
		w.encode = table.Rows
		w.print(ctx, table.Header())
	}
	if !w.isTyped {
		w.bar.start(max(source.Total, w.total))
	}
	return w.err
}

func (w *lineWriter) print(ctx context.Context, s string) {
	w.bar.clear()
	w.err = unlessStalled(ctx.Done(), func() error { return writeStdout(s) })
}

func (w *lineWriter) write(ctx context.Context, lines []items.Line) error {
	w.print(ctx, w.encode(lines))
	if w.err != nil {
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
