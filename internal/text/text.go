// Package text reads, shortens and shows text that comes from outside, whose
// size, encoding and content cannot be trusted.
package text

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	xencoding "golang.org/x/text/encoding"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Errors from reading.
var (
	ErrTooLong  = errors.New("too long")
	ErrEncoding = errors.New("not UTF-8; save it as UTF-8, or as UTF-16 with a byte order mark")
	errNUL      = errors.New("a NUL byte; remove that, or if the file is UTF-16 save it with a byte order mark")
)

// Read returns all of r as UTF-8, following a byte order mark if there is one.
// It fails with ErrTooLong as soon as the text passes limit bytes.
func Read(r io.Reader, limit int) ([]byte, error) {
	decoded, _ := DecodeStrictly(r)
	return readAll(decoded, limit)
}

func readAll(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%w: over %d bytes", ErrTooLong, limit)
	}
	return data, err
}

// DecodeStrictly reads r as UTF-8, or as a byte order mark says, and reports whether there is one. The reader
// fails at a stray byte, with ErrEncoding, or at a NUL. Its error names the line.
func DecodeStrictly(r io.Reader) (_ io.Reader, hasBOM bool) {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(3) // An error comes again with the first read.
	hasBOM = hasWideBOM(start) || len(TrimBOM(start)) < len(start)
	return transform.NewReader(buffered, transform.Chain(encoding.BOMOverride(transform.Nop), &validator{})), hasBOM
}

// validator is a transformer that lets only text through.
type validator struct {
	transform.NopResetter
	lines int
}

func (v *validator) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	_, n, err := xencoding.UTF8Validator.Transform(dst, src, atEOF)
	if nul := bytes.IndexByte(src[:n], 0); nul >= 0 { // UTF-16 that lacks its mark is valid UTF-8 otherwise.
		n, err = nul, errNUL
	}
	v.lines += bytes.Count(src[:n], []byte("\n"))
	if errors.Is(err, errNUL) {
		err = fmt.Errorf("line %d has %w", v.lines+1, err)
	}
	if errors.Is(err, xencoding.ErrInvalidUTF8) {
		err = fmt.Errorf("line %d is %w", v.lines+1, ErrEncoding)
	}
	return n, n, err
}

// Decode reads r as text, following a byte order mark and replacing stray bytes.
// It is for piped input, where one byte in an old encoding must not stop the job.
func Decode(r io.Reader) io.Reader {
	return transform.NewReader(r, encoding.BOMOverride(encoding.UTF8.NewDecoder()))
}

// ReadFile is Read for a regular file. Opening anything else could block for ever.
func ReadFile(path string, limit int) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(file, limit)
}

// Pattern compiles a regular expression on its first use, to keep start-up short.
func Pattern(source string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
}

const ellipsis = "…"

// Clip shortens s to at most limit bytes by cutting out its middle, since paths
// and error messages say most at their ends.
func Clip[T ~string | ~[]byte](s T, limit int) string {
	if len(s) <= limit {
		return string(s)
	}
	room := limit - len(ellipsis)
	head, tail := room-room/3, len(s)-room/3
	for head > 0 && !utf8.RuneStart(s[head]) {
		head--
	}
	for tail < len(s) && !utf8.RuneStart(s[tail]) {
		tail++
	}
	return string(s[:head]) + ellipsis + string(s[tail:])
}

// Printable escapes the characters that a terminal would obey instead of show.
// The escapes are JSON's, so JSON stays valid.
func Printable(s string) string {
	var shown strings.Builder
	for _, r := range strings.ReplaceAll(s, "\r\n", "\n") {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&shown, `\u%04x`, r)
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}

// runnerCommand matches the start of what a CI runner would obey in a log: "::" at the start of
// a line for GitHub, and "##[", "##vso[" or "##teamcity[" anywhere.
var runnerCommand = Pattern(`(?m)^[\s\p{Z}]*::|##\w*\[`)

// Inert escapes one character of each command to a CI runner. The escapes are JSON's, so JSON keeps its value.
func Inert(s string) string {
	if !strings.Contains(s, "##") && !strings.Contains(s, "::") {
		return s
	}
	return runnerCommand().ReplaceAllStringFunc(s, strings.NewReplacer("::", `\u003a:`, "##", `#\u0023`).Replace)
}

// Line makes s one printable line of at most limit bytes.
func Line(s string, limit int) string {
	return Clip(Printable(strings.Join(strings.Fields(Clip(s, 4*limit)), " ")), limit)
}

// List names the first few of names, and counts the rest.
func List(names []string) string {
	const shown = 5
	return Clip(strings.Join(names[:min(len(names), shown)], ", "), 1000) + andMore(len(names)-shown)
}

// ListWithin names as many of names as fit in about limit bytes, and counts the rest.
func ListWithin(names []string, limit int) string {
	shown := 0
	for ; shown < len(names) && limit > 0; shown++ {
		limit -= len(names[shown]) + len(", ")
	}
	return strings.Join(names[:shown], ", ") + andMore(len(names)-shown)
}

func andMore(count int) string {
	if count <= 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", count)
}

// TrimBOM drops a UTF-8 byte order mark.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

// Paragraphs joins the parts that are not empty, with a blank line between them.
func Paragraphs(parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), "\n\n")
}

// ReadPiped is Read for piped input, in which it replaces stray bytes as Decode does.
func ReadPiped(r io.Reader, limit int) (string, error) {
	data, err := readAll(Decode(r), limit)
	return string(data), err
}

// plainWord matches a word that needs no quotes in a shell.
var plainWord = Pattern(`^[\w@%+=:,./-]+$`)

// ShellWord returns a word that a POSIX shell reads back as it is.
func ShellWord(word string) string {
	if plainWord().MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
