package bridge

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
)

// checkAccess holds a request to the operator's limits.
func (c *Config) checkAccess(r Request) error {
	switch {
	case agent.Nested():
		return nested()
	case c.ReadOnly && isTrue(r.Isolate):
		return notAllowed("agy-bridge was started with --read-only, which rules out `isolate`").
			WithHint("Try again without one of the two.")
	case c.ReadOnly && (isFalse(r.ReadOnly) || isFalse(r.Sandbox) || r.Mode != ""):
		return notAllowed("agy-bridge was started with --read-only, which rules out `readOnly: false`, " +
			"`sandbox: false` and `mode`").WithHint(readOnlyHint)
	case c.ReadOnly && (r.Check != "" || len(r.Protect) > 0):
		return notAllowed("agy-bridge was started with --read-only, which rules out `check` and `protect`").
			WithHint(readOnlyHint)
	case c.RequireSandbox && isFalse(r.Sandbox):
		return notAllowed("`sandbox: false` is ruled out, unless agy-bridge is started with --require-sandbox=false").
			WithHint("Try again without it, and run whatever needs more access another way.")
	}
	return nil
}

const readOnlyHint = "Try again without them. The agent can then advise, and the edits must be made another way."

func nested() error {
	return notAllowed("this bridge was started by an agent that a bridge is running, and would call itself").
		WithHint("Do the task without agy-bridge, or start that from outside the agent.")
}

// guard returns the check for task.Runner.Guard. dirs are the user's own, which an isolated agent does not work in.
func (c *Config) guard(backend agent.Backend, dirs []string, isolate bool) func(context.Context, agent.Spec) error {
	return func(ctx context.Context, spec agent.Spec) error {
		for _, dir := range dirs {
			if resolved, _ := paths.ResolveDir(dir); resolved != dir {
				return notAllowed("the workspace %q was removed, or replaced by a link, after the call arrived", dir).
					WithHint("Check the directory, and try again.")
			}
		}
		if spec.Access == agent.Sandboxed && !isolate {
			if err := c.guardWritable(ctx, spec); err != nil {
				return err
			}
		}
		return backend.Check(spec)
	}
}

// guardWritable refuses directories through which a sandboxed agent could gain more than the sandbox gives.
func (c *Config) guardWritable(ctx context.Context, spec agent.Spec) error {
	controls := slices.Clone(spec.Protected)
	var programs []string
	if home, err := os.UserHomeDir(); err == nil {
		controls = append(controls, filepath.Join(home, ".ssh"))
	}
	for _, backend := range c.Backends {
		controls = append(controls, backend.Traits().Settings...)
		if program, err := backend.Program(ctx); err == nil {
			programs = append(programs, program)
		}
	}
	refuse := func(dir, why string, args ...any) error {
		return notAllowed("the workspace %q "+why, append([]any{dir}, args...)...).
			WithHint("Use a project directory, or pass `readOnly: true`.")
	}
	for _, dir := range spec.Dirs {
		if paths.HoldsHome(dir) {
			return refuse(dir, "takes in the home directory or the whole disk, so the sandbox would protect nothing")
		}
		if paths.InGitFolder(dir) {
			return refuse(dir, "is in a .git folder, whose hooks and settings run on the host")
		}
		for _, path := range controls {
			if paths.CanReplace(dir, path) || paths.Holds(path, dir) {
				return refuse(dir, "overlaps %q, so a run could give itself more access", path)
			}
		}
		for _, path := range programs {
			if paths.CanReplace(dir, path) {
				return refuse(dir, "holds the agent's own binary, %q, which a run could replace", path)
			}
		}
	}
	return nil
}

func (c *Config) inRoots(dirs ...string) bool {
	return len(c.Roots) == 0 || !slices.ContainsFunc(dirs, func(dir string) bool {
		return !slices.ContainsFunc(c.Roots, func(root string) bool { return paths.Holds(root, dir) })
	})
}

func notAllowed(format string, args ...any) *fault.Error {
	return fault.New(fault.NotAllowed, format, args...)
}
