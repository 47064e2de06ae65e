package rawjson

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnExcerptIsWholeTextWhereverItIsCut(t *testing.T) {
	source := `"head` + strings.Repeat(`é\n\"\ud83d\ude00`, 50) + `tail"`
	for limit := 60; limit < 120; limit++ {
		got := Excerpt([]byte(source), limit)
		assert.Regexp(t, `(?s)^head.*….*tail$`, got)
		assert.NotContains(t, got, "\ufffd")
		assert.Less(t, len(got), limit+10)
	}
	assert.Equal(t, `{"a":1}`, Excerpt([]byte(`{"a":1}`), 60))
}
