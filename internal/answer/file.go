package answer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// MaxFileBytes leaves room to indent the largest schema, or for an API description around it.
const MaxFileBytes = 4 << 20

// Files says which files a schema may come from.
type Files struct {
	// Folders are where they may be. Nil allows any place.
	Folders []string
	// Denied, which may be nil, picks out those that the agent must not be shown.
	Denied func(path string) bool
}

// Load compiles the schema in a JSON or YAML file, at an absolute path that may end in
// a fragment such as "#/components/schemas/Ticket". What it refers to in other files is copied in.
func Load(ctx context.Context, reference string, allowed Files) (*Schema, error) {
	path, fragment := reference, ""
	if i := strings.LastIndex(reference, "#"); i >= 0 && !paths.Exists(reference) {
		path, fragment = reference[:i], reference[i+1:]
	}
	content, err := allowed.read(path)
	if errors.Is(err, text.ErrTooLong) || errors.Is(err, text.ErrEncoding) {
		return nil, unreadable(path, err)
	} else if err != nil {
		return nil, fault.BadArgument("jsonSchemaFile", "%q: %v", text.Clip(path, 200), err)
	}
	source, problem := parseFile(path, content)
	if problem != nil {
		return nil, problem
	}
	if fragment == "" {
		if schema, refersOutside, problem := compile(ctx, source); !refersOutside {
			return schema, problem
		}
	}
	source, problem = bundle(newDocument(path, source), fragment, allowed)
	if problem != nil {
		return nil, problem
	}
	return Compile(ctx, source)
}

// read opens the file through an os.Root, so that no link can lead out of its folder,
// even one that is made after the check.
func (f Files) read(path string) ([]byte, error) {
	path = paths.Resolve(path)
	folder := filepath.Dir(path)
	if f.Folders != nil {
		i := slices.IndexFunc(f.Folders, func(folder string) bool {
			_, inside := paths.Relative(folder, path)
			return inside
		})
		if i < 0 {
			return nil, errors.New("it is not inside a workspace directory, or the repository of cwd")
		}
		folder = f.Folders[i]
	}
	if f.Denied != nil && f.Denied(path) {
		return nil, errors.New("a read_file rule in agy's settings denies it")
	}
	name, _ := paths.Relative(folder, path)
	content, err := readIn(folder, name)
	if problem, ok := errors.AsType[*fs.PathError](err); ok {
		err = problem.Err // The message quotes the path already.
	}
	return content, err
}

func readIn(folder, name string) ([]byte, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if info, err := root.Stat(name); err == nil && !info.Mode().IsRegular() { // To open a pipe could block for ever.
		return nil, errors.New("it is not a regular file")
	}
	file, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return text.Read(file, MaxFileBytes)
}

func unreadable(path string, err error) error {
	return invalid("file %q: %v", text.Clip(path, 200), err)
}

// parseFile turns a file's content into JSON without white space.
func parseFile(path string, content []byte) (jsontext.Value, error) {
	shown, source := text.Clip(path, 200), jsontext.Value(content).Clone()
	if extension := strings.ToLower(filepath.Ext(path)); extension == ".yaml" || extension == ".yml" {
		var err error
		if source, err = fromYAML(content); err != nil {
			return nil, invalid("file %q is not usable YAML: %s", shown, strings.TrimPrefix(err.Error(), "yaml: "))
		}
	} else if err := source.Format(jsontext.PreserveRawStrings(true)); err != nil {
		return nil, invalid("file %q is not JSON: %s", shown, locate(content, err)).
			WithHint(strictJSONHint + " A YAML file's name ends in .yaml or .yml.")
	}
	if _, problem := decode(source, maxSchemaDepth); problem != nil {
		return nil, invalid("file %q is over a limit at %s", shown, problem)
	}
	return source, nil
}
