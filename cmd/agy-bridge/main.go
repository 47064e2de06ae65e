// Command agy-bridge runs Google's Antigravity CLI and returns validated, typed
// results, as an MCP server or from a shell.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/server"
)

// exitStatus is an error that has been reported already. Any other is misuse.
type exitStatus int

const (
	failure exitStatus = 1
	misuse  exitStatus = 2
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	// A closed stdout should fail the write, not kill us. Ignoring the signal would pass that on to agy.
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
		Long: `Run Google's Antigravity CLI (agy) and get a validated, typed result.

With no command, serves the MCP tool "cli" on stdin and stdout, and logs to stderr.
Each server flag can also be set in the environment: --max-repairs is
AGY_BRIDGE_MAX_REPAIRS, and so on; --agy is AGY_PATH.`,
		Example: `  claude mcp add agy -s project -- agy-bridge --require-sandbox
  agy-bridge doctor`,
		Version:       version(),
		Args:          words(0),
		RunE:          o.action(serve),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	o.register(root.PersistentFlags())
	root.AddCommand(runCommand(o), &cobra.Command{
		Use:   "doctor",
		Short: "Check agy, its sign-in and its sandbox, spending no quota",
		Args:  words(0),
		RunE:  o.action(doctor),
	}, &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  words(0),
		RunE:  func(*cobra.Command, []string) error { return write("agy-bridge " + version()) },
	})
	return root
}

// words allows up to limit arguments before any "--".
func words(limit int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		switch own, _ := splitAtDash(command, args); {
		case len(own) <= limit:
			return nil
		case !command.HasParent():
			return fmt.Errorf("unknown command %q", own[0])
		case limit > 0:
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
	ctx, stop := untilSignal()
	defer stop()
	return server.Serve(ctx, bridge.New(ctx, config), version(), config.Log, os.Stdin, os.Stdout)
}

func doctor(config bridge.Config, _ []string) error {
	ctx, stop := untilSignal()
	defer stop()
	report := bridge.New(ctx, config).Doctor(ctx)
	if err := write(report.String()); err != nil || report.Healthy() {
		return err
	}
	return failure
}

func untilSignal() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

// version is the tag or the commit that the go command stamped into the binary.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}
