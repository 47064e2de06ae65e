package answer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"agy-bridge/internal/rawjson"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// maxExpandedBytes bounds the JSON of one YAML file, counted at each level that it is
// nested in. A few lines of aliases can otherwise stand for gigabytes.
const maxExpandedBytes = 64 << 20

// fromYAML converts one YAML document to JSON, keeping its key order and its digits.
func fromYAML(source []byte) (jsontext.Value, error) {
	var document, another yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("it is empty")
	} else if err != nil {
		return nil, err
	}
	if err := decoder.Decode(&another); err == nil && another.Content[0].ShortTag() != "!!null" {
		return nil, fmt.Errorf("line %d: a second document starts, want one", another.Line)
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return (&converter{anchors: map[*yaml.Node]jsontext.Value{}}).convert(document.Content[0])
}

type converter struct {
	// anchors holds each anchored node once it is complete, so an alias inside its own anchor finds none.
	anchors map[*yaml.Node]jsontext.Value
	written int
}

func (c *converter) convert(node *yaml.Node) (value jsontext.Value, err error) {
	switch node.Kind {
	case yaml.AliasNode:
		value = c.anchors[node.Alias]
		if value == nil && node.Alias.Kind == yaml.ScalarNode { // Its anchor is on a key.
			value, err = scalar(node.Alias)
		} else if value == nil {
			err = fmt.Errorf("line %d: the alias *%s is inside its own anchor; use $ref", node.Line, node.Value)
		}
	case yaml.MappingNode:
		value, err = c.mapping(node)
	case yaml.SequenceNode:
		items := make([]jsontext.Value, len(node.Content))
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = c.convert(node.Content[i])
		}
		if err == nil {
			value = rawjson.Array(items...)
		}
	default:
		value, err = scalar(node)
	}
	c.written += len(value)
	if c.written > maxExpandedBytes && err == nil {
		err = fmt.Errorf("line %d: its aliases or its nesting make it too large", node.Line)
	}
	if node.Anchor != "" {
		c.anchors[node] = value
	}
	return value, err
}

func (c *converter) mapping(node *yaml.Node) (jsontext.Value, error) {
	var own, merged rawjson.Object
	seen := map[string]bool{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		value, err := c.convert(node.Content[i+1])
		switch {
		case err != nil:
			return nil, err
		case key.ShortTag() == "!!merge":
			for _, part := range append(rawjson.Elements(value), value) { // It is a mapping, or a list of them.
				merged = append(merged, rawjson.Members(part)...)
			}
		case key.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("line %d: a key must be plain text", key.Line)
		case seen[key.Value]:
			return nil, fmt.Errorf("line %d: the key %s comes twice", key.Line, show(key.Value))
		default:
			seen[key.Value], own = true, append(own, rawjson.Member{Name: key.Value, Value: value})
		}
	}
	for _, m := range merged {
		if !seen[m.Name] {
			seen[m.Name], own = true, append(own, m)
		}
	}
	return own.JSON(), nil
}

func scalar(node *yaml.Node) (jsontext.Value, error) {
	switch tag, literal := node.ShortTag(), jsontext.Value(node.Value); {
	case tag == "!!str" || tag == "!!timestamp":
		return rawjson.Quote(node.Value), nil
	case (tag == "!!int" || tag == "!!float") && literal.IsValid():
		return literal, nil
	case tag != "!!int" && tag != "!!float" && tag != "!!bool" && tag != "!!null":
		return nil, fmt.Errorf("line %d: the tag %s has no meaning in JSON", node.Line, tag)
	}
	var value any
	err := node.Decode(&value)
	encoded, unencodable := json.Marshal(value)
	if err != nil || unencodable != nil {
		return nil, fmt.Errorf("line %d: %s has no meaning in JSON", node.Line, show(node.Value))
	}
	return encoded, nil
}
