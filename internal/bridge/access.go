package bridge

import (
	"os"
	"path/filepath"
	"slices"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/fault"
)

// admit decides whether a launch may go ahead, and gives a read-only one the user's
// deny rules. It runs when a call arrives and again before agy is used, because
// another run can change the workspace while this one waits.
func (c *Config) admit(launch *agy.Launch) *fault.Error {
	if agy.Nested() {
		return notAllowed("this bridge was started by an agy that a bridge is running, and would call itself").
			WithHint("Do the task yourself, with your own tools.")
	}
	if c.RequireSandbox && launch.Access == agy.Unrestricted {
		return notAllowed("sandbox: false is ruled out by this server's --require-sandbox").
			WithHint("Call again without sandbox: false, and run what needs more access yourself.")
	}
	for _, dir := range launch.Dirs {
		if err := c.admitDir(dir, launch.Access); err != nil {
			return err
		}
	}
	if launch.Access == agy.ReadOnly {
		settings, err := agy.ReadSettings()
		if err != nil {
			return notAllowed("readOnly must keep the user's own deny rules, but %v", err).
				WithHint("Ask the user to mend that file. It must be strict JSON, with permissions.deny a list of strings.")
		}
		launch.UserDeny = settings.Permissions.Deny
	}
	return nil
}

func (c *Config) admitDir(dir string, access agy.Access) *fault.Error {
	if resolved, _ := ResolveDir(dir); resolved != dir {
		return notAllowed("the workspace %q was removed, or replaced by a link, after the call arrived", dir).
			WithHint("Check the directory, and call again.")
	}
	if len(c.Roots) > 0 && !slices.ContainsFunc(c.Roots, func(root string) bool { return within(root, dir) }) {
		return notAllowed("%q is outside this server's --root", dir).
			WithHint("Work in a directory inside %q, or ask the user to add a --root.", c.Roots)
	}
	if access == agy.Sandboxed && holdsHome(dir) {
		return notAllowed("the workspace %q takes in the home directory or the whole disk, so the sandbox would protect nothing", dir).
			WithHint("Use a project directory, or pass readOnly: true.")
	}
	if access == agy.Unrestricted || c.AllowWorkspaceHooks {
		return nil
	}
	if path := agy.HostConfig(dir); path != "" {
		return notAllowed("agy would run what %q configures outside the sandbox, and an earlier run could have written it", path).
			WithHint("Ask the user to review it, then either remove it or start the server with --allow-workspace-hooks.")
	}
	return nil
}

func notAllowed(format string, args ...any) *fault.Error {
	return fault.New(fault.NotAllowed, format, args...)
}

func holdsHome(dir string) bool {
	home, err := os.UserHomeDir()
	if err == nil {
		home, err = ResolveDir(home)
	}
	return dir == filepath.Dir(dir) || err == nil && within(dir, home)
}

// within reports whether path, which is free of links, is dir or lies under it. It
// compares files rather than names, which some systems match in any case.
func within(dir, path string) bool {
	target, err := os.Stat(dir)
	for err == nil {
		if info, err := os.Stat(path); err == nil && os.SameFile(target, info) {
			return true
		}
		if path == filepath.Dir(path) {
			break
		}
		path = filepath.Dir(path)
	}
	return false
}
