package agy

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// hookFolderNames are the folders in which a workspace configures agy.
var hookFolderNames = []string{".agents", ".agent", "_agents", "_agent"}

// projectConfig can name a personal directory, which may hold such folders too.
const (
	projectConfig = ".gemini/config.json"
	personalKey   = "personal_customization_dir"
)

// hookFolders lists the folders, existing or not, from which agy would load a workspace's hooks.
func hookFolders(dirs []string) (folders []string) {
	for _, level := range levels(dirs) {
		personal, _ := personalDirs(level) // findHooks reports a file that cannot be read.
		for _, dir := range append([]string{level}, personal...) {
			for _, name := range hookFolderNames {
				folders = append(folders, filepath.Join(dir, name))
			}
		}
	}
	return folders
}

// personalDirs lists the directories that level's configuration may name for this user.
func personalDirs(level string) (dirs []string, _ error) {
	path := filepath.Join(level, projectConfig)
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		return nil, nil
	}
	content, err := text.ReadFile(path, maxConfigBytes)
	if err != nil {
		return nil, err
	}
	var config struct {
		Dir string `json:"personal_customization_dir"`
	}
	err = json.Unmarshal(content, &config, json.MatchCaseInsensitiveNames(true))
	if err != nil && bytes.Contains(content, []byte(personalKey)) {
		return nil, err // agy's parser may be more forgiving.
	}
	if config.Dir == "" {
		return nil, nil
	}
	for _, name := range userNames() {
		dirs = append(dirs, absolutePaths(strings.ReplaceAll(config.Dir, "{user}", name), []string{level})...)
	}
	return slices.Compact(dirs), nil
}

// userNames lists each name that agy could take for the user's, since we do not know where it looks.
func userNames() []string {
	names := []string{os.Getenv("USER"), os.Getenv("USERNAME"), os.Getenv("LOGNAME")}
	if current, err := user.Current(); err == nil {
		names = append(names, filepath.Base(current.Username)) // On Windows a domain comes first.
	}
	slices.Sort(names)
	return slices.Compact(slices.DeleteFunc(names, func(name string) bool { return name == "" }))
}

// findHooks lists the files that would make agy run something on the host, outside the
// sandbox and without asking. A file that we cannot understand counts.
func findHooks(dirs []string) (found []string) {
	for _, level := range levels(dirs) {
		if _, err := personalDirs(level); err != nil {
			found = append(found, filepath.Join(level, projectConfig))
		}
	}
	for _, folder := range hookFolders(dirs) {
		if !paths.Exists(folder) {
			continue
		}
		for _, name := range []string{"hooks.json", "mcp_config.json", "plugins.json", "plugins", "agents"} {
			complete := walk(filepath.Join(folder, name), func(path string, _ fs.FileInfo) {
				if runsSomething(path, name) {
					found = append(found, path)
				}
			})
			if !complete {
				found = append(found, filepath.Join(folder, name))
			}
		}
	}
	return found
}

// walk visits each file at or under path, through links too, as agy would reach it.
// It reports false if it met a folder that it could not read, or too many files.
func walk(path string, visit func(string, fs.FileInfo)) (complete bool) {
	const maxEntries = 10_000
	var folders []fs.FileInfo
	pending := []string{path}
	for count := 0; len(pending) > 0; count++ {
		path, pending = pending[0], pending[1:]
		info, err := os.Stat(path)
		switch {
		case count > maxEntries || errors.Is(err, fs.ErrPermission):
			return false
		case err != nil:
		case !info.IsDir():
			visit(path, info)
		case !slices.ContainsFunc(folders, func(seen fs.FileInfo) bool { return os.SameFile(seen, info) }):
			folders = append(folders, info)
			entries, err := os.ReadDir(path)
			if err != nil {
				return false
			}
			for _, entry := range entries {
				pending = append(pending, filepath.Join(path, entry.Name()))
			}
		}
	}
	return true
}

// runsSomething judges a file that is at, or under, the entry of a hook folder called under.
func runsSomething(path, under string) bool {
	name := strings.ToLower(filepath.Base(path))
	isMarkdown := strings.HasSuffix(name, ".md")
	if name == "marketplace.json" || name == ".ds_store" || under == "agents" && !isMarkdown {
		return false
	}
	content, err := text.ReadFile(path, maxConfigBytes)
	switch {
	case err != nil:
		return true
	case isMarkdown:
		return declaresHooks(content)
	default:
		return !isEmptyConfig(content)
	}
}

// isEmptyConfig reports whether a file is blank, or is JSON with no string values, so that it can name no command.
func isEmptyConfig(content []byte) bool {
	if object := rawjson.Members(content); object != nil && jsontext.Value(content).IsValid() {
		content = object.Without("$schema").JSON()
	}
	for decoder := jsontext.NewDecoder(bytes.NewReader(content)); ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return errors.Is(err, io.EOF)
		}
		inside, length := decoder.StackIndex(decoder.StackDepth())
		if isName := inside == '{' && length%2 == 1; token.Kind() == '"' && !isName {
			return false
		}
	}
}

var (
	frontMatter = text.Pattern(`(?s)^\s*---[^\n]*\n(.*?)(\n---[ \t]*\r?\n|\n---\s*$|$)`)
	hookKey     = text.Pattern(`(?i)hooks|mcp[_-]?servers`)
)

// declaresHooks reports whether an agent file's front matter has hooks or MCP servers.
func declaresHooks(content []byte) bool {
	match := frontMatter().FindSubmatch(content)
	if match == nil {
		return false
	}
	var keys map[string]yaml.Node
	if yaml.Unmarshal(match[1], &keys) != nil { // agy's parser may be more forgiving.
		return hookKey().Match(match[1]) || bytes.Contains(match[1], []byte(`\`))
	}
	for key, value := range keys {
		isEmpty := len(value.Content) == 0 && value.Value == "" || value.ShortTag() == "!!null"
		if hookKey().MatchString(key) && !isEmpty {
			return true
		}
	}
	return false
}
