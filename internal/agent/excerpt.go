package agent

import (
	"fmt"
	"strings"

	"agy-bridge/internal/text"
)

const (
	maxLeadBytes = 400
	maxTailBytes = 2000
)

// Excerpt keeps what matters of a standard error, however long: its first line, the line
// on which a crash report starts, and its end. The stack below a crash would push the others out.
type Excerpt struct{ first, crash, tail string }

// Add takes in a line.
func (e *Excerpt) Add(line string) {
	if e.first == "" {
		e.first = text.Clip(line, maxLeadBytes)
	}
	if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") ||
		strings.Contains(line, "' panicked at ") {
		e.crash = text.Clip(line, maxLeadBytes)
	}
	e.tail += line + "\n"
	e.tail = e.tail[max(0, len(e.tail)-maxTailBytes):]
}

func (e Excerpt) String() string {
	excerpt := strings.TrimSpace(strings.ToValidUTF8(e.tail, ""))
	for _, lead := range []string{e.crash, e.first} {
		if !strings.Contains(excerpt, lead) {
			excerpt = lead + "\n…\n" + excerpt
		}
	}
	return excerpt
}

// Postmortem ends the message about an agent that failed, with its exit status and this excerpt.
func (e Excerpt) Postmortem(status int) (s string) {
	if status != 0 {
		s = fmt.Sprintf(" (exit status %d)", status)
	}
	if excerpt := e.String(); excerpt != "" {
		s += "\nstderr: " + excerpt
	}
	return s
}
