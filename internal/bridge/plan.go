package bridge

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
	"agy-bridge/schemas"
)

const (
	// BuiltInSchema is the jsonSchemaFile that means schemas/review.json.
	BuiltInSchema = "review"
	// MaxSchemaFileBytes leaves room to indent the largest schema.
	MaxSchemaFileBytes = 4 << 20

	// Without this, agy spends its turn trying to list and search through commands.
	readOnlyNote = "\n\nThis session is read-only: you cannot run commands, list or search directories, or change files, so open only the files named above."
)

// plan is a request that has passed every check that needs no agy.
type plan struct {
	launch  agy.Launch
	message string
	schema  *answer.Schema
}

func (c *Config) plan(request Request, env []string) (p plan, err *fault.Error) {
	if err := checkArguments(request); err != nil {
		return p, err
	}
	p.message = request.Prompt
	p.launch = agy.Launch{
		Env: env, Extra: c.AgyFlags, Conversation: request.ConversationID, Timeout: c.Timeout,
		Model: request.Model, Effort: request.Effort, Agent: request.Agent, Mode: request.Mode,
	}
	if request.Timeout > c.MaxTimeout.Seconds() {
		return p, badArgument("timeout", "is over this server's limit of %g seconds", c.MaxTimeout.Seconds())
	} else if request.Timeout > 0 { // rounded up, because to agy 0 means no limit
		p.launch.Timeout = time.Duration(math.Ceil(request.Timeout*1000)) * time.Millisecond
	}
	if p.launch.Dirs, err = workspace(request); err != nil {
		return p, err
	}
	switch {
	case request.ReadOnly:
		p.launch.Access = agy.ReadOnly
		p.message += readOnlyNote
	case request.Sandbox != nil && !*request.Sandbox:
		p.launch.Access = agy.Unrestricted
	}
	if err := c.admit(&p.launch); err != nil {
		return p, err
	}
	if p.schema, err = loadSchema(request, p.launch.Dirs[0]); err != nil {
		return p, err
	}
	if p.schema != nil {
		p.launch.Schema = p.schema.ForAgy()
	}
	p.launch.Path, err = agy.Find(c.Agy)
	return p, err
}

// checkArguments holds the rules that the input schema cannot state.
func checkArguments(r Request) *fault.Error {
	switch {
	case r.Cancel:
		return badArgument("cancel", "needs runId")
	case strings.TrimSpace(r.Prompt) == "":
		return badArgument("prompt", "is required")
	case len(r.Prompt) > agy.MaxMessageBytes:
		return badArgument("prompt", "is %d bytes, and agy would cut it at about %d", len(r.Prompt), agy.MaxMessageBytes).
			WithHint("Save the bulk to a file in cwd, and name that file in the prompt.")
	case r.Mode == agy.PlanMode && strings.HasPrefix(strings.TrimSpace(r.Prompt), "/"):
		return badArgument("prompt", `cannot start with "/" when mode is plan: agy would run it as a command`)
	case r.Cwd == "":
		return badArgument("cwd", "is required")
	case r.ReadOnly && r.Sandbox != nil && !*r.Sandbox:
		return badArgument("readOnly", "conflicts with sandbox: false")
	case r.ReadOnly && r.Mode != "":
		return badArgument("readOnly", "conflicts with mode")
	case r.JSONSchema != nil && r.JSONSchemaFile != "":
		return badArgument("jsonSchemaFile", "conflicts with jsonSchema")
	}
	for _, word := range [][2]string{{"model", r.Model}, {"agent", r.Agent}, {"conversationId", r.ConversationID}} {
		if strings.ContainsFunc(word[1], unicode.IsControl) {
			return badArgument(word[0], "has a control character")
		}
	}
	return nil
}

// workspace resolves links, so that the directories we check are the ones agy gets.
func workspace(r Request) (dirs []string, _ *fault.Error) {
	name := "cwd"
	for _, dir := range append([]string{r.Cwd}, r.AddDirs...) {
		if !filepath.IsAbs(dir) {
			return nil, badArgument(name, "must be an absolute path, not %q", text.Clip(dir, 200))
		}
		resolved, err := ResolveDir(dir)
		if err != nil {
			return nil, badArgument(name, "%q: %v", text.Clip(dir, 200), err)
		}
		if !slices.Contains(dirs, resolved) {
			dirs = append(dirs, resolved)
		}
		name = "addDirs"
	}
	return dirs, nil
}

// ResolveDir returns the absolute path, free of links, of an existing directory.
func ResolveDir(dir string) (string, error) {
	info, err := os.Stat(dir)
	if err != nil {
		return "", reason(err)
	}
	if !info.IsDir() {
		return "", errors.New("not a directory")
	}
	if !filepath.IsAbs(dir) { // Abs would also drop "link/..", which the system follows
		if dir, err = filepath.Abs(dir); err != nil {
			return "", err
		}
	}
	return filepath.EvalSymlinks(dir)
}

// reason drops the path from a file error, for a message that quotes it already.
func reason(err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		return path.Err
	}
	return err
}

func loadSchema(r Request, cwd string) (*answer.Schema, *fault.Error) {
	switch {
	case r.JSONSchema != nil:
		return answer.Compile(r.JSONSchema)
	case r.JSONSchemaFile == "":
		return nil, nil
	case r.JSONSchemaFile == BuiltInSchema:
		return answer.Compile(schemas.Review)
	}
	path, shown := r.JSONSchemaFile, text.Clip(r.JSONSchemaFile, 200)
	if !filepath.IsAbs(path) {
		path = filepath.Join(cwd, path)
	}
	path, err := filepath.EvalSymlinks(path)
	if err == nil && !within(cwd, path) {
		err = errors.New("not inside cwd")
	}
	var source []byte
	if err == nil {
		source, err = text.ReadFile(path, MaxSchemaFileBytes)
	}
	switch {
	case errors.Is(err, text.ErrTooLong), errors.Is(err, text.ErrEncoding):
		return nil, fault.New(fault.InvalidSchema, "jsonSchemaFile %q: %v", shown, err)
	case err != nil:
		return nil, badArgument("jsonSchemaFile", "%q: %v", shown, reason(err))
	}
	return answer.Compile(source)
}
