package items

import (
	"bufio"
	"bytes"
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
	// IsCut says that this is only the start of a line that is too long.
	IsCut bool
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
	lines, first := readLines(text.Decode(r)), []string{}
	return &Source{Total: -1, next: func() (Item, error) {
		line, isCut, err := lines()
		if err == nil && len(first) < 2 {
			first = append(first, string(line))
			if len(first) == 2 && looksLikeTable(first[0], first[1]) {
				onTable()
			}
		}
		return Item{rawjson.Quote(string(line)), isCut}, err
	}}
}

// CountLines counts the items that FromPipe would find.
func CountLines(r io.Reader) (count int) {
	for lines := readLines(text.Decode(r)); ; count++ {
		if _, _, err := lines(); err != nil {
			return count
		}
	}
}

// readLines returns a function that gives the next line of r that is not blank.
func readLines(r io.Reader) func() (line []byte, isCut bool, _ error) {
	lines, isFirst := text.NewLines(r, maxLineBytes), true
	return func() ([]byte, bool, error) {
		line, err := lines.Next()
		isCut := errors.Is(err, text.ErrTooLong)
		if isFirst && (isCut || lines.Unended()) && bytes.ContainsRune(line, '\r') {
			return nil, false, errors.New("its lines end in CR alone; save it with LF or CRLF endings")
		}
		isFirst = false
		if isCut {
			err = nil
		}
		return line, isCut, err
	}
}

// FromFile returns the source of a file's lines or, if name is a table's, its rows. It checks all of the file, and
// copies the items to spool, so that neither a late mistake nor a later edit can stop a job halfway.
func FromFile(ctx context.Context, file io.Reader, name string, spool *os.File) (*Source, error) {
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
		lines := readLines(decoded)
		next = func() (Item, error) {
			line, isCut, err := lines()
			return Item{rawjson.Quote(string(line)), isCut}, err
		}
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
