package agy

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// surroundings is what agy reads when it starts, besides its flags. An idle process
// is only as good as a new one while that is unchanged.
type surroundings struct {
	files []string
	// settings has the user's globs expanded, so it changes when they match other files.
	settings string
	dirs     []fs.FileInfo // A directory can be replaced under the same name.
	// partial says that there was too much to look at.
	partial bool
}

func survey(program, settings string, dirs []string) surroundings {
	s := surroundings{settings: settings}
	paths := []string{program, settingsPath(), configPath(), homeFile("GEMINI.md"),
		homeFile("AGENTS.md"), homeFile("config", "mcp_config.json"), homeFile("config", "hooks.json")}
	for _, level := range levels(dirs) {
		for _, name := range []string{"AGENTS.md", "GEMINI.md", projectConfig} {
			paths = append(paths, filepath.Join(level, name))
		}
	}
	for _, path := range append(paths, hookFolders(dirs)...) {
		complete := walk(path, func(path string, info fs.FileInfo) { s.files = append(s.files, describe(path, info)) })
		s.partial = s.partial || !complete
	}
	for _, dir := range dirs {
		info, _ := os.Stat(dir)
		s.dirs = append(s.dirs, info)
	}
	return s
}

func (s surroundings) equal(other surroundings) bool {
	return !s.partial && s.settings == other.settings && slices.Equal(s.files, other.files) &&
		slices.EqualFunc(s.dirs, other.dirs, os.SameFile)
}

// describe returns a text that changes when the file does.
func describe(path string, info fs.FileInfo) string {
	return fmt.Sprint(path, " ", info.Size(), " ", info.ModTime().UnixNano())
}

func describeFile(path string) string {
	if info, err := os.Stat(path); err == nil {
		return describe(path, info)
	}
	return path
}
