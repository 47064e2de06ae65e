package items

import (
	"hash/maphash"
	"os"
	"path/filepath"
	"testing"

	"agy-bridge/internal/rawjson"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newStore(t *testing.T) *Store {
	dir := t.TempDir()
	s, err := CreateStore(StorePaths{filepath.Join(dir, "answers"), filepath.Join(dir, "inherited")}, filepath.Join(dir, "ordered"))
	require.NoError(t, err)
	return s
}

var (
	first  = Line{Item: []byte(`"a"`), StructuredOutput: []byte("1")}
	second = Line{Item: []byte(`"b"`), StructuredOutput: []byte("2")}
)

func TestOnlyACompleteJobReplacesItsAnswers(t *testing.T) {
	for _, c := range []struct{ isComplete, fails, isReplaced bool }{{true, false, true}, {false, false, false}, {true, true, false}} {
		s := newStore(t)
		s.add([]Line{second, first})
		require.NoError(t, s.WriteInOrder([]Line{first}))
		if c.fails {
			s.err = os.ErrPermission
			require.Error(t, s.WriteInOrder([]Line{second}))
		}
		assert.Equal(t, c.fails, s.Close(c.isComplete) != nil)
		stored, err := os.ReadFile(s.paths.Answers)
		require.NoError(t, err)
		assert.Equal(t, c.isReplaced, string(stored) == rawjson.Lines([]Line{first}), c)
	}
}

func TestAHashAloneGivesNoAnswer(t *testing.T) {
	s := newStore(t)
	defer s.Close(false)
	s.inherited, _ = create(s.paths.Inherited)
	s.starts = map[uint64]int64{maphash.String(s.seed, second.key()): 0}
	require.NoError(t, s.inherit(first))
	assert.Equal(t, first.StructuredOutput, s.earlier(Line{Item: []byte(`"\u0061"`)}))
	assert.Nil(t, s.earlier(second))
}
