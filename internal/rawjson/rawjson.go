// Package rawjson takes JSON apart and puts it together again, without decoding it. A trip
// through Go values would round numbers and sort keys.
package rawjson

import (
	"bytes"
	"io"
	"slices"
	"strconv"
	"strings"

	"agy-bridge/internal/text"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient lets a duplicate key or a bad character through a reader, so that the
// validation can name it and ask for a repair.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Object is a JSON object taken apart one level deep, with its order and its
// members' text untouched.
type Object []Member

// Member is one name and value of an Object.
type Member struct {
	Name  string
	Value jsontext.Value
}

// Members splits source, which may repeat a name. It returns nil unless that is an object.
func Members(source jsontext.Value) Object {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(source), Lenient)
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil
	}
	o := Object{}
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
		o = append(o, Member{name, value})
	}
	return o
}

// Elements splits source. It returns nil unless that is an array with items.
func Elements(source jsontext.Value) (items []jsontext.Value) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(source), Lenient)
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '[' {
		return nil
	}
	for decoder.PeekKind() != ']' {
		item, err := nextValue(decoder, source)
		if err != nil {
			return nil
		}
		items = append(items, item)
	}
	return items
}

// nextValue slices source, because what ReadValue returns dies at the next read.
func nextValue(decoder *jsontext.Decoder, source jsontext.Value) (jsontext.Value, error) {
	value, err := decoder.ReadValue()
	end := int(decoder.InputOffset())
	return source[end-len(value) : end : end], err
}

// Get returns the member called name, or nil.
func (o Object) Get(name string) jsontext.Value {
	if i := slices.IndexFunc(o, func(m Member) bool { return m.Name == name }); i >= 0 {
		return o[i].Value
	}
	return nil
}

// With returns a copy in which name has this value, in its old place or else last.
func (o Object) With(name string, value jsontext.Value) Object {
	o = slices.Clone(o)
	if i := slices.IndexFunc(o, func(m Member) bool { return m.Name == name }); i >= 0 {
		o[i].Value = value
		return o
	}
	return append(o, Member{name, value})
}

// Without returns a copy that lacks these names.
func (o Object) Without(names ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m Member) bool { return slices.Contains(names, m.Name) })
}

// Repeated returns a name that the object has twice, if there is one.
func (o Object) Repeated() (name string, found bool) {
	seen := make(map[string]bool, len(o))
	for _, m := range o {
		if seen[m.Name] {
			return m.Name, true
		}
		seen[m.Name] = true
	}
	return "", false
}

// JSON puts the object together again.
func (o Object) JSON() jsontext.Value {
	joined := jsontext.Value{'{'}
	for i, m := range o {
		if i > 0 {
			joined = append(joined, ',')
		}
		joined = append(append(append(joined, Quote(m.Name)...), ':'), m.Value...)
	}
	return append(joined, '}')
}

// Array puts items together.
func Array(items ...jsontext.Value) jsontext.Value {
	joined := jsontext.Value{'['}
	for i, item := range items {
		if i > 0 {
			joined = append(joined, ',')
		}
		joined = append(joined, item...)
	}
	return append(joined, ']')
}

// Quote writes s as a JSON string.
func Quote(s string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(nil, s) // A stray byte becomes U+FFFD.
	return quoted
}

// Unquote returns "" for anything but a string.
func Unquote(value jsontext.Value) string {
	s, _ := jsontext.AppendUnquote(nil, value)
	return string(s)
}

// Child returns a member of an object or an item of an array, or nil.
func Child(container jsontext.Value, token string) jsontext.Value {
	items := Elements(container)
	if index, err := strconv.Atoi(token); err == nil && index >= 0 && index < len(items) {
		return items[index]
	}
	return Members(container).Get(token)
}

// Excerpt returns the text of a string, or else the JSON of a value, in about limit bytes.
// Of a long one it decodes only the head and the tail, so its size costs no memory.
func Excerpt(value jsontext.Value, limit int) string {
	switch {
	case value.Kind() == 'n':
		return ""
	case value.Kind() != '"':
		return text.Clip(value, limit)
	case len(value) <= limit:
		return Unquote(value)
	}
	// A cut can fall inside a character or an escape, of which the longest is a pair of surrogates.
	const longest = len(`\ud83d\ude00`)
	var head, tail []byte
	for shift, err := 0, io.EOF; err != nil && shift < longest; shift++ {
		head, err = jsontext.AppendUnquote(nil, slices.Concat(value[:limit/2-shift], []byte(`"`)))
	}
	for shift, err := 0, io.EOF; err != nil && shift < longest; shift++ {
		tail, err = jsontext.AppendUnquote(nil, slices.Concat([]byte(`"`), value[len(value)-limit/2+shift:]))
	}
	return string(head) + "\n…\n" + string(tail)
}

// Lines encodes each of some plain values as one line, which no CI runner would take for a command.
func Lines[T any](values []T) string {
	var out strings.Builder
	for _, value := range values {
		_ = json.MarshalWrite(&out, value, Lenient) // It is plain data.
		out.WriteByte('\n')
	}
	return text.Inert(out.String())
}
