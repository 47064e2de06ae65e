package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/agent/agy"
	"agy-bridge/internal/agent/codex"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
)

// options are the operator's flags. Every command takes them, and help.go says which matter to each.
type options struct {
	flags                               *pflag.FlagSet
	config                              bridge.Config
	agy                                 agy.Options
	codex                               agent.Options
	backends, roots, keepEnv, checkRead []string
	logLevel                            slog.Level
}

func (o *options) register(flags *pflag.FlagSet) {
	o.flags = flags
	c := &o.config
	c.Timeout, c.MaxTimeout, c.Idle, c.KeepRuns = 2*time.Minute, time.Hour, time.Minute, 7*24*time.Hour
	flags.StringSliceVar(&o.backends, "backend", []string{"agy"},
		"the allowed `agents`, agy and codex; the first is the default")
	flags.StringVar(&o.agy.Program, "agy", "", "`path` of agy (default: on PATH, or in its install folder)")
	flags.StringVar(&o.codex.Program, "codex", "", "`path` of Codex (default: on PATH)")
	flags.StringVar(&c.Model, "model", "", "the default agent's model `name`, unless a call has one")
	flags.StringVar(&c.Effort, "effort", "", "the default agent's reasoning `level`: low, medium, high, xhigh or max")
	flags.Var((*duration)(&c.Timeout), "timeout",
		"how long the agent may work; unless it is set, a review gets 300s")
	flags.Var((*duration)(&c.MaxTimeout), "max-timeout", "the longest timeout that a call may ask for")
	flags.IntVar(&c.MaxRepairs, "max-repairs", 2, "send a refused answer back up to `n` times")
	flags.IntVar(&c.MaxConcurrent, "max-concurrent", 4, "run `n` calls, or parts of one job, at once")
	flags.IntVar(&c.ItemsPerTurn, "items-per-turn", 25, "ask about `n` items in each conversation")
	flags.Var((*duration)(&c.Idle), "idle", "how long to keep an idle agy for a later call; 0 for never")
	flags.StringArrayVar(&o.roots, "root", nil, "allow only workspaces inside `dir` (repeatable)")
	flags.BoolVar(&c.RequireSandbox, "require-sandbox", true,
		"refuse calls with sandbox: false; your own run --sandbox=false only if you give this flag")
	flags.BoolVar(&c.ReadOnly, "read-only", false, "make every call read-only")
	flags.BoolVar(&o.agy.AllowWorkspaceHooks, "allow-workspace-hooks", false,
		"allow workspaces with hooks or MCP servers for agy")
	flags.StringSliceVar(&o.keepEnv, "keep-env", nil, "pass the withheld variable `name` to the agent (repeatable)")
	flags.StringArrayVar(&o.checkRead, "check-read", nil, "let a confined check read `path` too (repeatable)")
	flags.StringVar(&c.StateDir, "state-dir", "", "keep run records in `dir` (default: the system's place for state)")
	flags.Var((*duration)(&c.KeepRuns), "keep-runs", "how long a run's record lasts")
	flags.TextVar(&o.logLevel, "log-level", slog.LevelInfo, "`level`: debug, info, warn or error")
}

// newBackends makes the allowed back ends. tap may be nil.
func (o *options) newBackends(tap agent.Tap) (backends []agent.Backend) {
	agyOptions, codexOptions := o.agy, o.codex
	for _, shared := range []*agent.Options{&agyOptions.Options, &codexOptions} {
		shared.KeepEnv, shared.Log, shared.Tap = o.keepEnv, o.config.Log, tap
	}
	for _, name := range o.backends {
		if name == "codex" {
			backends = append(backends, codex.New(codexOptions))
		} else {
			backends = append(backends, agy.New(agyOptions))
		}
	}
	return backends
}

// action runs a command with the configuration and the arguments before any "--".
func (o *options) action(do func(bridge.Config, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		args, o.agy.Flags = splitAtDash(command, args)
		if err := o.readEnvironment(); err != nil {
			return err
		}
		if err := o.check(); err != nil {
			return err
		}
		if command.HasParent() && !o.flags.Changed("log-level") {
			o.logLevel = slog.LevelWarn // Here stderr is the user's terminal, not a log.
		}
		if command.HasParent() && !o.flags.Changed("require-sandbox") {
			o.config.RequireSandbox = false // The default is there to restrain a calling model, and this is the user.
		}
		o.config.Log = slog.New(slog.NewTextHandler(&logSink{}, &slog.HandlerOptions{Level: o.logLevel}))
		slog.SetDefault(o.config.Log)
		o.config.Backends, o.config.ForUser = o.newBackends(nil), command.HasParent()
		return do(o.config, args)
	}
}

