package items

import (
	"encoding/csv"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// CSV prints lines as a table: the item's own columns, the answer's, and the error.
type CSV struct {
	table Table
	// properties are the answer's columns. If there are none, the whole answer is one.
	properties []string
}

// NewCSV returns the printer for the rows of table, which is nil for plain items, and answers with these properties.
func NewCSV(table *Table, properties []string) *CSV {
	if table == nil {
		table = &Table{Columns: []string{"item"}, Separator: ','}
	}
	return &CSV{*table, properties}
}

// Header returns the first line.
func (c *CSV) Header() string {
	taken := slices.Clone(c.table.Columns)
	unique := func(name string) string {
		for slices.Contains(taken, name) {
			name = "answer." + name
		}
		taken = append(taken, name)
		return name
	}
	header, errorColumn := slices.Clone(c.table.Columns), unique("error")
	for _, name := range c.properties {
		header = append(header, unique(name))
	}
	if c.properties == nil {
		header = append(header, unique("answer"))
	}
	if c.table.HasBOM {
		return "\ufeff" + c.encode(append(header, errorColumn))
	}
	return c.encode(append(header, errorColumn))
}

// Rows returns a row for each of lines.
func (c *CSV) Rows(lines []Line) string {
	rows := make([][]string, len(lines))
	for i, line := range lines {
		var row []string
		if line.Item.Kind() == '"' {
			row = append(row, cellOf(line.Item))
		}
		for _, cell := range rawjson.Members(line.Item) {
			row = append(row, cellOf(cell.Value))
		}
		fields := rawjson.Members(line.StructuredOutput)
		for _, name := range c.properties {
			row = append(row, cellOf(fields.Get(name)))
		}
		if c.properties == nil {
			row = append(row, cellOf(line.StructuredOutput))
		}
		problem := ""
		if line.Error != nil {
			problem = line.Error.Error()
		}
		rows[i] = append(row, problem)
	}
	return c.encode(rows...)
}

// cellOf returns a string's text, and any other value as JSON.
func cellOf(value jsontext.Value) string {
	if value.Kind() == '"' {
		return rawjson.Unquote(value)
	}
	value = value.Clone()
	_ = value.Format() // It fails only for no value, whose cell is empty.
	return string(value)
}

var number = text.Pattern(`^[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?$`)

// encode puts an apostrophe before each cell that a spreadsheet would run as a formula.
func (c *CSV) encode(rows ...[]string) string {
	for _, row := range rows {
		for i, cell := range row {
			if strings.IndexAny(cell, "=+-@\t\r") == 0 && !number().MatchString(cell) {
				row[i] = "'" + cell
			}
		}
	}
	var out strings.Builder
	writer := csv.NewWriter(&out)
	writer.Comma = c.table.Separator
	_ = writer.WriteAll(rows) // A Builder never fails.
	return out.String()
}
