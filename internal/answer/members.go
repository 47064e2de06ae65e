package answer

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// object is a JSON object taken apart one level deep, with its order and its
// members' text untouched.
type object []member

type member struct {
	name  string
	value jsontext.Value
}

// members splits source. It returns nil unless that is an object in strict JSON.
func members(source jsontext.Value) object {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(source))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil
	}
	o := object{}
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil
		}
		name := token.String()
		value, err := nextValue(decoder, source)
		if err != nil {
			return nil
		}
		o = append(o, member{name, value})
	}
	return o
}

// elements splits an array that is known to be valid.
func elements(source jsontext.Value) (items []jsontext.Value) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(source))
	_, _ = decoder.ReadToken()
	for {
		item, err := nextValue(decoder, source)
		if err != nil {
			return items
		}
		items = append(items, item)
	}
}

// nextValue slices source, because what ReadValue returns dies at the next read.
func nextValue(decoder *jsontext.Decoder, source jsontext.Value) (jsontext.Value, error) {
	value, err := decoder.ReadValue()
	end := int(decoder.InputOffset())
	return source[end-len(value) : end : end], err
}

// get returns the member called name, or nil.
func (o object) get(name string) jsontext.Value {
	if i := slices.IndexFunc(o, func(m member) bool { return m.name == name }); i >= 0 {
		return o[i].value
	}
	return nil
}

func (o object) without(name string) object {
	return slices.DeleteFunc(o, func(m member) bool { return m.name == name })
}

func (o object) join() jsontext.Value {
	parts := make([][]byte, len(o))
	for i, m := range o {
		parts[i] = slices.Concat(quote(m.name), []byte{':'}, m.value)
	}
	return enclose('{', parts, '}')
}

func enclose(open byte, parts [][]byte, closing byte) jsontext.Value {
	return slices.Concat([]byte{open}, bytes.Join(parts, []byte{','}), []byte{closing})
}

func quote(s string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(nil, s) // s came from valid JSON
	return quoted
}

// unquote returns "" for anything but a string.
func unquote(value jsontext.Value) string {
	s, _ := jsontext.AppendUnquote(nil, value)
	return string(s)
}
