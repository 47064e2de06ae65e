package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
)

// stdinNotice is how long `run` waits for piped input before it says so.
const stdinNotice = 2 * time.Second

// runOptions are the flags of `run`, which makes one call.
type runOptions struct {
	requestFlags
	displayFlags
	options           *options
	readOnly, isolate bool
}

func runCommand(o *options) *cobra.Command {
	r := &runOptions{options: o}
	command := &cobra.Command{
		Use:   "run [flags] PROMPT [-- agy flags]",
		Short: "Make one call and print the answer",
		Long: `Make one call and print the answer. Piped input is added to the prompt.

Progress and errors go to stderr. The exit status is 0 on success, 1 on failure
and 2 on misuse.`,
		Example: `  agy-bridge run "Is this project tested?" --schema '{"type":"boolean"}'
  agy-bridge run "Mend the parser" --check "go test ./..." --protect "*_test.go"
  agy-bridge run --isolate "Make the flaky test in cache_test.go reliable"`,
		Args: maxArgs(1),
		RunE: o.action(r.run),
	}
	flags := command.Flags()
	r.addCwd(flags)
	r.addSchemaAndDirs()
	r.addDisplay(flags)
	flags.BoolVar(&r.readOnly, "read-only", false, "forbid edits")
	flags.BoolVar(&r.isolate, "isolate", false, "work in a private copy, whose edits wait for agy-bridge apply")
	flags.StringVar(&r.request.Check, "check", "", "succeed only if this `command` passes after the edits")
	flags.StringArrayVar(&r.request.Protect, "protect", nil, "forbid changes to what `pattern` matches (repeatable)")
	flags.StringArrayVar(&r.request.Files, "files", nil, "show the agent the files that `pattern` matches (repeatable)")
	flags.StringVar(&r.request.Diff, "diff", "", "show the agent the change that `revision` names")
	for _, name := range []string{"conversation-id", "conversation"} { // These are the tool's name for it, and agy's.
		flags.StringVar(&r.request.ConversationID, name, "", "continue the conversation with this `id`")
	}
	flags.Lookup("conversation").Hidden = true
	flags.StringVar(&r.request.Model, "model", "", "the model's `name`; doctor lists them")
	flags.StringVar(&r.request.Effort, "effort", "", "`level`: low, medium, high, xhigh or max")
	flags.StringVar(&r.request.Agent, "agent", "", "a custom agent's `name`")
	flags.StringVar(&r.request.Mode, "mode", "", "`mode`: plan or accept-edits")
	r.request.Sandbox = flags.Bool("sandbox", true, "--sandbox=false gives the agent full access to the machine")
	return command
}

func (r *runOptions) run(config bridge.Config, words []string) error {
	// A flag that is not given stays absent, so that a follow-up inherits it.
	if r.flags.Changed("read-only") {
		r.request.ReadOnly = &r.readOnly
	}
	if r.flags.Changed("isolate") {
		r.request.Isolate = &r.isolate
	}
	if r.flags.Changed("diff") && r.request.Diff == "" {
		return errors.New("--diff needs a revision, such as HEAD")
	}
	if r.flags.Changed("check") && r.request.Check == "" { // It is most likely an unset variable.
		return errors.New("--check needs a command")
	}
	r.request.Prompt = strings.Join(words, "")
	request, err := r.build()
	if err != nil {
		return err
	}
	if request.Input, err = readPipedInput(); err != nil { // Signals are not caught yet, so Ctrl-C can end this.
		return err
	}
	if request.Prompt == "" && request.Input == "" {
		return errors.New("run needs a prompt")
	}
	config.Idle = 0
	return withBridge(config, func(ctx context.Context, b *bridge.Bridge) error {
		report := r.reporter()
		result := b.Call(ctx, request, report.listener())
		if err := r.show(result); err != nil {
			return err
		}
		r.describeEdits(b, result)
		status := report.conclude(result)
		if result.Error != nil && result.ConversationID != nil && result.Attempts > 0 {
			remark("to resume: %s", r.resumeCommand(request, *result.ConversationID))
		}
		return status
	})
}

func readPipedInput() (string, error) {
	if isTerminal(os.Stdin) {
		return "", nil
	}
	notice := time.AfterFunc(stdinNotice, func() {
		remark("agy-bridge: waiting for the end of stdin; add </dev/null if nothing is piped")
	})
	defer notice.Stop()
	piped, err := text.ReadPiped(os.Stdin, bridge.MaxInputBytes)
	if errors.Is(err, text.ErrTooLong) {
		return "", fmt.Errorf("the piped input is %w; save it in the workspace for the agent to search, "+
			"or ask about its lines with each", err)
	}
	if err != nil {
		return "", fmt.Errorf("the piped input: %w", err)
	}
	return piped, nil
}

// show prints a result. Unless all of it is wanted, stdout gets the answer or nothing.
func (r *runOptions) show(result runs.Result) (err error) {
	switch {
	case r.asJSON:
		err = writeJSON(result.JSON())
	case result.Error != nil:
		if result.Response != "" {
			remark("the agent's unfinished or refused answer:\n%s\n", result.Response)
		}
	case result.StructuredOutput != nil:
		_ = result.StructuredOutput.Format() // As in the whole result, it is one line with no needless escapes.
		err = writeJSON(result.StructuredOutput)
	default:
		err = write(result.Response)
	}
	return err
}

// describeEdits says what became of a run's edits, and how to change that.
func (r *runOptions) describeEdits(b *bridge.Bridge, result runs.Result) {
	if len(result.EditedFiles) == 0 {
		return
	}
	s, err := b.Summary(result.RunID)
	if err != nil || r.asJSON && !s.Options.Isolate {
		return
	}
	words := s.ID
	if r.flags.Changed("state-dir") {
		words += " " + text.ShellWord("--state-dir="+r.options.config.StateDir)
	}
	edited := fmt.Sprintf("%d file(s) edited", len(result.EditedFiles))
	if result.Patch != "" {
		edited += "; the patch is " + text.ShellWord(result.Patch)
	}
	switch {
	case s.Options.Isolate:
		remark("%s\nnothing is applied yet; to apply it: agy-bridge apply %s", edited, words)
	case b.KeptChanges(s.ID):
		remark("%s\nto undo it: agy-bridge undo %s", edited, words)
	default:
		remark("%s", edited)
	}
}

// resumeCommand keeps every option, so that the next turn has no more access and the same schema.
func (r *runOptions) resumeCommand(request bridge.Request, conversation string) string {
	command := []string{"agy-bridge", "run", "--conversation-id=" + conversation, "--cwd=" + request.Cwd}
	for _, dir := range request.AddDirs {
		command = append(command, "--add-dir="+dir)
	}
	if schema := request.JSONSchema.Clone(); schema.Compact() == nil || request.JSONSchemaFile != "" {
		command = append(command, "--schema="+cmp.Or(request.JSONSchemaFile, string(schema)))
	}
	r.flags.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			switch {
			case slices.Contains([]string{"conversation-id", "conversation", "cwd", "add-dir", "schema"}, flag.Name):
			case value == "true" && flag.NoOptDefVal != "":
				command = append(command, "--"+flag.Name)
			default:
				command = append(command, "--"+flag.Name+"="+value)
			}
		}
	})
	command = append(command, "Carry on where you stopped.")
	if len(r.options.agy.Flags) > 0 {
		command = append(append(command, "--"), r.options.agy.Flags...)
	}
	for i, word := range command {
		command[i] = text.ShellWord(word)
	}
	return strings.Join(command, " ")
}
