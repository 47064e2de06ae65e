// Command agy-bridge runs a coding agent and returns validated, typed results, as an
// MCP server or from a shell.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/server"
)

// exitStatus is an error that has been reported already. Any other is misuse.
type exitStatus int

const (
	failure exitStatus = 1
	misuse  exitStatus = 2
	// notPassed is for a check that was carried out, and did not come out in favour.
	notPassed exitStatus = 3
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	// A closed stdout should fail the write, not kill us. Ignoring the signal would pass that on to the agent.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	command, err := newCommand().ExecuteC()
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		remark("agy-bridge: %v\nSee %s --help.", err, command.CommandPath())
		os.Exit(int(misuse))
	}
}

func newCommand() *cobra.Command {
	o := &options{}
	root := &cobra.Command{
		Use: "agy-bridge [flags] [-- agy flags]",
		Long: `Run Google's Antigravity CLI (agy), or Codex, and get a validated, typed result.

With no command, serves the MCP tool "cli" on stdin and stdout, and logs to stderr.
Each server flag can also be set in the environment: --max-repairs is
AGY_BRIDGE_MAX_REPAIRS, and so on; --agy is AGY_PATH, and --codex is CODEX_PATH.`,
		Example: `  claude mcp add agy -s project -- agy-bridge
  agy-bridge doctor`,
		Version:       agent.Version(),
		Args:          maxArgs(0),
		RunE:          o.action(serve),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	o.register(root.PersistentFlags())
	root.AddCommand(runCommand(o), reviewCommand(o), eachCommand(o), applyCommand(o), undoCommand(o))
	root.AddCommand(runsCommand(o), doctorCommand(o), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  maxArgs(0),
		RunE:  func(*cobra.Command, []string) error { return write("agy-bridge " + agent.Version()) },
	})
	narrowHelp(root)
	return root
}

// maxArgs allows up to limit arguments before any "--".
func maxArgs(limit int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch own, _ := splitAtDash(command, args); {
		case len(own) <= limit:
			return nil
		case !command.HasParent():
			return fmt.Errorf("unknown command %q", own[0])
		case command.Name() == "run" || command.Name() == "each":
			return fmt.Errorf("unexpected argument %q: put the prompt in quotes", own[limit])
		default:
			return fmt.Errorf("unexpected argument %q", own[limit])
		}
	}
}

func splitAtDash(command *cobra.Command, args []string) (own, forAgy []string) {
	if dash := command.ArgsLenAtDash(); dash >= 0 {
		return args[:dash:dash], args[dash:]
	}
	return args, nil
}

func serve(config bridge.Config, _ []string) error {
	return withBridge(config, func(ctx context.Context, b *bridge.Bridge) error {
		return server.Serve(ctx, b, config.Log, os.Stdin, os.Stdout)
	})
}

// withBridge runs use with a bridge, and a context that ends on a signal to stop.
func withBridge(config bridge.Config, use func(context.Context, *bridge.Bridge) error) error {
	ctx, stop := untilSignal()
	defer stop()
	b := bridge.New(ctx, config)
	defer b.Close()
	return use(ctx, b)
}

// signalled ends when the process is told to stop.
var signalled, markSignalled = context.WithCancel(context.Background())

// untilSignal catches the signals to stop, which until then end the process at once.
func untilSignal() (_ context.Context, release func()) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	disarm := context.AfterFunc(ctx, markSignalled)
	return ctx, func() {
		disarm()
		stop()
	}
}
