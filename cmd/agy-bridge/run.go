package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/text"
)

// run makes one call from a shell.
type run struct {
	flags   *pflag.FlagSet
	request bridge.Request
	schema  string
	asJSON  bool
}

func runCommand(o *options) *cobra.Command {
	r := &run{}
	command := &cobra.Command{
		Use:   "run [flags] PROMPT [-- agy flags]",
		Short: "Make one call and print the answer",
		Long: `Make one call and print the answer. Piped input is added to the prompt.

Progress and errors go to stderr. The exit status is 0 on success, 1 on failure
and 2 on misuse.`,
		Example: `  agy-bridge run "Is this project tested?" --schema '{"type":"boolean"}'
  git diff | agy-bridge run --read-only --schema review "Review this" | jq`,
		Args: words(1),
		RunE: o.action(r.call),
	}
	r.flags = command.Flags()
	r.flags.StringVar(&r.schema, "schema", "", "the answer's JSON `schema`: a file, inline JSON, or review")
	r.flags.BoolVar(&r.asJSON, "json", false, "print the whole result as JSON")
	r.flags.BoolVar(&r.request.ReadOnly, "read-only", false, "forbid edits, commands and MCP tools")
	for _, name := range []string{"conversation-id", "conversation"} { // the tool's name for it, and agy's
		r.flags.StringVar(&r.request.ConversationID, name, "", "continue the conversation with this `id`")
	}
	r.flags.Lookup("conversation").Hidden = true
	r.flags.StringVar(&r.request.Model, "model", "", "the model's `name`; doctor lists them")
	r.flags.StringVar(&r.request.Effort, "effort", "", "`level`: low, medium, high, xhigh or max")
	r.flags.StringVar(&r.request.Agent, "agent", "", "a custom agent's `name`")
	r.flags.StringVar(&r.request.Mode, "mode", "", "`mode`: plan or accept-edits")
	r.request.Sandbox = r.flags.Bool("sandbox", true, "--sandbox=false gives agy full access to the machine")
	r.flags.StringVar(&r.request.Cwd, "cwd", ".", "work in `dir`")
	r.flags.StringArrayVar(&r.request.AddDirs, "add-dir", nil, "add `dir` to the workspace (repeatable)")
	return command
}

func (r *run) call(config bridge.Config, words []string) error {
	arguments, err := r.arguments(words)
	if err != nil {
		return err
	}
	ctx, stop := untilSignal() // only now, so that Ctrl-C can still end the reading of stdin
	defer stop()
	config.Idle = 0
	b := bridge.New(ctx, config)
	defer b.Close()
	return show(b.Call(ctx, arguments, liveProgress()), r.asJSON)
}

// arguments writes the command line as the tool's arguments, so that the same code checks both.
func (r *run) arguments(words []string) (_ []byte, err error) {
	request := r.request
	if request.Prompt, err = prompt(words); err != nil {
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
	} else if r.flags.Changed("schema") {
		if request.JSONSchema, err = readSchema(r.schema); err != nil {
			return nil, fmt.Errorf("--schema: %w", err)
		}
	}
	return json.Marshal(request, jsontext.AllowInvalidUTF8(true))
}

func prompt(words []string) (string, error) {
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