// envName names a flag's environment variable.
func envName(flag string) string {
	if flag == "agy" || flag == "codex" {
		return strings.ToUpper(flag) + "_PATH"
	}
	return "AGY_BRIDGE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func (o *options) readEnvironment() (err error) {
	o.flags.VisitAll(func(flag *pflag.Flag) {
		if value := os.Getenv(envName(flag.Name)); value != "" && !flag.Changed {
			if problem := o.flags.Set(flag.Name, value); problem != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", envName(flag.Name), problem))
			}
		}
	})
	return err
}

// check finishes the configuration, refusing values that parse but cannot work.
func (o *options) check() error {
	c := &o.config
	bad := func(flag, format string, args ...any) error {
		return fmt.Errorf("--%s (%s) %s", flag, envName(flag), fmt.Sprintf(format, args...))
	}
	c.ReviewTimeout = c.Timeout
	if !o.flags.Changed("timeout") {
		c.Timeout, c.ReviewTimeout = min(c.Timeout, c.MaxTimeout), min(review.Timeout, c.MaxTimeout)
	}
	o.backends, o.keepEnv = strings.Fields(strings.Join(o.backends, " ")), strings.Fields(strings.Join(o.keepEnv, " "))
	switch {
	case !slices.Contains([]string{"agy", "codex", "agy codex", "codex agy"}, strings.Join(o.backends, " ")):
		return bad("backend", "takes agy, codex, or both with a comma between")
	case c.Effort != "" && !slices.Contains(agent.Efforts, c.Effort):
		return bad("effort", "takes low, medium, high, xhigh or max")
	case c.ItemsPerTurn < 1 || c.ItemsPerTurn > 1000:
		return bad("items-per-turn", "must be from 1 to 1000")
	case c.KeepRuns == 0:
		return bad("keep-runs", "must be more than 0, or a result could expire before it is read")
	case strings.HasPrefix(c.StateDir, "~") || strings.Contains(c.StateDir, "${"):
		return bad("state-dir", "%q was not expanded; give the full path", c.StateDir)
	case c.MaxTimeout == 0:
		return bad("max-timeout", "must be more than 0")
	case c.Timeout == 0:
		return bad("timeout", "must be more than 0")
	case c.Timeout > c.MaxTimeout:
		return bad("timeout", "is over --max-timeout, which is %s", (*duration)(&c.MaxTimeout))
	case c.MaxRepairs < 0:
		return bad("max-repairs", "cannot be negative")
	case c.MaxConcurrent < 1:
		return bad("max-concurrent", "must be at least 1")
	case strings.Contains(strings.Join(o.keepEnv, ""), "="):
		return bad("keep-env", "takes a variable's name, not its value")
	}
	var err error
	if c.StateDir, err = filepath.Abs(cmp.Or(c.StateDir, runs.DefaultDir())); err != nil {
		return bad("state-dir", "%v", err)
	}
	for _, list := range o.roots {
		// Not filepath.SplitList: "" is most likely an unset variable, and must not lift the limit.
		for root := range strings.SplitSeq(list, string(filepath.ListSeparator)) {
			resolved, err := paths.ResolveDir(root)
			if err != nil {
				return bad("root", "%q: %v", root, err)
			}
			c.Roots = append(c.Roots, resolved)
		}
	}
	for _, path := range filepath.SplitList(strings.Join(o.checkRead, string(filepath.ListSeparator))) {
		if _, err := os.Stat(path); err != nil {
			return bad("check-read", "%v", err)
		}
		if path, err = filepath.Abs(path); err != nil {
			return bad("check-read", "%v", err)
		}
		c.CheckRead = append(c.CheckRead, path)
	}
	c.KeepEnv = o.keepEnv
	return agy.CheckFlags(o.agy.Flags)
}
