package items

import (
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
)

// Line is an item with its outcome, as `each` prints it. That is a stored format.
type Line struct {
	// Item is a string, or for a table's row an object of strings.
	Item             jsontext.Value `json:"item"`
	StructuredOutput jsontext.Value `json:"structuredOutput,omitzero"`
	Error            *fault.Error   `json:"error,omitzero"`
	// Question is a hash of the prompt, the schema, the back end and the model, by which
	// a resume knows its own answers.
	Question string `json:"question"`
	// Digest is a hash of the file that the item names, if it names one.
	Digest string `json:"digest,omitzero"`

	// Index is the item's place in its job.
	Index int `json:"-"`
}

func (l Line) isOpen() bool { return l.StructuredOutput == nil && l.Error == nil }

// key stands for an item and its file, however the item's JSON is spelt.
func (l Line) key() string {
	item := l.Item.Clone()
	_ = item.Canonicalize() // What cannot be read matches no other item.
	return string(item) + l.Digest
}
