package text

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// isText reports whether a file's content is text: UTF-16 with a byte order mark, free of NULs, or
// valid UTF-8 with at most a tenth NULs. So one stray NUL cannot make source code pass for a binary.
func isText(content []byte) bool {
	if hasWideBOM(content) {
		return true
	}
	nuls := bytes.Count(content, []byte{0})
	return nuls == 0 || 10*nuls <= len(content) && utf8.Valid(content)
}

// hasWideBOM reports whether content starts with UTF-16's byte order mark.
func hasWideBOM(content []byte) bool {
	return bytes.HasPrefix(content, []byte{0xff, 0xfe}) || bytes.HasPrefix(content, []byte{0xfe, 0xff})
}

// HeadBytes is how much of a large file tells whether it is text.
const HeadBytes = 1 << 20

// ErrBinary is for content that is no text.
var ErrBinary = errors.New("not text")

// ReadContent returns a file's text as an agent is shown it: in UTF-8, with a sign in place of each stray byte
// and NUL. It reads no more than it must to fail with ErrBinary, or with ErrTooLong past limit bytes of that text.
func ReadContent(r io.Reader, limit int) (string, error) {
	head, err := io.ReadAll(io.LimitReader(r, HeadBytes))
	if err != nil {
		return "", err
	}
	whole := head
	if len(head) == HeadBytes { // The last character may have been cut.
		whole = bytes.TrimRightFunc(head, func(r rune) bool { return r == utf8.RuneError })
	}
	if !isText(whole) {
		return "", ErrBinary
	}
	decoded := transform.NewReader(io.MultiReader(bytes.NewReader(head), r),
		transform.Chain(encoding.BOMOverride(transform.Nop), forMessage()))
	var content strings.Builder
	if _, err := io.Copy(&content, io.LimitReader(decoded, int64(limit)+1)); err != nil {
		return "", err
	}
	if content.Len() > limit {
		return "", ErrTooLong
	}
	return content.String(), nil
}

// MessageWriter puts the same signs in a stream, which has no byte order mark. It must be closed.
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
