package items

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"agy-bridge/internal/fault"
)

// readAll returns a file's items as an array.
func readAll(t *testing.T, name string, content io.Reader) (string, error) {
	spool, err := os.Create(filepath.Join(t.TempDir(), "spool"))
	require.NoError(t, err)
	defer spool.Close()
	source, err := FromFile(t.Context(), content, name, spool, func() {})
	if err != nil {
		return "", err
	}
	var all []string
	for item, err := source.next(); !errors.Is(err, io.EOF); item, err = source.next() {
		require.NoError(t, err)
		all = append(all, string(item.JSON))
	}
	assert.Len(t, all, source.Total)
	return "[" + strings.Join(all, ",") + "]", nil
}

func TestATableHoweverItWasSaved(t *testing.T) {
	const clean = "id,text\n007,\" two\nlines, \"\"é\"\"\"\n8\n"
	wide, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(strings.Replace(clean, ",", "\t", 2))
	require.NoError(t, err)
	for name, content := range map[string]string{
		"clean.csv": clean, "CRLF.CSV": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "cr.csv": strings.ReplaceAll(clean, "\n", "\r"),
		"semicolons.csv": strings.Replace(clean, ",", ";", 2), "wide.tsv": wide, "declared.tsv": "sep=,\r\n" + clean,
		"blank.csv": "\n,\n" + clean + " , \n\n", "padded.csv": strings.Replace(clean, "text", "text,,", 1) + ",,,",
	} {
		for _, r := range []io.Reader{strings.NewReader(content), iotest.OneByteReader(strings.NewReader(content))} {
			got, err := readAll(t, name, r)
			require.NoError(t, err, name)
			assert.JSONEq(t, `[{"id":"007","text":" two\nlines, \"é\""},{"id":"8","text":""}]`, got, name)
		}
	}
}

func TestABadFileNamesItsLine(t *testing.T) {
	for content, want := range map[string]string{
		"Tickets\na,b\n1,2\n":                        "line 2 has a value in column 2",
		"Tickets\n\na;b\n1;2\n":                      "line 3 has a value in column 2",
		"sep=;\na;;b\n1;2;3\n":                       "line 3 has a value in column 2",
		"May, 2026\na;b\n1;2\n":                      "line 2 has a value in column 2",
		"a,b,a\n":                                    `line 1, the header, has the name "a" twice`,
		"a\n1\n\"open\n2\n":                          "line 3 has bad quoting",
		"a\n5\" disk\n":                              "line 2 has bad quoting",
		"a\n1\ncaf\xe9\n":                            "line 3 is not UTF-8",
		"a\x00\n\x001\x00":                           "line 1 has a NUL",
		"a\n\"" + strings.Repeat("x\n", maxRowBytes): "line 2 is over 16 MiB",
	} {
		_, err := readAll(t, "a.csv", strings.NewReader(content))
		require.ErrorContains(t, err, want)
	}
	_, err := readAll(t, "lines.txt", strings.NewReader("a,\"b\n\ncaf\xe9\n"))
	require.ErrorContains(t, err, "line 3 is not UTF-8")
}

func TestWhatLooksLikeATable(t *testing.T) {
	for lines, want := range map[[2]string]bool{
		{"id,text", `7,"a, b`}: true, {"a\tb", "1\t2"}: true, {"sep=;", "a;b"}: true,
		{"Hello, you", "Well, then"}: false, {`{"a":1,"b":2}`, `{"a":3,"b":4}`}: false, {"a.go", "b.go"}: false,
	} {
		assert.Equal(t, want, looksLikeTable(lines[0], lines[1]), lines)
	}
}

func TestCSV(t *testing.T) {
	c := NewCSV(&Table{Columns: []string{"=id", "kind"}, Separator: ';', HasBOM: true}, []string{"kind", "error", "tags"})
	assert.Equal(t, "\ufeff'=id;kind;answer.kind;answer.error;tags;error\n", c.Header())
	assert.Equal(t, "-1,5;'@a;'-x;-2e3;\"[\"\"a\"\",null]\";\n'+1+1;\"a;b\";;;;timeout: slow\n", c.Rows([]Line{
		{Item: []byte(`{"=id":"-1,5","kind":"@a"}`), StructuredOutput: []byte(`{"tags":["a", null],"kind":"-x","error":-2e3}`)},
		{Item: []byte(`{"=id":"+1+1","kind":"a;b"}`), Error: fault.New(fault.Timeout, "slow")},
	}))
	c = NewCSV(nil, nil)
	assert.Equal(t, "item,answer,error\n'\ta,true,\n", c.Header()+c.Rows([]Line{{Item: []byte(`"\ta"`), StructuredOutput: []byte("true")}}))
}

func TestTheSeparatorIsTheOneThatTheRowsAgreeOn(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"a.csv", "net, EUR;gross, EUR\n1,5;2,5\n", `[{"net, EUR":"1,5","gross, EUR":"2,5"}]`},
		{"a.csv", "a;b,c\n1,2\n", `[{"a;b":"1","c":"2"}]`},
		{"a.csv", "text\nslow; very\nbroken; again\n", `[{"text":"slow; very"},{"text":"broken; again"}]`},
		{"a.csv", "text\nslow;\nbroken;\n", `[{"text":"slow;"},{"text":"broken;"}]`},
		{"a.csv", "sep=|\r\na|b\r1|2\n3\r", `[{"a":"1","b":"2"},{"a":"3","b":""}]`},
		{"a.csv", "a,b,size (w;h)\nx,1\n", `[{"a":"x","b":"1","size (w;h)":""}]`},
		{"a.csv", "a;last, first;c\nx;Doe, J\n", `[{"a":"x","last, first":"Doe, J","c":""}]`},
		{"a.csv", "a,b,c\nx,1;2\ny,3;4\n", `[{"a":"x","b":"1;2","c":""},{"a":"y","b":"3;4","c":""}]`},
		{"a.csv", "a; b\n1; 2\n", `[{"a":"1"," b":" 2"}]`},
		{"a.tsv", "name, first\nMeier, Jo\n", `[{"name, first":"Meier, Jo"}]`},
	} {
		got, err := readAll(t, c.name, strings.NewReader(c.content))
		require.NoError(t, err, c.content)
		assert.JSONEq(t, c.want, got)
	}
}
