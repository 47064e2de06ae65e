package agy

import (
	"cmp"
	"regexp"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"agy-bridge/internal/text"
)

const (
	maxTailBytes = 2000
	maxWarnings  = 5
)

// signs is what agy's standard error has said during a turn. Lines are read as
// they come, so a flood cannot push a sign out and takes no memory.
type signs struct {
	alarms
	truncated       bool   // agy says that the response may be
	backgroundTasks bool   // agy waited for some, and says at its exit if they never finished
	denied          string // the permission that a tool lacked
	complaint       string // the last error line
	details         string // the lines after it
	warnings        []string
	tail            string
}

// alarms are the signs that show by themselves that a turn failed.
type alarms struct {
	timedOut         bool
	lostConversation bool
	agyError         *agyError // the last
}

// agyError is an AGY_ERROR line. Its "retryable" is left out because it is no guide.
type agyError struct {
	ShortError loose `json:"short_error"`
	Message    loose `json:"message"`
	Status     loose `json:"status"`
	ErrorCode  loose `json:"error_code"`
	Code       loose `json:"code"`
	Reason     loose `json:"reason"`
}

func (e *agyError) text() string { return string(cmp.Or(e.ShortError, e.Message)) }

var (
	complaintLine = regexp.MustCompile(`^([Ee]rror: *)|^flags? provided but not defined|^invalid value .* for flag`)
	notFoundLine  = regexp.MustCompile(`^warning: conversation ".*" not found`)
	deniedLine    = regexp.MustCompile(`required the "([^"]+)" permission.* auto-denied`)
	waitingLine   = regexp.MustCompile(`waiting .* for \d+ background task`)
	killedLine    = regexp.MustCompile(`terminating \d+ background task`)
)

func (s *signs) read(line string) {
	if payload, ok := strings.CutPrefix(line, "AGY_ERROR:"); ok {
		s.agyError = &agyError{}
		if json.Unmarshal([]byte(payload), s.agyError, lenient) != nil || s.agyError.text() == "" {
			s.agyError.Message = loose(strings.TrimSpace(payload))
		}
		return
	}
	s.tail += line + "\n"
	s.tail = s.tail[max(0, len(s.tail)-maxTailBytes):]
	s.truncated = s.truncated || strings.HasSuffix(line, "(response may be truncated)")
	switch complaint := complaintLine.FindStringSubmatch(line); {
	case strings.Contains(line, "[agy] print timeout after"):
		s.timedOut = true
	case notFoundLine.MatchString(line):
		s.lostConversation = true
	case deniedLine.MatchString(line):
		s.denied = deniedLine.FindStringSubmatch(line)[1]
	case waitingLine.MatchString(line):
		s.backgroundTasks = true
	case killedLine.MatchString(line):
		s.warn("agy killed background tasks that were still running, so their work may be unfinished: " + line)
	case strings.HasPrefix(line, "warning:"):
		s.warn("agy " + line)
	case complaint != nil:
		s.complaint, s.details = strings.TrimPrefix(line, complaint[1]), ""
	case s.complaint != "" && len(s.details) < maxTailBytes:
		s.details += "\n" + line
	}
}

func (s *signs) warn(warning string) {
	if len(s.warnings) < maxWarnings {
		s.warnings = append(s.warnings, text.Line(warning, 300))
	}
}

// stderr gathers signs for the goroutine that judges turns.
type stderr struct {
	mu    sync.Mutex
	signs signs
}

func (s *stderr) read(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signs.read(line)
}

func (s *stderr) snapshot() signs {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.signs
}

// nextTurn forgets a finished turn's signs, except alarms and the warnings that came too late for it.
func (s *stderr) nextTurn(judged signs) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signs = signs{alarms: s.signs.alarms, warnings: s.signs.warnings[len(judged.warnings):]}
}
