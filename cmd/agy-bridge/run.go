package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/urfave/cli/v3"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/text"
)

// run makes one call from a shell.
type run struct {
	*options
	request bridge.Request
	schema  string
	sandbox bool
	asJSON  bool
}

func runCommand(o *options) *cli.Command {
	r := &run{options: o}
	return &cli.Command{
		Name:      "run",
		Usage:     "make one call and print the answer",
		UsageText: `agy-bridge run [options] PROMPT [-- agy flags]` + "\n" + `git diff | agy-bridge run --read-only --schema review "Review this" | jq`,
		Description: "Piped input is added to the prompt. Progress and errors go to stderr.\n" +
			"The exit status is 0 on success, 1 on failure and 2 on misuse.",
		HideHelpCommand: true, // "help" is a prompt
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "schema", Destination: &r.schema, TakesFile: true, Usage: "the answer's JSON `SCHEMA`: a file, inline JSON, or review"},
			&cli.BoolFlag{Name: "json", Destination: &r.asJSON, Usage: "print the whole result as JSON"},
			&cli.BoolFlag{Name: "read-only", Destination: &r.request.ReadOnly, Usage: "forbid edits, commands and MCP tools"},
			&cli.StringFlag{Name: "conversation", Aliases: []string{"conversation-id"}, Destination: &r.request.ConversationID, Usage: "continue the conversation `ID`"},
			&cli.StringFlag{Name: "model", Destination: &r.request.Model, Usage: "the model's `NAME`; doctor lists them"},
			&cli.StringFlag{Name: "effort", Destination: &r.request.Effort, Usage: "`LEVEL` is low, medium, high, xhigh or max"},
			&cli.StringFlag{Name: "agent", Destination: &r.request.Agent, Usage: "a custom agent's `NAME`"},
			&cli.StringFlag{Name: "mode", Destination: &r.request.Mode, Usage: "`MODE` is plan or accept-edits"},
			&cli.BoolFlag{Name: "sandbox", Destination: &r.sandbox, Value: true, Usage: "--sandbox=false gives agy full access to the machine"},
			&cli.StringFlag{Name: "cwd", Destination: &r.request.Cwd, Value: ".", TakesFile: true, Usage: "work in `DIR`"},
			&cli.StringSliceFlag{Name: "add-dir", Destination: &r.request.AddDirs, TakesFile: true, Usage: "add `DIR` to the workspace"},
		},
		Action: r.action,
	}
}

func (r *run) action(ctx context.Context, command *cli.Command) error {
	config, err := r.config(command)
	if err != nil {
		return err
	}
	arguments, err := r.arguments(command)
	if err != nil {
		return err
	}
	ctx, stop := untilSignal(ctx) // only now, so that Ctrl-C can still end the reading of stdin
	defer stop()
	config.Idle = 0
	b := bridge.New(ctx, config)
	defer b.Close()
	return show(b.Call(ctx, arguments, liveProgress()), r.asJSON)
}

// arguments writes the command line as the tool's arguments, so that the same code checks both.
func (r *run) arguments(command *cli.Command) (_ []byte, err error) {
	request := r.request
	request.Sandbox = &r.sandbox
	if request.Prompt, err = prompt(command.Args().Slice()); err != nil {
		return nil, err
	}
	if request.Cwd, err = bridge.ResolveDir(r.request.Cwd); err != nil {
		return nil, fmt.Errorf("--cwd %q: %w", r.request.Cwd, err)
	}
	for i, dir := range request.AddDirs {
		if request.AddDirs[i], err = bridge.ResolveDir(dir); err != nil {
			return nil, fmt.Errorf("--add-dir %q: %w", dir, err)
		}
	}
	if r.schema == bridge.BuiltInSchema {
		request.JSONSchemaFile = r.schema
	} else if command.IsSet("schema") {
		if request.JSONSchema, err = readSchema(r.schema); err != nil {
			return nil, fmt.Errorf("--schema: %w", err)
		}
	}
	return json.Marshal(request, jsontext.AllowInvalidUTF8(true))
}

func prompt(words []string) (string, error) {
	if len(words) > 1 {
		return "", fmt.Errorf("run takes one prompt, but got %d words: put it in quotes", len(words))
	}
	if !isTerminal(os.Stdin) {
		piped, err := text.Read(os.Stdin, agy.MaxMessageBytes)
		if errors.Is(err, text.ErrTooLong) {
			return "", fmt.Errorf("the piped input is %w: save it to a file, and name that in the prompt", err)
		} else if err != nil {
			return "", fmt.Errorf("the piped input: %w", err)
		}
		if len(piped) > 0 {
			words = append(words, string(piped))
		}
	}
	if len(words) == 0 {
		return "", errors.New("run needs a prompt")
	}
	return strings.Join(words, "\n\n"), nil
}

// readSchema returns the schema as a JSON string, so that a syntax error keeps its line.
// Unlike a caller's, the user's file may be anywhere, and may be a pipe.
func readSchema(flag string) (jsontext.Value, error) {
	var source io.Reader = strings.NewReader(flag)
	if !strings.HasPrefix(strings.TrimSpace(flag), "{") {
		file, err := os.Open(flag)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	schema, err := text.Read(source, bridge.MaxSchemaFileBytes)
	if err != nil {
		return nil, err
	}
	if trimmed := string(bytes.TrimSpace(schema)); trimmed == "" || trimmed == "null" {
		return nil, fmt.Errorf("%q holds no schema", flag) // the tool would take it for absent
	}
	return jsontext.AppendQuote(nil, schema)
}
