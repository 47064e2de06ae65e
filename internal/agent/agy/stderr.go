package agy

import (
	"cmp"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

const (
	maxComplaintBytes = 2000
	maxWarnings       = 5
)

// notices is what agy's standard error has said during a turn. Lines are read as
// they come, so a flood cannot push one out and takes no memory.
type notices struct {
	alarms
	truncated       bool   // agy says that the response may be truncated.
	backgroundTasks bool   // agy waited for background tasks.
	denied          string // This is the permission that a tool lacked.
	complaint       string // This is the last error line.
	details         string // These are the lines after it.
	warnings        []string
	excerpt         agent.Excerpt
}

// alarms are the notices that show by themselves that a turn failed.
type alarms struct {
	timedOut         bool
	lostConversation bool
	agyError         *agyError // Only the last is kept.
}

// agyError is an AGY_ERROR line. Its "retryable" is left out because it is no guide.
type agyError struct {
	ShortError anyText `json:"short_error"`
	Message    anyText `json:"message"`
	Status     anyText `json:"status"`
	ErrorCode  anyText `json:"error_code"`
	Code       anyText `json:"code"`
	Reason     anyText `json:"reason"`
}

func (e *agyError) text() string { return string(cmp.Or(e.ShortError, e.Message)) }

var (
	complaintLine = text.Pattern(`^([Ee]rror: *)|^flags? provided but not defined|^invalid value .* for flag`)
	notFoundLine  = text.Pattern(`^warning: conversation ".*" not found`)
	deniedLine    = text.Pattern(`required the "([^"]+)" permission.* auto-denied`)
	waitingLine   = text.Pattern(`waiting .* for \d+ background task`)
	killedLine    = text.Pattern(`terminating \d+ background task`)
)

func (s *notices) read(line string) {
	if payload, ok := strings.CutPrefix(line, "AGY_ERROR:"); ok {
		s.agyError = &agyError{}
		if json.Unmarshal([]byte(payload), s.agyError, rawjson.Lenient) != nil || s.agyError.text() == "" {
			s.agyError.Message = anyText(strings.TrimSpace(payload))
		}
		return
	}
	s.excerpt.Add(line)
	s.truncated = s.truncated || strings.HasSuffix(line, "(response may be truncated)")
	switch complaint := complaintLine().FindStringSubmatch(line); {
	case strings.Contains(line, "[agy] print timeout after"):
		s.timedOut = true
	case notFoundLine().MatchString(line):
		s.lostConversation = true
	case deniedLine().MatchString(line):
		s.denied = deniedLine().FindStringSubmatch(line)[1]
	case waitingLine().MatchString(line):
		s.backgroundTasks = true
	case killedLine().MatchString(line):
		s.backgroundTasks = true
		s.warn("agy killed background tasks that were still running, so their work may be unfinished: " + line)
	case strings.HasPrefix(line, "warning:"):
		s.warn("agy " + line)
	case complaint != nil:
		s.complaint, s.details = strings.TrimPrefix(line, complaint[1]), ""
	case s.complaint != "" && len(s.details) < maxComplaintBytes:
		s.details += "\n  " + line
	}
}

func (s *notices) warn(warning string) {
	if len(s.warnings) < maxWarnings {
		s.warnings = append(s.warnings, text.Line(warning, 300))
	}
}

// stderr gathers notices for the goroutine that judges turns.
type stderr struct {
	mu      sync.Mutex
	notices notices
}

func (s *stderr) read(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notices.read(line)
}

func (s *stderr) snapshot() notices {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.notices
}

// nextTurn forgets a finished turn's notices, except alarms and the warnings that came too late for it.
func (s *stderr) nextTurn(judged notices) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notices = notices{alarms: s.notices.alarms, warnings: s.notices.warnings[len(judged.warnings):]}
}
