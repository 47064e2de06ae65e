package answer

import (
	"bytes"

	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"

	"github.com/go-json-experiment/json/jsontext"
)

// block is a JSON value that stands apart in a text. Its span includes any fence.
type block struct {
	value      jsontext.Value
	start, end int
}

// findBlocks lists the JSON that a text offers: all of it, fenced blocks that are
// unlabelled or labelled as JSON, and objects and arrays that start a line or follow a
// colon. It reads forwards, because from the end a whole value and the last piece of a
// broken one look the same. It stops at JSON that never closes, since all that follows is a piece of it.
func findBlocks(text []byte) (blocks []block) {
	if whole := jsontext.Value(bytes.TrimSpace(text)); whole.IsValid(rawjson.Lenient) {
		return []block{{whole, 0, len(text)}}
	}
	for at := 0; ; {
		skip := bytes.IndexAny(text[at:], "{[`~")
		if skip < 0 {
			return blocks
		}
		at += skip
		var value jsontext.Value
		size := 1
		switch rest := text[at:]; {
		case rest[0] == '`' || rest[0] == '~':
			value, size = readCode(rest, startsLineOrFollowsColon(text[:at]))
		case startsLineOrFollowsColon(text[:at]) && !continuesJSON(text[:at]),
			len(blocks) > 0 && blocks[len(blocks)-1].end == at:
			value, size = readBare(rest)
		}
		if size == 0 {
			return blocks
		}
		if value != nil {
			blocks = append(blocks, block{value, at, at + size})
		}
		at += size
	}
}

// lookBack bounds how much of the text before a bracket is examined.
const lookBack = 200

func startsLineOrFollowsColon(before []byte) bool {
	// Markdown may close its emphasis after the colon.
	before = bytes.TrimRight(before[max(0, len(before)-lookBack):], " \t*_")
	return len(before) == 0 || bytes.ContainsAny(before[len(before)-1:], ":\n")
}

// insideJSON matches a comma after a value, an open list, or a key. A quotation in a sentence is no key.
var insideJSON = text.Pattern(`([\]}"]\s*,|\[|(^|[\n{,])\s*"(\\.|[^"\\\n])*"\s*:)\s*$`)

// continuesJSON is for JSON that began in the middle of a sentence, or whose start is missing.
func continuesJSON(before []byte) bool {
	return insideJSON().Match(before[max(0, len(before)-lookBack):])
}

var (
	// opensJSON tells a bracket that starts JSON, or a near miss, from one in prose, as in [a link](url).
	opensJSON = text.Pattern(`^(\{\s*(["'}]|\w+\s*:|$)|` +
		`\[\s*(["'{\[\]]|[\d.eE+-]+\s*([,\]]|$)|(true|false|null)\b|$))`)
	// marker is a footnote or a tick box, with its text after it.
	marker = text.Pattern(`^\[[\d ]*\][ \t]*[\pL(]`)
)

// readBare returns the value that starts text, if it is one, and how much to skip: 0 for all.
func readBare(text []byte) (jsontext.Value, int) {
	if !opensJSON().Match(text) || marker().Match(text) {
		return nil, 1
	}
	if value := leadingValue(text); value != nil {
		return value, len(value)
	}
	return nil, bracketed(text)
}

func leadingValue(text []byte) jsontext.Value {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text), rawjson.Lenient)
	if decoder.SkipValue() != nil {
		return nil
	}
	return text[:decoder.InputOffset()]
}

// bracketed returns the length of the broken JSON that starts text, or 0 if it never closes.
func bracketed(text []byte) int {
	depth, quote := 0, byte(0)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'' && bytes.ContainsAny(text[i-1:i], "{[,: "): // After a letter it is an apostrophe.
			quote = c
		case c == '{' || c == '[' || c == '(':
			depth++
		case c == '}' || c == ']' || c == ')': // The last one closes a range such as [0, n).
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

var (
	opensFence = text.Pattern("^(```+|~~~+)[ \t]*([\\w+#.-]*)[^\n`]{0,200}\n\\s*")
	jsonLabel  = text.Pattern(`(?i)^(json[c5]?)?$`)
)

// readCode is readBare for text that starts with a fence or with inline code.
func readCode(text []byte, mayOpenFence bool) (jsontext.Value, int) {
	var opening [][]byte
	if mayOpenFence {
		opening = opensFence().FindSubmatch(text)
	}
	if opening == nil {
		return nil, inlineCode(text)
	}
	fence, body := opening[1], text[len(opening[0]):]
	if jsonLabel().Match(opening[2]) {
		// The value is read first, because its strings may hold a fence.
		value := leadingValue(body)
		after := bytes.TrimLeft(body[len(value):], " \t\r\n")
		if value != nil && (bytes.HasPrefix(after, fence) || len(after) == 0 && bytes.ContainsAny(value[:1], "{[")) {
			return value, len(text) - len(bytes.TrimLeft(after, string(fence[:1])))
		}
		if _, size := readBare(body); size == 0 {
			return nil, 0
		}
	}
	end := len(opening[0])
	for line := range bytes.Lines(body) {
		end += len(line)
		if bytes.HasSuffix(bytes.TrimSpace(line), fence) { // The code itself can have a fence in mid-line.
			return nil, end - 1
		}
	}
	return nil, 0
}

// inlineCode returns the length of the `code` that starts text, or else of its marks.
func inlineCode(text []byte) int {
	marks := len(text) - len(bytes.TrimLeft(text, string(text[:1])))
	if end := bytes.IndexAny(text[marks:], "`\n"); text[0] == '`' && end >= 0 && text[marks+end] == '`' {
		return len(text) - len(bytes.TrimLeft(text[marks+end:], "`"))
	}
	return marks
}
