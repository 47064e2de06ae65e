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
	"slices"
	"syscall"

	"github.com/urfave/cli/v3"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/server"
	"agy-bridge/internal/text"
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

	args, agyFlags := os.Args, []string(nil)
	if i := slices.Index(args, "--"); i > 0 {
		args, agyFlags = args[:i], args[i+1:]
	}
	err := newCommand(agyFlags).Run(context.Background(), args)
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "agy-bridge: %s\nSee agy-bridge --help.\n", text.Printable(err.Error()))
		os.Exit(int(misuse))
	}
}

func newCommand(agyFlags []string) *cli.Command {
	options := &options{agyFlags: agyFlags}
	root := &cli.Command{
		Name:      "agy-bridge",
		Usage:     "run Google's Antigravity CLI (agy) and get a validated, typed result",
		UsageText: "agy-bridge [options] [-- agy flags]\nagy-bridge COMMAND [options]",
		Description: "With no command, serves the MCP tool `cli` on stdin and stdout, and logs to stderr.\n" +
			"Add it to a project with: claude mcp add agy -s project -- agy-bridge",
		Flags:                 options.flags(),
		EnableShellCompletion: true,
		HideHelpCommand:       true,
		Action:                options.serve,
		Commands: []*cli.Command{
			runCommand(options),
			{Name: "doctor", Usage: "check agy, its sign-in and its sandbox, spending no quota", Action: options.doctor},
			{Name: "version", Usage: "print the version", Action: func(context.Context, *cli.Command) error {
				return write("agy-bridge " + version())
			}},
		},
		ExitErrHandler: func(context.Context, *cli.Command, error) {}, // main reports errors
	}
	for _, command := range append([]*cli.Command{root}, root.Commands...) {
		command.DisableSliceFlagSeparator = true // a path may hold a comma
		command.OnUsageError = func(_ context.Context, _ *cli.Command, err error, _ bool) error { return err }
	}
	return root
}

func (o *options) serve(ctx context.Context, command *cli.Command) error {
	if command.Args().Present() {
		return fmt.Errorf("unknown command %q", command.Args().First())
	}
	config, err := o.config(command)
	if err != nil {
		return err
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	return server.Serve(ctx, bridge.New(ctx, config), version(), config.Log, os.Stdin, os.Stdout)
}

func (o *options) doctor(ctx context.Context, command *cli.Command) error {
	if command.Args().Present() {
		return fmt.Errorf("doctor takes no argument, but got %q", command.Args().First())
	}
	config, err := o.config(command)
	if err != nil {
		return err
	}
	ctx, stop := untilSignal(ctx)
	defer stop()
	report := bridge.New(ctx, config).Doctor(ctx)
	if err := write(report.String()); err != nil || report.Healthy() {
		return err
	}
	return failure
}

func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

// release is set by the release build.
var release string

// version falls back on what the go command stamped from git.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
