package agy

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"agy-bridge/internal/text"
)

const maxSettingsBytes = 1 << 20

// Settings is the part of the user's agy settings that matters to us.
type Settings struct {
	ModelProvider  string      `json:"modelProvider"`
	ToolPermission string      `json:"toolPermission"`
	Permissions    Permissions `json:"permissions"`
}

// Permissions are lists of rules such as "command(git)".
type Permissions struct {
	Allow []string `json:"allow,omitzero"`
	Deny  []string `json:"deny,omitzero"`
}

// ReadSettings reads the user's settings. Having none is not an error.
func ReadSettings() (settings Settings, err error) {
	source, path, err := settingsSource()
	if err == nil && len(bytes.TrimSpace(source)) > 0 {
		err = json.Unmarshal(source, &settings, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		return Settings{}, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return settings, nil
}

func settingsSource() (source []byte, path string, err error) {
	home, err := os.UserHomeDir()
	path = filepath.Join(home, ".gemini", "antigravity-cli", "settings.json")
	if err == nil {
		source, err = text.ReadFile(path, maxSettingsBytes)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return source, path, err
}

// HostConfig returns the path of any configuration that agy would load for the
// workspace dir and run on the host, outside the sandbox, without asking.
func HostConfig(dir string) string {
	for _, level := range upToGitRoot(dir) {
		for _, folder := range []string{".agents", ".agent", "_agents", "_agent"} {
			for _, name := range []string{"hooks.json", "mcp_config.json", "plugins.json", "plugins"} {
				if path := filepath.Join(level, folder, name); exists(path) {
					return path
				}
			}
		}
	}
	return ""
}

// upToGitRoot lists dir and its parents within the repository, if it is in one.
func upToGitRoot(dir string) []string {
	for levels := []string{dir}; ; levels = append(levels, dir) {
		if exists(filepath.Join(dir, ".git")) {
			return levels
		}
		if dir == filepath.Dir(dir) {
			return levels[:1]
		}
		dir = filepath.Dir(dir)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
