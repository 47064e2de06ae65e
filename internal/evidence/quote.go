package evidence

import (
	"slices"
	"strings"
	"sync"
	"unicode"
)

// This file is the one place where a quote is compared with a text. Models change white space as they
// copy, and keep or drop a diff's first column, so neither is compared.

func squeeze(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '\ufeff' { // A diff shows a byte order mark.
			return -1
		}
		return r
	}, s)
}

// withoutColumn drops the + or - that starts each line. It leaves out the lines that start with one of skipped.
func withoutColumn(s, skipped string) string {
	var rest strings.Builder
	for line := range strings.Lines(s) {
		switch {
		case strings.ContainsRune(skipped, rune(line[0])):
		case line[0] == '+' || line[0] == '-':
			rest.WriteString(line[1:])
		default:
			rest.WriteString(line)
		}
	}
	return rest.String()
}

// A Quote is text that an agent says it has copied.
type Quote struct {
	// forms are the ways to read it, squeezed. An empty quote has none, and so is found nowhere.
	forms []string
}

// NewQuote returns a quote. mayBeOfDiff says that its lines may have been copied with a diff's column.
// Otherwise a sign counts, since -5 is no quote of 5.
func NewQuote(s string, mayBeOfDiff bool) Quote {
	forms := []string{squeeze(s)}
	if mayBeOfDiff {
		forms = append(forms, squeeze(withoutColumn(s, "")))
	}
	return Quote{slices.DeleteFunc(forms, func(form string) bool { return form == "" })}
}

func (q Quote) isIn(squeezed string) bool {
	return slices.ContainsFunc(q.forms, func(form string) bool { return strings.Contains(squeezed, form) })
}

// Lines are the lines of a file, ready to be searched.
type Lines []string

// NewLines returns the lines of a text.
func NewLines(content string) (lines Lines) {
	for line := range strings.Lines(content) {
		lines = append(lines, squeeze(line))
	}
	return lines
}

// Has reports whether the line with this number, counted from 1, has the quote.
func (l Lines) Has(number int, q Quote) bool {
	return number >= 1 && number <= len(l) && q.isIn(l[number-1])
}

// Find returns the numbers of the lines that have the quote.
func (l Lines) Find(q Quote) (numbers []int) {
	for i, line := range l {
		if q.isIn(line) {
			numbers = append(numbers, i+1)
		}
	}
	return numbers
}

// A passage is a text that was sent, in which a quote may span lines.
type passage struct {
	isDiff bool
	// forms are squeezed. A diff has one for each of its sides too, since a quote may skip the other's lines.
	forms func() []string
}

func newPassage(s string) passage {
	isDiff := strings.HasPrefix(s, "@@ -") || strings.Contains(s, "\n@@ -")
	return passage{isDiff, sync.OnceValue(func() []string {
		if !isDiff {
			return []string{squeeze(s)}
		}
		return []string{
			squeeze(s), squeeze(withoutColumn(s, "")), squeeze(withoutColumn(s, "-")), squeeze(withoutColumn(s, "+")),
		}
	})}
}

func (p passage) has(quote string) bool {
	return slices.ContainsFunc(p.forms(), NewQuote(quote, p.isDiff).isIn)
}
