package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/pflag"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/review"
	"agy-bridge/internal/text"
)

// requestFlags are the flags that become the tool's arguments.
type requestFlags struct {
	flags   *pflag.FlagSet
	request bridge.Request
	schema  string
}

func (r *requestFlags) addCwd(flags *pflag.FlagSet) {
	r.flags = flags
	flags.StringVar(&r.request.Cwd, "cwd", ".", "work in `dir`")
}

func (r *requestFlags) addSchemaAndDirs() {
	r.flags.StringVar(&r.schema, "schema", "",
		"the answer's JSON `schema`: a JSON or YAML file, inline JSON, or review")
	r.flags.StringArrayVar(&r.request.AddDirs, "add-dir", nil, "add `dir` to the workspace (repeatable)")
}

// build returns the request, with what was given from the current directory made absolute.
func (r *requestFlags) build() (_ bridge.Request, err error) {
	request := r.request
	if request.Cwd, err = paths.ResolveDir(r.request.Cwd); err != nil {
		return request, fmt.Errorf("--cwd %q: %w", r.request.Cwd, err)
	}
	request.AddDirs = nil
	for _, dir := range r.request.AddDirs {
		resolved, err := paths.ResolveDir(dir)
		if err != nil {
			return request, fmt.Errorf("--add-dir %q: %w", dir, err)
		}
		request.AddDirs = append(request.AddDirs, resolved)
	}
	if r.flags.Changed("schema") {
		if request.JSONSchema, request.JSONSchemaFile, err = readSchema(r.schema); err != nil {
			return request, fmt.Errorf("--schema: %w", err)
		}
	}
	return request, nil
}

// readSchema returns a file's path for the bridge to load. An inline schema, or one in
// a pipe, comes as it was written, so that a syntax error keeps its line.
func readSchema(flag string) (inline jsontext.Value, file string, err error) {
	var source io.Reader = strings.NewReader(flag)
	switch info, missing := os.Stat(flag); {
	case flag == review.Schema:
		return nil, flag, nil
	case flag == "" || strings.HasPrefix(strings.TrimSpace(flag), "{"):
	case missing != nil || info.Mode().IsRegular() && filepath.Dir(flag) != "/dev" && filepath.Dir(flag) != "/dev/fd":
		if !filepath.IsAbs(flag) {
			here, err := os.Getwd()
			return nil, here + string(filepath.Separator) + flag, err
		}
		return nil, flag, nil
	default:
		pipe, err := os.Open(flag)
		if err != nil {
			return nil, "", err
		}
		defer pipe.Close()
		source = pipe
	}
	schema, err := text.Read(source, answer.MaxFileBytes)
	if err != nil {
		return nil, "", err
	}
	if trimmed := string(bytes.TrimSpace(schema)); trimmed == "" || trimmed == "null" {
		return nil, "", fmt.Errorf("%q holds no schema", flag)
	}
	return schema, "", nil
}
