package items

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/changes"
	"agy-bridge/internal/evidence"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/files"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
	"agy-bridge/internal/workspace"
)

// entry is a line while the job works on it.
type entry struct {
	Line
	// name is the item as a path, and is empty for one that cannot be that.
	name string
	// content is the text of the file that the item names, as JSON. It is nil if none is sent.
	content jsontext.Value
	// mustOpen says that the item names a file that is not sent, so that its answer counts only if the agent read it.
	mustOpen bool
	// isCopied says that the answer is an earlier run's.
	isCopied bool
}

// encode returns the entry as the agent is sent it.
func (e *entry) encode(id string) jsontext.Value {
	object := rawjson.Object{{Name: "id", Value: rawjson.Quote(id)}, {Name: "item", Value: e.Item}}
	if e.content != nil {
		object = append(object, rawjson.Member{Name: "content", Value: e.content})
	}
	if e.mustOpen {
		object = append(object, rawjson.Member{Name: "open", Value: jsontext.Value("true")})
	}
	return object.JSON()
}

// size is how many bytes of a message the entry takes, at most.
func (e *entry) size() int {
	return len(`{"id":"12345","item":,"content":,"open":true},`) + len(e.Item) + len(e.content)
}

// nameIn returns the path that an item would be, or "".
func nameIn(item jsontext.Value) string {
	const maxPathBytes = 4096
	name := rawjson.Unquote(item)
	if len(name) > maxPathBytes {
		return ""
	}
	// git lists a name with unusual characters in quotes, with Go's escapes.
	if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' && strings.Contains(name, `\`) {
		return unquoted
	}
	return name
}

const tooLargeHint = "Cut it into smaller items. A question about one file alone can take more."

// newEntry brings an item's file. It settles an item that has an earlier answer, or cannot be asked about.
func (j *Job) newEntry(ctx context.Context, item Item, index int, ignores *workspace.Ignores) *entry {
	e := &entry{Line: Line{Item: item.JSON, Question: j.Question, Index: index}, name: nameIn(item.JSON)}
	err := j.bringFile(ctx, e, ignores)
	switch {
	case item.HasNUL:
		e.Error = fault.New(fault.InvalidArgument, "the line has a NUL byte").
			WithHint("Put each item on a line of its own, in UTF-8, or in UTF-16 with a byte order mark.")
	case errors.Is(err, files.ErrDenied):
		e.Error = fault.New(fault.NotAllowed, "the file %v", err).WithHint("Leave that item out.")
	case errors.Is(err, files.ErrTooLarge) || item.IsCut || e.size() > j.room:
		e.Error = fault.New(fault.InvalidArgument,
			"the item or its file is too large: beside this prompt a message has room for %d bytes", max(0, j.room)).
			WithHint(tooLargeHint)
	case err != nil:
		e.Error = fault.New(fault.ToolsFailed, "the file %v", err).WithHint("Check the file.")
	default:
		e.StructuredOutput = j.Store.earlier(e.Line)
		e.isCopied = e.StructuredOutput != nil
	}
	return e
}

// bringFile does nothing for an item that is not the path of a file in the workspace.
func (j *Job) bringFile(ctx context.Context, e *entry, ignores *workspace.Ignores) error {
	if !j.scope.IsFile(e.name) {
		return nil
	}
	path, err := j.scope.Resolve(e.name)
	if errors.Is(err, files.ErrOutside) { // It may be mere text, such as a path in a web server's log.
		j.warnOfOutside.Do(func() {
			j.Warn(fmt.Sprintf("files outside the workspace are not sent, so an item such as %q is only text; "+
				"`addDirs` would let them in", text.Clip(e.name, 200)))
		})
		return nil
	}
	if err != nil {
		return err
	}
	// An ignored file may hold a secret, and a list from `find` names it by accident.
	if !ignores.Has(ctx, j.scope.TopOf(path), path) {
		file, err := j.scope.Read(e.name, max(0, j.room))
		if err != nil {
			return err
		}
		if !file.IsBinary {
			e.content = rawjson.Quote(file.Text)
			e.Digest, err = digest(strings.NewReader(file.Text))
			return err
		}
	}
	source, err := j.scope.Open(e.name)
	if err != nil {
		return err
	}
	defer source.Close()
	e.mustOpen = true
	e.Digest, err = digest(source)
	return err
}

func digest(content io.Reader) (string, error) {
	sum, err := changes.Sum(content)
	return hex.EncodeToString(sum[:16]), err
}

// validate judges an answer for each of entries. A quote must come from its own item, or that item's file.
func (j *Job) validate(ctx context.Context, entries []*entry, values []jsontext.Value) []answer.Verdict {
	return j.schema.ValidateAll(ctx, values, func(i int) answer.LookUp {
		e := entries[i]
		quotable := []string{rawjson.Unquote(e.Item), rawjson.Unquote(e.content)}
		for _, cell := range rawjson.Members(e.Item) {
			quotable = append(quotable, rawjson.Unquote(cell.Value))
		}
		if e.mustOpen {
			file, _ := j.scope.Read(e.name, answer.MaxAnswerBytes) // If it is no text, there is nothing to quote.
			quotable = append(quotable, file.Text)
		}
		return evidence.NewSources(j.scope, quotable...).LookUp
	})
}
