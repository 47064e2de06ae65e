package agy

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// weaknesses looks for what makes agy's sandbox do less, and that we cannot override.
// No event says whether the sandbox is active.
func (b *backend) weaknesses(settings userSettings) (found agent.Report) {
	add := func(what, fix string) { found = found.Add(agent.Caution, "sandbox", what, fix) }
	if b.AllowWorkspaceHooks {
		add("--allow-workspace-hooks lets agy run a workspace's hooks and MCP servers on the host",
			"Drop the flag unless this project needs them.")
	}
	for _, rule := range settings.Permissions.Allow {
		if opensNetwork(rule) {
			add(fmt.Sprintf("the allow rule %s opens the sandbox's network to that host", rule),
				"Remove it from "+settingsPath()+" unless commands need it.")
		}
	}
	var dirs []string
	if dir, err := paths.ResolveDir("."); err == nil {
		dirs = []string{dir}
	}
	for _, rule := range slices.Concat(otherRules(dirs, "allow"), otherRules(dirs, "deny")) {
		if breaksCommands(rule) {
			add(fmt.Sprintf("the rule %s makes every sandboxed command fail, "+
				"and the bridge can rewrite only those in %s", rule, settingsPath()),
				"Move it there, or give it an absolute path with no glob.")
		}
	}
	for _, path := range otherRuleFiles(dirs) {
		content, _ := text.ReadFile(path, maxConfigBytes) // agy could not use such a file either.
		for _, rule := range rulesIn(content, "allow", 8) {
			if isWayOut(rule) || opensNetwork(rule) {
				add(fmt.Sprintf("the allow rule %s in %s widens the sandbox, "+
					"and the bridge cannot override that file", rule, path), "Remove the rule.")
			}
		}
	}
	switch runtime.GOOS {
	case "linux":
		if sysctl("user/max_user_namespaces") == "0" || sysctl("kernel/unprivileged_userns_clone") == "0" {
			add("user namespaces are off, so the sandbox cannot start and commands are refused",
				"Enable unprivileged user namespaces.")
		}
		if sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1" {
			add("AppArmor restricts user namespaces, and agy has been reported to run commands unconfined under "+
				"that rule", "Give agy an AppArmor profile that allows userns, or use readOnly.")
		}
	case "darwin":
		if shell := os.Getenv("SHELL"); shell != "" && filepath.Dir(shell) != "/bin" &&
			filepath.Dir(shell) != "/usr/bin" {
			add("the sandbox cannot start the shell "+shell, "Set SHELL=/bin/zsh for the server.")
		}
	case "windows":
		add("older versions of Windows have no sandbox, and agy then refuses every command",
			"If commands are refused, update Windows or use WSL.")
	}
	return found
}

func opensNetwork(rule string) bool { return strings.HasPrefix(strings.TrimSpace(rule), "read_url") }

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name)
	return strings.TrimSpace(string(value))
}
