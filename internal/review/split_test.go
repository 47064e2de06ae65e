package review

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// randomFile returns one file's diff, in which each added line starts with its own number.
func randomFile(random *rand.Rand, name string) string {
	var s strings.Builder
	fmt.Fprintf(&s, "diff --git a/%[1]s b/%[1]s\n--- a/%[1]s\n+++ b/%[1]s\n", name)
	for hunk := range 1 + random.IntN(3) {
		line := 1 + hunk*10_000
		fmt.Fprintf(&s, "@@ -%d,1 +%d,1 @@\n", line+5, line)
		for range random.IntN([]int{5, 50, 900}[random.IntN(3)]) {
			width := random.IntN(40)
			if random.IntN(500) == 0 {
				width = random.IntN(2 * MinRoom)
			}
			if random.IntN(3) == 0 {
				s.WriteString("-diff --git removed\n")
				continue
			}
			fmt.Fprintf(&s, "+%d %s\n", line, strings.Repeat("é", width))
			line++
		}
	}
	return s.String()
}

func TestEveryByteIsInOnePart(t *testing.T) {
	resumed := regexp.MustCompile(`\A(?:.*\n){3}@@ -\d+ \+(\d+) @@ \(continued\)\n(?:-.*\n)*\+(\d+) `)
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		var files []string
		for i := range 1 + random.IntN(30) {
			files = append(files, randomFile(random, fmt.Sprint("f", i)))
		}
		diff, path := strings.Join(files, ""), filepath.Join(t.TempDir(), "diff")
		require.NoError(t, os.WriteFile(path, []byte(diff), 0o600))
		parts, err := Split(strings.NewReader(diff), MinRoom)
		require.NoError(t, err)

		var joined, all strings.Builder
		for _, part := range parts {
			content, err := part.Text(path)
			require.NoError(t, err)
			require.True(t, len(content) <= MinRoom && utf8.ValidString(content), seed)
			require.True(t, strings.HasPrefix(content, "diff --git a/f"), seed)
			if match := resumed.FindStringSubmatch(content); match != nil {
				assert.Equal(t, match[2], match[1], "the line number of a piece")
			}
			joined.WriteString(content[len(part.header):])
			all.WriteString(content + "\x00")
		}
		require.Equal(t, diff, joined.String(), seed)
		for _, file := range files {
			assert.True(t, len(file) > MinRoom || strings.Contains(all.String(), file), "a file that fits was cut")
			for line := range strings.Lines(file) {
				assert.True(t, len(line) < 200 || len(line) > MinRoom-200 || strings.Contains(all.String(), line), "a line that fits was cut")
			}
		}
	}
}
