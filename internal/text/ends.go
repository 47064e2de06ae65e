package text

import "strings"

// Ends is a writer that keeps only the head and the tail of what it is given.
type Ends struct {
	limit      int
	head, tail []byte
}

// NewEnds returns an Ends that gives back at most limit bytes.
func NewEnds(limit int) *Ends { return &Ends{limit: limit} }

func (e *Ends) Write(p []byte) (int, error) {
	room := min(len(p), e.limit-len(e.head))
	e.head, e.tail = append(e.head, p[:room]...), append(e.tail, p[room:]...)
	if len(e.tail) > 4*e.limit {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-e.limit:]...)
	}
	return len(p), nil
}

// String returns valid UTF-8, with its middle cut out if it would be too long.
func (e *Ends) String() string {
	return Clip(strings.ToValidUTF8(string(e.head)+string(e.tail), "\uFFFD"), e.limit)
}
