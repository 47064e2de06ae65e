package items

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// maxLineBytes is more than any agent takes in one message.
const maxLineBytes = 1 << 20

// An Item is one thing to ask about.
type Item struct {
	JSON jsontext.Value
	// IsCut says that this is only the start of a line that is too long, and HasNUL that it is no line of text.
	IsCut, HasNUL bool
}

// A Source yields a job's items, once.
type Source struct {
	// Total is how many there are, or -1 if that is not known ahead.
	Total int
	// Table is nil unless they are rows.
	Table *Table

	// next fails with io.EOF at the end.
	next func() (Item, error)
}

// FromList returns the source of some strings.
func FromList(list []string) *Source {
	return &Source{Total: len(list), next: func() (item Item, _ error) {
		if len(list) == 0 {
			return item, io.EOF
		}
		item.JSON, list = rawjson.Quote(list[0]), list[1:]
		return item, nil
	}}
}

// FromPipe returns the source of the lines that come through r. If they look like a table's, it calls onTable.
func FromPipe(r io.Reader, onTable func()) *Source {
	return &Source{Total: -1, next: readLines(text.Decode(r), onTable)}
}

// CountLines counts the items that FromPipe would find.
func CountLines(r io.Reader) (count int) {
	for next := readLines(text.Decode(r), func() {}); ; count++ {
		if _, err := next(); err != nil {
			return count
		}
	}
}

// readLines returns a function that gives the next line of r that is not blank.
func readLines(r io.Reader, onTable func()) func() (Item, error) {
	lines, first, count := text.NewLines(r, maxLineBytes), "", 0
	return func() (Item, error) {
		read, err := lines.Next()
		line, isCut := string(read), errors.Is(err, text.ErrTooLong)
		if err != nil && !isCut {
			return Item{}, err
		}
		count++
		switch {
		case count == 1 && (isCut || lines.Unended()) && strings.Contains(line, "\r"):
			return Item{}, errors.New("its lines end in CR alone; save it with LF or CRLF endings")
		case count == 1:
			first = line
		case count == 2 && looksLikeTable(first, line):
			onTable()
		}
		return Item{rawjson.Quote(line), isCut, strings.Contains(line, "\x00")}, nil
	}
}

// FromFile returns the source of a file's lines or, if name is a table's, its rows. It checks all of the file, and
// copies the items to spool, so that neither a late mistake nor a later edit can stop a job halfway. onTable
// is as for FromPipe.
func FromFile(ctx context.Context, file io.Reader, name string, spool *os.File, onTable func()) (*Source, error) {
	s := &Source{}
	decoded, hasBOM := text.DecodeStrictly(file)
	var next func() (Item, error)
	var err error
	switch extension := strings.ToLower(filepath.Ext(name)); extension {
	case ".csv", ".tsv":
		if s.Table, next, err = readTable(decoded, extension); err != nil {
			return nil, err
		}
		s.Table.HasBOM = hasBOM
	default:
		next = readLines(decoded, onTable)
	}

	buffered := bufio.NewWriter(spool)
	for encoder := gob.NewEncoder(buffered); ctx.Err() == nil; s.Total++ {
		item, err := next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		_ = encoder.Encode(item) // Flush gives the error.
	}
	if err := errors.Join(buffered.Flush(), ctx.Err()); err != nil {
		return nil, fmt.Errorf("it cannot be copied: %w", err)
	}
	if s.Total == 0 && (s.Table == nil || s.Table.Columns == nil) { // It is most likely what a failed export left.
		return nil, errors.New("it is empty")
	}
	decoder := gob.NewDecoder(bufio.NewReader(io.NewSectionReader(spool, 0, 1<<62)))
	s.next = func() (item Item, err error) {
		err = decoder.Decode(&item)
		return item, err
	}
	return s, nil
}
