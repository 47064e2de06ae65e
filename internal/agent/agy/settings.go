package agy

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

const maxConfigBytes = 1 << 20

// homeFile names a file in agy's own folder.
func homeFile(names ...string) string {
	home, _ := os.UserHomeDir()
	return filepath.Join(append([]string{home + string(filepath.Separator), ".gemini"}, names...)...)
}

func settingsPath() string { return homeFile("antigravity-cli", "settings.json") }

// isOwnFile reports whether path is in the folder where agy keeps its plans and notes.
func isOwnFile(path string) bool {
	path = paths.Resolve(filepath.Clean(path))
	_, inside := paths.Relative(paths.Resolve(filepath.Dir(settingsPath())), path)
	return inside && path != paths.Resolve(settingsPath())
}

// configPath names a second file with rules, which --settings does not replace.
func configPath() string { return homeFile("config", "config.json") }

// userSettings is the part of the user's agy settings that matters to us.
type userSettings struct {
	ModelProvider string      `json:"modelProvider"`
	Permissions   permissions `json:"permissions"`
}

// permissions are lists of rules such as "command(git)". One that we pass replaces the
// user's list of that name, even if it is empty.
type permissions struct {
	Allow []string `json:"allow"`
	Deny  []string `json:"deny"`
}

// readSettings reads the user's settings. Having none is not an error.
func readSettings() (settings userSettings, _ error) {
	source, err := text.ReadFile(settingsPath(), maxConfigBytes)
	if err == nil && len(bytes.TrimSpace(source)) > 0 {
		err = json.Unmarshal(source, &settings, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return userSettings{}, fault.New(fault.NotAllowed,
			"the bridge must keep to the rules in agy's settings, but %s cannot be read: %v", settingsPath(), err).
			WithHint("Ask the user to mend that file. It must be strict JSON, " +
				"with permissions.allow and permissions.deny as lists of strings.")
	}
	return settings, nil
}

// isWayOut reports whether an allow rule lets a command leave the sandbox, or a file
// be written outside the workspace.
func isWayOut(rule string) bool {
	kind, _, _ := strings.Cut(strings.ToLower(rule), "(")
	kind = strings.TrimSpace(kind)
	return slices.Contains([]string{"command", "unsandboxed", "write_file", ""}, kind) || strings.Contains(kind, "*")
}

// launchSettings makes a sandboxed agy run commands unasked and refuse to leave the sandbox.
func launchSettings(spec agent.Spec, user permissions) (encoded string, warnings []string) {
	settings := struct {
		AgentMode               string       `json:"agentMode"`
		ToolPermission          string       `json:"toolPermission,omitzero"`
		AllowNonWorkspaceAccess *bool        `json:"allowNonWorkspaceAccess,omitzero"`
		Permissions             *permissions `json:"permissions,omitzero"`
	}{AgentMode: mode(spec)}
	if spec.Access != agent.Unrestricted {
		rules := permissions{Allow: slices.DeleteFunc(slices.Clone(user.Allow), isWayOut), Deny: user.Deny}
		if spec.Access == agent.Sandboxed { // Only commands are troubled by the other forms.
			rules, warnings = rules.absolute(spec.Dirs)
		}
		rules.Deny = slices.Concat(rules.Deny, denyRules(spec))
		for _, dir := range spec.Readable {
			rules.Allow = append(rules.Allow, "read_file("+dir+")")
		}
		settings.ToolPermission = "proceed-in-sandbox"
		settings.AllowNonWorkspaceAccess = new(false)
		settings.Permissions = &rules
	}
	source, _ := json.Marshal(settings, rawjson.Lenient) // These are plain strings.
	return string(source), warnings
}

// denyRules keep file tools, which run outside the sandbox, from writing what the host would then run.
func denyRules(spec agent.Spec) (rules []string) {
	if spec.Access == agent.ReadOnly {
		return []string{"write_file(*)", "command(*)", "mcp(*)", "execute_url(*)"}
	}
	for _, level := range levels(spec.Dirs) {
		for _, name := range []string{".git", ".gemini/settings.json", projectConfig} {
			rules = append(rules, "write_file("+filepath.Join(level, name)+")")
		}
	}
	for _, folder := range hookFolders(spec.Dirs) {
		rules = append(rules, "write_file("+folder+")")
	}
	return rules
}

// levels lists the directories in which agy looks for a workspace's configuration.
func levels(dirs []string) (all []string) {
	for _, dir := range dirs {
		for _, level := range paths.UpToGitRoot(dir) {
			if !slices.Contains(all, level) {
				all = append(all, level)
			}
		}
	}
	return all
}
