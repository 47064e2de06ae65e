package answer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

// Numbers are compared exactly, which is slow when they are enormous.
const (
	maxExponent = 1000
	maxDigits   = 10_000
)

// decode turns JSON into the tree that the validator takes, with exact numbers.
// It refuses duplicate keys, since the caller's parser might keep the other one.
func decode(source jsontext.Value, maxDepth int) (any, *fault.Violation) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(source))
	value, err := decodeNext(decoder, maxDepth)
	if err == nil {
		return value, nil
	}
	at := decoder.StackPointer()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		at, err = syntax.JSONPointer, syntax.Err
	}
	return nil, new(violation(string(at), err.Error()))
}

func decodeNext(decoder *jsontext.Decoder, maxDepth int) (any, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	if decoder.StackDepth() > maxDepth {
		return nil, fmt.Errorf("nested more than %d levels deep", maxDepth)
	}
	switch token.Kind() {
	case '{':
		object := map[string]any{}
		for decoder.PeekKind() != '}' {
			if token, err = decoder.ReadToken(); err != nil {
				return nil, err
			}
			name := token.String()
			if object[name], err = decodeNext(decoder, maxDepth); err != nil {
				return nil, err
			}
		}
		_, err = decoder.ReadToken()
		return object, err
	case '[':
		array := []any{}
		for decoder.PeekKind() != ']' {
			item, err := decodeNext(decoder, maxDepth)
			if err != nil {
				return nil, err
			}
			array = append(array, item)
		}
		_, err = decoder.ReadToken()
		return array, err
	case '"':
		return token.String(), nil
	case '0':
		return number(token.String())
	case 't', 'f':
		return token.Bool(), nil
	default:
		return nil, nil
	}
}

func number(literal string) (json.Number, error) {
	if len(literal) > maxDigits {
		return "", fmt.Errorf("a number has more than %d digits", maxDigits)
	}
	if e := strings.IndexAny(literal, "eE"); e >= 0 {
		if exponent, err := strconv.Atoi(literal[e+1:]); err != nil || exponent > maxExponent ||
			exponent < -maxExponent {
			return "", fmt.Errorf("a number has an exponent beyond ±%d", maxExponent)
		}
	}
	return json.Number(literal), nil
}

// countValues counts value and all that is inside it.
func countValues(value any) int {
	count := 1
	switch container := value.(type) {
	case map[string]any:
		for _, member := range container {
			count += countValues(member)
		}
	case []any:
		for _, item := range container {
			count += countValues(item)
		}
	}
	return count
}

// lookup follows a path that the validator reported.
func lookup(value any, path []string) any {
	for _, token := range path {
		switch container := value.(type) {
		case map[string]any:
			value = container[token]
		case []any:
			if index, err := strconv.Atoi(token); err == nil && index < len(container) {
				value = container[index]
			}
		}
	}
	return value
}

// show names a value in a few words.
func show(value any) string {
	switch value := value.(type) {
	case map[string]any:
		return "an object"
	case []any:
		return "an array"
	case string:
		return strconv.Quote(text.Clip(value, 48))
	case nil:
		return "null"
	default:
		return text.Clip(fmt.Sprint(value), 48)
	}
}

func quoteAll(names []string) string {
	shown := make([]string, len(names))
	for i, name := range names {
		shown[i] = show(name)
	}
	return text.Clip(strings.Join(shown, ", "), maxViolationBytes)
}
