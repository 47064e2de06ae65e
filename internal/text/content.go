package text

import (
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// IsText reports whether a file's content is text: UTF-16 with a byte order mark, free of NULs, or
// valid UTF-8 with at most a tenth NULs. So one stray NUL cannot make source code pass for a binary.
func IsText(content []byte) bool {
	if bytes.HasPrefix(content, []byte{0xff, 0xfe}) || bytes.HasPrefix(content, []byte{0xfe, 0xff}) {
		return true
	}
	nuls := bytes.Count(content, []byte{0})
	return nuls == 0 || 10*nuls <= len(content) && utf8.Valid(content)
}

// HeadBytes is how much of a large file tells whether it is text.
const HeadBytes = 1 << 20

// StartsAsText is IsText for the first HeadBytes of r.
func StartsAsText(r io.Reader) (bool, error) {
	head, err := io.ReadAll(io.LimitReader(r, HeadBytes))
	if len(head) == HeadBytes { // The last character may have been cut.
		head = bytes.TrimRightFunc(head, func(r rune) bool { return r == utf8.RuneError })
	}
	return IsText(head), err
}

// ForMessage returns text as an agent is shown it: in UTF-8, with a sign in place of each stray byte and NUL.
func ForMessage(content []byte) string {
	shown, _, _ := transform.Bytes(transform.Chain(encoding.BOMOverride(transform.Nop), forMessage()), content)
	return string(shown) // Neither step can fail.
}

// MessageWriter is ForMessage for a stream that has no byte order mark. It must be closed.
func MessageWriter(w io.Writer) io.WriteCloser { return transform.NewWriter(w, forMessage()) }

func forMessage() transform.Transformer {
	return runes.Map(func(r rune) rune {
		if r == 0 {
			return '␀'
		}
		return r
	})
}

// Cut returns the longest start of s that has at most limit bytes, and the rest. It cuts
// at the end of a line if it can, and otherwise between two characters.
func Cut(s string, limit int) (start, rest string) {
	if len(s) <= limit {
		return s, ""
	}
	end := strings.LastIndexByte(s[:limit], '\n') + 1
	if end == 0 {
		for end = limit; end > 0 && !utf8.RuneStart(s[end]); {
			end--
		}
	}
	return s[:end], s[end:]
}
