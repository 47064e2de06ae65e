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

	"github.com/urfave/cli/v3"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/bridge"
)

// options are the operator's flags. Every command takes them.
type options struct {
	bridge.Config
	agyFlags       []string
	roots, keepEnv []string
	logLevel       slog.Level
}

func (o *options) flags() []cli.Flag {
	o.Timeout, o.MaxTimeout, o.Idle = 2*time.Minute, time.Hour, time.Minute
	return []cli.Flag{
		&cli.StringFlag{
			Name: "agy", Destination: &o.Agy, Sources: cli.EnvVars("AGY_PATH", "AGY_BRIDGE_AGY"), TakesFile: true,
			Usage: "`PATH` of agy", DefaultText: "on PATH, or in its install folder",
		},
		durationFlag("timeout", &o.Timeout, "how long agy may work when a call does not say"),
		durationFlag("max-timeout", &o.MaxTimeout, "the longest timeout that a call may ask for"),
		&cli.IntFlag{
			Name: "max-repairs", Destination: &o.MaxRepairs, Sources: twin("max-repairs"), Value: 2,
			Usage: "send an answer that breaks its schema back up to `N` times",
		},
		&cli.IntFlag{
			Name: "max-concurrent", Destination: &o.MaxConcurrent, Sources: twin("max-concurrent"), Value: 4,
			Usage: "run `N` calls at once and queue the rest",
		},
		durationFlag("idle", &o.Idle, "how long agy is kept for a follow-up; 0 keeps none"),
		&cli.StringSliceFlag{
			Name: "root", Destination: &o.roots, Sources: twin("root"), TakesFile: true,
			Usage: "allow only workspaces inside `DIR`",
		},
		&cli.BoolFlag{
			Name: "require-sandbox", Destination: &o.RequireSandbox, Sources: twin("require-sandbox"),
			Usage: "refuse calls with sandbox: false",
		},
		&cli.BoolFlag{
			Name: "allow-workspace-hooks", Destination: &o.AllowWorkspaceHooks, Sources: twin("allow-workspace-hooks"),
			Usage: "allow workspaces whose hooks or MCP servers agy would run on the host",
		},
		&cli.StringSliceFlag{
			Name: "keep-env", Destination: &o.keepEnv, Sources: twin("keep-env"),
			Usage: "pass the secret variable `NAME` on to agy",
		},
		&cli.TextFlag{
			Name: "log-level", Value: &o.logLevel, Sources: twin("log-level"), DefaultText: "info; warn for run",
			Usage: "`LEVEL` is debug, info, warn or error",
		},
	}
}

// twin is a flag's environment variable.
func twin(flag string) cli.ValueSourceChain {
	return cli.EnvVars("AGY_BRIDGE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")))
}

// config checks the flags against each other and the file system.
func (o *options) config(command *cli.Command) (bridge.Config, error) {
	c := o.Config
	if !command.IsSet("timeout") {
		c.Timeout = min(c.Timeout, c.MaxTimeout)
	}
	switch {
	case c.MaxTimeout == 0:
		return c, errors.New("--max-timeout must be more than 0")
	case c.Timeout == 0:
		return c, errors.New("--timeout must be more than 0")
	case c.Timeout > c.MaxTimeout:
		return c, fmt.Errorf("--timeout %s is over --max-timeout %s", c.Timeout, c.MaxTimeout)
	case c.MaxRepairs < 0:
		return c, errors.New("--max-repairs cannot be negative")
	case c.MaxConcurrent < 1:
		return c, errors.New("--max-concurrent must be at least 1")
	}
	for _, list := range o.roots {
		if list == "" { // most likely an unset variable, which must not lift the limit
			return c, errors.New("--root is empty")
		}
		for _, root := range filepath.SplitList(list) {
			resolved, err := bridge.ResolveDir(root)
			if err != nil {
				return c, fmt.Errorf("--root %q: %w", root, err)
			}
			c.Roots = append(c.Roots, resolved)
		}
	}
	for _, list := range o.keepEnv {
		if strings.Contains(list, "=") {
			return c, errors.New("--keep-env takes a variable's name, not its value")
		}
		c.KeepEnv = append(c.KeepEnv, strings.Fields(strings.ReplaceAll(list, ",", " "))...)
	}
	if !command.IsSet("log-level") && command != command.Root() {
		o.logLevel = slog.LevelWarn // stderr is the user's terminal
	}
	c.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: o.logLevel}))
	c.AgyFlags = o.agyFlags
	return c, agy.CheckExtra(c.AgyFlags)
}

func durationFlag(name string, target *time.Duration, usage string) cli.Flag {
	return &cli.TextFlag{Name: name, Value: (*duration)(target), Sources: twin(name), Usage: "`TIME`: " + usage}
}

// duration is written "90s" or "2m", or as plain seconds like the tool's argument.
type duration time.Duration

func (d *duration) UnmarshalText(value []byte) error {
	spelled := strings.TrimSpace(string(value))
	if _, err := strconv.ParseFloat(spelled, 64); err == nil {
		spelled += "s"
	}
	parsed, err := time.ParseDuration(spelled)
	if err != nil || parsed < 0 || parsed > math.MaxInt64/2 {
		return errors.New("want seconds, or a time such as 90s or 5m")
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%gs", time.Duration(*d).Seconds()), nil
}
