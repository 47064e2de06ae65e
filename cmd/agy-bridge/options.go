package main

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/bridge"
)

// options are the operator's flags. Every command takes them.
type options struct {
	flags          *pflag.FlagSet
	config         bridge.Config
	roots, keepEnv []string
	logLevel       slog.Level
}

func (o *options) register(flags *pflag.FlagSet) {
	o.flags = flags
	c := &o.config
	c.Timeout, c.MaxTimeout, c.Idle = 2*time.Minute, time.Hour, time.Minute
	flags.StringVar(&c.Agy, "agy", "", "`path` of agy (default: on PATH, or in its install folder)")
	flags.Var((*duration)(&c.Timeout), "timeout", "how long agy may work, unless a call says")
	flags.Var((*duration)(&c.MaxTimeout), "max-timeout", "the longest timeout that a call may ask for")
	flags.IntVar(&c.MaxRepairs, "max-repairs", 2, "send a refused answer back up to `n` times")
	flags.IntVar(&c.MaxConcurrent, "max-concurrent", 4, "run `n` calls at once and queue the rest")
	flags.Var((*duration)(&c.Idle), "idle", "how long to keep agy for a follow-up; 0 for never")
	flags.StringArrayVar(&o.roots, "root", nil, "allow only workspaces inside `dir` (repeatable)")
	flags.BoolVar(&c.RequireSandbox, "require-sandbox", false, "refuse calls with sandbox: false")
	flags.BoolVar(&c.AllowWorkspaceHooks, "allow-workspace-hooks", false, "allow workspaces with hooks or MCP servers for agy")
	flags.StringSliceVar(&o.keepEnv, "keep-env", nil, "pass the secret variable `name` to agy (repeatable)")
	flags.TextVar(&o.logLevel, "log-level", slog.LevelInfo, "`level`: debug, info, warn or error")
}

// action runs a command with the configuration and the arguments before any "--".
func (o *options) action(do func(bridge.Config, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		args, o.config.AgyFlags = splitAtDash(command, args)
		if err := o.readEnvironment(); err != nil {
			return err
		}
		if err := o.check(); err != nil {
			return err
		}
		if command.HasParent() && !o.flags.Changed("log-level") {
			o.logLevel = slog.LevelWarn // stderr is the user's terminal, not a log
		}
		o.config.Log = slog.New(slog.NewTextHandler(&logSink{}, &slog.HandlerOptions{Level: o.logLevel}))
		return do(o.config, args)
	}
}

// twin names a flag's environment variable.
func twin(flag string) string {
	if flag == "agy" {
		return "AGY_PATH"
	}
	return "AGY_BRIDGE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func (o *options) readEnvironment() (err error) {
	o.flags.VisitAll(func(flag *pflag.Flag) {
		if value := os.Getenv(twin(flag.Name)); value != "" && !flag.Changed {
			if problem := o.flags.Set(flag.Name, value); problem != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", twin(flag.Name), problem))
			}
		}
	})
	return err
}

// check finishes the configuration, refusing values that parse but cannot work.
func (o *options) check() error {
	c := &o.config
	bad := func(flag, format string, args ...any) error {
		return fmt.Errorf("--%s (%s) %s", flag, twin(flag), fmt.Sprintf(format, args...))
	}
	if !o.flags.Changed("timeout") {
		c.Timeout = min(c.Timeout, c.MaxTimeout)
	}
	switch {
	case c.MaxTimeout == 0:
		return bad("max-timeout", "must be more than 0")
	case c.Timeout == 0:
		return bad("timeout", "must be more than 0")
	case c.Timeout > c.MaxTimeout:
		return bad("timeout", "is over --max-timeout, which is %s", c.MaxTimeout)
	case c.MaxRepairs < 0:
		return bad("max-repairs", "cannot be negative")
	case c.MaxConcurrent < 1:
		return bad("max-concurrent", "must be at least 1")
	case strings.Contains(strings.Join(o.keepEnv, ""), "="):
		return bad("keep-env", "takes a variable's name, not its value")
	}
	for _, name := range o.keepEnv {
		c.KeepEnv = append(c.KeepEnv, strings.Fields(name)...)
	}
	for _, list := range o.roots {
		// Not filepath.SplitList: "" is most likely an unset variable, and must not lift the limit.
		for root := range strings.SplitSeq(list, string(filepath.ListSeparator)) {
			resolved, err := bridge.ResolveDir(root)
			if err != nil {
				return bad("root", "%q: %v", root, err)
			}
			c.Roots = append(c.Roots, resolved)
		}
	}
	return agy.CheckExtra(c.AgyFlags)
}

// duration is written "90s" or "2m", or as plain seconds like the tool's argument.
type duration time.Duration

func (d *duration) Set(value string) error {
	if _, err := strconv.ParseFloat(value, 64); err == nil {
		value += "s"
	}
	parsed, err := time.ParseDuration(value)
	if err != nil || parsed < 0 || parsed > math.MaxInt64/2 {
		return errors.New("want seconds, or a time such as 90s or 5m")
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) String() string { return fmt.Sprintf("%gs", time.Duration(*d).Seconds()) }

func (*duration) Type() string { return "time" }
