package answer

import (
	"bytes"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
)

// lenient leaves duplicate keys and bad characters for the validation to explain.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// trailingJSON returns the JSON that ends a reply: all of it, a fenced block, or an
// object or array. JSON with prose after it may be a quoted example, and gives nil.
func trailingJSON(reply string) jsontext.Value {
	text := bytes.TrimSpace([]byte(reply))
	if jsontext.Value(text).IsValid(lenient...) {
		return text
	}
	if inside, closed := bytes.CutSuffix(text, []byte("```")); closed {
		return fenced(bytes.TrimRight(inside, "`"))
	}
	return lastContainer(text)
}

// opensFence matches what follows the backticks on a fence's first line. No line
// of a JSON value can end that way, since its strings hold no line breaks.
var opensFence = regexp.MustCompile(`^[\w+-]*\s*$`)

func fenced(text []byte) jsontext.Value {
	var prose []byte // between the last fence and the one before
	start, end := 0, 0
	for line := range bytes.Lines(text) {
		end += len(line)
		if i := bytes.LastIndex(line, []byte("```")); i >= 0 && opensFence.Match(line[i+3:]) {
			prose, start = text[start:end], end
		}
	}
	body := jsontext.Value(bytes.TrimSpace(text[start:]))
	if prose == nil || leavesOpen(prose) || !body.IsValid(lenient...) {
		return nil
	}
	return body
}

var opensRecord = regexp.MustCompile(`[{\[][\s{\[]*"`)

// leavesOpen reports whether JSON starts in prose and never closes, which makes what follows a piece of it.
func leavesOpen(prose []byte) bool {
	for {
		at := opensRecord.FindIndex(prose)
		if at == nil {
			return false
		}
		size := bracketed(prose[at[0]:])
		if size == 0 {
			return true
		}
		prose = prose[at[0]+size:]
	}
}

// opensJSON tells a bracket that starts a JSON value from one in prose, as in [a link](url).
var opensJSON = regexp.MustCompile(`^(\{\s*["'}]|\[\s*(["'{\[\]\d-]|(true|false|null)\b))`)

// lastContainer reads forwards, because from the end a whole value and the last
// piece of a broken one look the same.
func lastContainer(text []byte) jsontext.Value {
	var decoder jsontext.Decoder
	for start := 0; ; {
		skip := bytes.IndexAny(text[start:], "{[")
		if skip < 0 {
			return nil
		}
		start += skip
		rest := text[start:]
		var size int
		if opensJSON.Match(rest) {
			decoder.Reset(bytes.NewBuffer(rest), lenient...)
			if decoder.SkipValue() != nil {
				return nil
			}
			if size = int(decoder.InputOffset()); size == len(rest) && standsAlone(text[:start], rest) {
				return rest
			}
		} else if size = bracketed(rest); size == 0 {
			return nil
		}
		start += size
	}
}

// bracketed returns the length of the bracketed prose that starts text, or 0 if it never closes.
func bracketed(text []byte) int {
	depth := 0
	for i, c := range text {
		switch c {
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

var (
	continues = regexp.MustCompile(`(\w|[\]}]|[\]}"\d]\s*,\s*|"\s*:\s*)$`)
	footnote  = regexp.MustCompile(`^\[\s*\d*\s*\]$`)
	announces = regexp.MustCompile(`[:\n][ \t]*$`)
)

// standsAlone is false for a value that is part of what comes before it: the rest
// of a list whose start is missing, `items[0]`, or "see note [1]".
func standsAlone(before, value []byte) bool {
	if bytes.HasSuffix(before, value) { // agy can print its answer twice
		return true
	}
	before = before[max(0, len(before)-200):]
	return !continues.Match(before) && (!footnote.Match(value) || announces.Match(before))
}
