package text

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRead(t *testing.T) {
	for _, saved := range []string{"aé", "\ufeffaé", "\xff\xfea\x00\xe9\x00", "\xfe\xff\x00a\x00\xe9"} {
		got, err := Read(strings.NewReader(saved), 3)
		require.NoError(t, err)
		assert.Equal(t, "aé", string(got))
	}
	_, err := Read(strings.NewReader("abcd"), 3)
	require.ErrorIs(t, err, ErrTooLong)
	_, err = Read(strings.NewReader("a\ncaf\xe9"), 9)
	require.ErrorContains(t, err, "line 2 is not UTF-8")
}

func TestClipKeepsBothEndsAndWholeCharacters(t *testing.T) {
	long := "<" + strings.Repeat("🎉é", 20) + ">"
	for limit := 10; limit < len(long); limit++ {
		clipped := Clip(long, limit)
		assert.LessOrEqual(t, len(clipped), limit)
		assert.True(t, utf8.ValidString(clipped))
		assert.Regexp(t, "^<.*….*>$", clipped)
	}
	assert.Equal(t, long, Clip(long, len(long)))
}

func TestPrintable(t *testing.T) {
	assert.Equal(t, "a\\u001b[2J\\u009b\\u202e\\u000d\té\n", Printable("a\x1b[2J\u009b\u202e\r\té\r\n"))
	assert.Equal(t, "a b\\u0007", Line(" a\n\tb\a", 20))
}

func TestLines(t *testing.T) {
	input := "\ufeffa \r\n\n" + strings.Repeat("x", 100) + "\n" + strings.Repeat("y", 20) + "\nlast"
	lines := NewLines(iotest.OneByteReader(strings.NewReader(input)), 20)
	var got []string
	for {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			line = []byte(err.Error())
		}
		got = append(got, string(line))
	}
	assert.Equal(t, []string{"a ", "too long", strings.Repeat("y", 20), "last"}, got)
}

func TestEnds(t *testing.T) {
	for _, size := range []int{0, 20, 21, 1000} {
		whole, ends := strings.Repeat("é", size/2)+"0123456789"[:size%10], NewEnds(20)
		for i := range len(whole) {
			_, _ = ends.Write([]byte{whole[i]})
		}
		assert.Equal(t, Clip(whole, 20), ends.String())
	}
}

func TestLongLinesOfAnyLengthFollowEachOther(t *testing.T) {
	var want []string
	for i, length := range []int{200_000, 70_000, 5, 300_000, 200_000, 65_536} {
		want = append(want, strings.Repeat(string(rune('a'+i)), length))
	}
	lines := NewLines(strings.NewReader(strings.Join(want, "\n")), 1<<20)
	for _, line := range want {
		got, err := lines.Next()
		require.NoError(t, err)
		require.Equal(t, line, string(got))
	}
}
