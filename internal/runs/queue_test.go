package runs

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func ready(tickets ...*ticket) (all []bool) {
	for _, t := range tickets {
		all = append(all, isClosed(t.ready))
	}
	return all
}

func TestAQueueServesInOrder(t *testing.T) {
	q := queue{capacity: 2}
	first, second, third, fourth, other := q.join("a"), q.join("a"), q.join("a"), q.join("a"), q.join("b")
	assert.Equal(t, []bool{true, false, false, true}, ready(second, third, fourth, other))
	third.leave()
	assert.Equal(t, []bool{false}, ready(fourth), "one that was only waiting makes no room")
	first.leave()
	first.leave()
	assert.Equal(t, []bool{true}, ready(fourth))
}

func TestATicketKeepsItsPlaceWhenItNarrows(t *testing.T) {
	q := queue{capacity: 1}
	a, b := treeKey(filepath.FromSlash("/a")), treeKey(filepath.FromSlash("/b"))
	undecided, same, sibling := q.join(treeKey(string(filepath.Separator))), q.join(a), q.join(b)
	assert.Equal(t, []bool{true, false, false}, ready(undecided, same, sibling))
	undecided.narrow(a)
	assert.Equal(t, []bool{false, true}, ready(same, sibling))
}

func TestATreeExcludesThoseAboveAndInsideIt(t *testing.T) {
	s := open(t, t.TempDir(), time.Hour)
	lock := func(dir string) (func(), error) {
		return s.lock(t.Context(), []lockKey{treeKey(filepath.FromSlash(dir))}, func() error { return context.Canceled })
	}
	release, err := lock("/src/app")
	require.NoError(t, err)
	defer release()
	for dir, waits := range map[string]bool{"/src": true, "/src/app": true, "/src/app/a/b": true, "/src/app2": false, "/app": false} {
		release, err := lock(dir)
		assert.Equal(t, waits, err != nil, dir)
		if err == nil {
			release()
		}
	}
}
