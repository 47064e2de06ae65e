package items

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// Table is the form of a CSV or TSV file.
type Table struct {
	// Columns are the names in its header.
	Columns   []string
	Separator rune
	HasBOM    bool
}

// maxRowBytes keeps a quote that never closes from taking a whole file into memory.
const maxRowBytes = 16 << 20

// readTable reads a table's header, and returns a function that gives each row as an object.
func readTable(r io.Reader, extension string) (*Table, func() (Item, error), error) {
	limited := &io.LimitedReader{R: &lineEnds{r: bufio.NewReader(r)}, N: maxRowBytes}
	ahead := bufio.NewReaderSize(limited, 64<<10)
	head, err := ahead.Peek(ahead.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	separator, isDeclared := findSeparator(string(head), extension)
	t := &Table{Separator: separator}
	if isDeclared {
		line, _, _ := bytes.Cut(head, []byte("\n"))
		_, _ = ahead.Discard(len(line)) // Its end stays, so that the lines keep their numbers.
	}
	records := csv.NewReader(ahead)
	records.Comma, records.FieldsPerRecord = t.Separator, -1
	read := func() (cells []string, line int, err error) {
		for err == nil && isBlank(strings.Join(cells, "")) {
			cells, err = records.Read()
			if limited.N <= 0 {
				return nil, 0, fmt.Errorf("a row near line %d is over %d MiB",
					lineOf(records, cells, err), maxRowBytes>>20)
			}
			limited.N = maxRowBytes
		}
		if problem, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, 0, fmt.Errorf(`line %d has bad quoting: a cell with a " in it must be in quotes, `+
				`with that one doubled`, problem.StartLine)
		}
		return cells, lineOf(records, cells, err), err
	}

	names, headerLine, err := read()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	seen := map[string]bool{}
	for _, name := range names {
		if isBlank(name) {
			continue
		}
		if seen[name] {
			return nil, nil, fmt.Errorf("line %d, the header, has the name %q twice", headerLine, text.Clip(name, 100))
		}
		seen[name], t.Columns = true, append(t.Columns, name)
	}
	return t, func() (Item, error) {
		cells, line, err := read()
		if err != nil {
			return Item{}, err
		}
		row, column := newRow(names, cells)
		if row == nil {
			return Item{}, fmt.Errorf("line %d has a value in column %d, which the header on line %d does not name; "+
				"name that column, remove any title above the header, or put a cell with %q in quotes",
				line, column, headerLine, t.Separator)
		}
		return Item{JSON: row.JSON()}, nil
	}, nil
}

func isBlank(s string) bool { return strings.TrimSpace(s) == "" }

// lineOf returns the line on which the last record began.
func lineOf(records *csv.Reader, cells []string, err error) (line int) {
	if problem, ok := errors.AsType[*csv.ParseError](err); ok {
		return problem.StartLine
	}
	if err == nil && len(cells) > 0 {
		line, _ = records.FieldPos(0)
	}
	return line
}

// newRow returns cells under their names, or else the number of a column that has a value and no name.
func newRow(names, cells []string) (row rawjson.Object, column int) {
	for i := range max(len(names), len(cells)) {
		cell := "" // A short row is padded.
		if i < len(cells) {
			cell = cells[i]
		}
		switch {
		case i < len(names) && !isBlank(names[i]):
			row = append(row, rawjson.Member{Name: names[i], Value: rawjson.Quote(cell)})
		case !isBlank(cell):
			return nil, i + 1
		}
	}
	return row, 0
}

var (
	// declaration is the line with which Excel is told the separator.
	declaration = text.Pattern(`(?i)^"?sep=([,;\t|])"?[,;\t]*\r?(\n|$)`)
	// quotedCell runs to the end of a text that cuts it short.
	quotedCell = text.Pattern(`"[^"]*"?`)
)

// findSeparator tells a table's separator from its start.
func findSeparator(head, extension string) (separator rune, isDeclared bool) {
	if match := declaration().FindStringSubmatch(head); match != nil {
		return rune(match[1][0]), true
	}
	lines := strings.Split(quotedCell().ReplaceAllString(head, "x"), "\n")
	lines = append(slices.DeleteFunc(lines, isBlank), "", "", "")
	if separator := likeliestSeparator(lines[0], lines[1]); separator != 0 {
		return separator, false
	}
	// The first line may be a title, which must then be seen to be too short for the rows under it.
	for _, candidate := range "\t;" {
		if haveSameColumns(lines[1], lines[2], candidate) && !isPunctuation(lines[1], candidate) {
			return candidate, false
		}
	}
	switch {
	case extension == ".tsv":
		return '\t', false
	case haveSameColumns(lines[0], lines[1], ';'):
		return ';', false
	default:
		return ',', false
	}
}

// likeliestSeparator picks, of the separators in a header, one that the row has as often, and then the
// commonest. A mark before a space is part of a name. It returns 0 if there is none.
func likeliestSeparator(header, row string) (best rune) {
	if strings.Contains(header, "\t") {
		return '\t'
	}
	most, bestAgrees := 0, false
	for _, candidate := range ";," {
		count := strings.Count(header, string(candidate)) - strings.Count(header, string(candidate)+" ")
		agrees := haveSameColumns(header, row, candidate)
		if count > 0 && (agrees && !bestAgrees || agrees == bestAgrees && count > most) {
			best, most, bestAgrees = candidate, count, agrees
		}
	}
	return best
}

// isPunctuation reports whether a line has a mark before a space or at its end, as prose does.
func isPunctuation(line string, mark rune) bool {
	return strings.Contains(strings.TrimSpace(line)+" ", string(mark)+" ")
}

func haveSameColumns(a, b string, separator rune) bool {
	count := strings.Count(a, string(separator))
	return count > 0 && count == strings.Count(b, string(separator))
}

// looksLikeTable reports whether two lines could be a header and a row, and are not just prose or JSON.
func looksLikeTable(header, row string) bool {
	if declaration().MatchString(header) {
		return true
	}
	header, row = quotedCell().ReplaceAllString(header, "x"), quotedCell().ReplaceAllString(row, "x")
	return !strings.ContainsAny(header, "{[") && strings.ContainsFunc("\t;,", func(separator rune) bool {
		return haveSameColumns(header, row, separator) && !isPunctuation(header, separator)
	})
}

// lineEnds turns the CR that ends a line on its own into LF, which is all that package csv lacks.
type lineEnds struct {
	r *bufio.Reader
	// inQuotes says where the reader is. In a cell, a CR is a line's end only if it has ended a row too.
	inQuotes, endsRows bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	for i, c := range p[:n] {
		if c == '"' {
			l.inQuotes = !l.inQuotes
		}
		if c != '\r' || l.inQuotes && !l.endsRows {
			continue
		}
		after := p[i+1 : n]
		if len(after) == 0 {
			after, _ = l.r.Peek(1) // An error comes again with the next read.
		}
		if !bytes.HasPrefix(after, []byte("\n")) {
			p[i], l.endsRows = '\n', true
		}
	}
	return n, err
}
