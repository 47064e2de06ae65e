package agy

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// weaknesses looks for what makes agy's sandbox do less, and that we cannot override.
// No event says whether the sandbox is active.
func (b *backend) weaknesses(settings userSettings) (found agent.Report) {
	add := func(what, fix string) { found = found.Add(agent.Caution, "sandbox", what, fix) }
	if b.AllowWorkspaceHooks {
		add("--allow-workspace-hooks lets agy run a workspace's hooks and MCP servers on the host", "Drop the flag unless this project needs them.")
	}
	for _, rule := range settings.Permissions.Allow {
		if opensNetwork(rule) {
			add(fmt.Sprintf("the allow rule %s opens the sandbox's network to that host", rule), "Remove it from "+settingsPath()+" unless commands need it.")
		}
	}
	for _, path := range otherRuleFiles() {
		content, _ := text.ReadFile(path, maxConfigBytes) // agy could not use such a file either.
		for _, rule := range rulesIn(content, "allow", 8) {
			if isWayOut(rule) || opensNetwork(rule) {
				add(fmt.Sprintf("the allow rule %s in %s widens the sandbox, and the bridge cannot override that file", rule, path), "Remove the rule.")
			}
		}
	}
	switch runtime.GOOS {
	case "linux":
		if sysctl("user/max_user_namespaces") == "0" || sysctl("kernel/unprivileged_userns_clone") == "0" {
			add("user namespaces are off, so the sandbox cannot start and commands are refused", "Enable unprivileged user namespaces.")
		}
		if sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1" {
			add("AppArmor restricts user namespaces, and agy has been reported to run commands unconfined under that rule", "Give agy an AppArmor profile that allows userns, or use readOnly.")
		}
	case "darwin":
		if shell := os.Getenv("SHELL"); shell != "" && filepath.Dir(shell) != "/bin" && filepath.Dir(shell) != "/usr/bin" {
			add("the sandbox cannot start the shell "+shell, "Set SHELL=/bin/zsh for the server.")
		}
	case "windows":
		add("older versions of Windows have no sandbox, and agy then refuses every command", "If commands are refused, update Windows or use WSL.")
	}
	return found
}

func opensNetwork(rule string) bool { return strings.HasPrefix(strings.TrimSpace(rule), "read_url") }

// otherRuleFiles lists the files besides its settings in which agy may keep rules: its
// shared configuration with its projects, and the current project's own.
func otherRuleFiles() (paths []string) {
	walk(filepath.Dir(configPath()), func(path string, _ fs.FileInfo) {
		if filepath.Ext(path) == ".json" {
			paths = append(paths, path)
		}
	})
	if dir, err := workspace.ResolveDir("."); err == nil {
		for _, level := range levels([]string{dir}) {
			for _, folder := range append([]string{".gemini"}, hookFolderNames...) {
				paths = append(paths, filepath.Join(level, folder, "settings.json"), filepath.Join(level, folder, "config.json"))
			}
		}
	}
	return paths
}

// rulesIn finds every list of that name, because these files' layouts are not published.
func rulesIn(value jsontext.Value, list string, depth int) (rules []string) {
	if depth == 0 {
		return nil
	}
	for _, m := range rawjson.Members(value) {
		for _, item := range rawjson.Elements(m.Value) {
			if rule := rawjson.Unquote(item); m.Name == list && rule != "" {
				rules = append(rules, rule)
			}
			rules = append(rules, rulesIn(item, list, depth-1)...)
		}
		rules = append(rules, rulesIn(m.Value, list, depth-1)...)
	}
	return slices.Compact(rules)
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name)
	return strings.TrimSpace(string(value))
}
