package agy

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"agy-bridge/internal/fault"
)

// causes classifies agy's errors. To teach the bridge a new one, add a row.
//
// The first row that matches wins. Both patterns ignore case, and an empty one
// matches anything. status is matched against the status name and the code, each
// whole. Statuses go before texts, since "429" turns up in ids and "timed out" in
// sign-in failures. 400 and gRPC 2 are missing because they say nothing.
var causes = []struct {
	status, text string
	code         fault.Code
	hint         string // replaces the code's usual one
}{
	{text: `^invalid model selection`, code: fault.InvalidArgument, hint: modelHint},
	{text: `No capacity available`, code: fault.Unavailable}, // whatever its status, this is not the user's quota

	{status: `UNAUTHENTICATED|401|16`, code: fault.Unauthenticated},
	{status: `PERMISSION_DENIED|403|7`, code: fault.AgyFailed, hint: "This is about the Google account or project, not the task. Show the user the message."},
	{status: `RESOURCE_EXHAUSTED|429|8`, code: fault.QuotaExhausted},
	{status: `UNAVAILABLE|INTERNAL|DEADLINE_EXCEEDED|5\d\d|408|14|13|4`, code: fault.Unavailable},

	{text: `flags? provided but not defined|unknown setting`, code: fault.AgyUnsupported},
	{text: `authentication (required|failed|expired)|API key (not valid|expired)|please sign in|not (signed|logged) in`, code: fault.Unauthenticated},
	{text: `quota (reached|exceeded|exhausted)|exceeded your current quota|credits balance is too low`, code: fault.QuotaExhausted},
	{text: `requested model was not found`, code: fault.InvalidArgument, hint: modelHint},
	{text: `(invalid|unknown|unsupported) (--)?(effort|agent)\b|for flag -(model|effort|agent)\b|\bagent "[^"]*" (was )?not found`, code: fault.InvalidArgument},
	{text: `request failed:|stream was interrupted|experiencing high traffic`, code: fault.Unavailable},
	{text: `connection (reset|refused)|no such host|network is unreachable|i/o timeout|TLS handshake timeout`, code: fault.Unavailable},
	{text: `^cannot start `, code: fault.AgyNotFound},
}

const modelHint = "Leave model and effort out, or pick a model from agy://status. A model whose name ends in an effort takes no other effort."

// report is one account of an error.
type report struct{ status, code, text, details string }

var statusInText = regexp.MustCompile(`\b([A-Z_]{4,}) \(code (\d+)\)`)

// said lists agy's accounts of a failure, best first. AGY_ERROR stands alone,
// because the result's error can be left over from an earlier turn.
func (r *record) said() (reports []report) {
	add := func(next report) {
		if inline := statusInText.FindStringSubmatch(next.text); inline != nil {
			next.status, next.code = cmp.Or(next.status, inline[1]), cmp.Or(next.code, inline[2])
		}
		if next.text != "" {
			reports = append(reports, next)
		}
	}
	if e := r.stderr.agyError; e != nil && e.Reason != "print_timeout" {
		add(report{status: string(e.Status), code: string(cmp.Or(e.ErrorCode, e.Code)), text: e.text()})
		return reports
	}
	add(report{text: r.lastError()})
	if signalled := r.exit > 128; !signalled { // or it never got to complain, and the line is a child's
		add(report{text: r.stderr.complaint, details: r.stderr.details})
	}
	return reports
}

// cause names the error that broke the turn.
func (r *record) cause() *fault.Error {
	reports := r.said()
	for _, report := range reports {
		if failure := classify(report); failure != nil {
			switch failure.Code {
			case fault.QuotaExhausted:
				failure.RetryAfterSeconds = secondsToReset(report.text + "\n" + r.lastError())
			case fault.AgyFailed:
				failure.Message += r.postmortem()
			}
			return failure
		}
	}

	var message string
	switch {
	case len(reports) > 0:
		message = reports[0].String()
	case r.result == nil:
		message = "agy ended without a result"
	default:
		message = strings.TrimSpace(fmt.Sprintf("agy's turn did not end well: %s %s", r.result.Status, r.result.FinishedReason))
	}
	return fault.New(fault.AgyFailed, "%s%s", message, r.postmortem())
}

// postmortem gives the exit status and the end of stderr.
func (r *record) postmortem() (s string) {
	if r.exit != 0 {
		s = fmt.Sprintf(" (exit status %d)", r.exit)
	}
	if tail := strings.TrimSpace(r.stderr.tail); tail != "" {
		s += "\nstderr: " + tail
	}
	return s
}

func classify(r report) *fault.Error {
	for _, row := range causes {
		whole := `^(` + row.status + `)$`
		if (row.status == "" || matches(whole, r.status) || matches(whole, r.code)) && matches(row.text, r.text) {
			if row.code == fault.InvalidArgument { // the lines that follow list what is on offer
				r.text += r.details
			}
			failure := fault.New(row.code, "%s", r)
			failure.Hint = cmp.Or(row.hint, failure.Hint)
			return failure
		}
	}
	return nil
}

// matches compiles on demand: failures are rare, and start-up is not.
func matches(pattern, s string) bool { return regexp.MustCompile(`(?i)` + pattern).MatchString(s) }

func (r report) String() string {
	if label := cmp.Or(r.status, r.code); !strings.Contains(r.text, label) {
		return label + ": " + r.text
	}
	return r.text
}

// refusal recognises the errors that a different launch can avoid.
func refusal(reports []report) NotRun {
	said := func(pattern string) bool {
		return slices.ContainsFunc(reports, func(r report) bool { return matches(pattern, r.code+" "+r.String()) })
	}
	switch {
	case said(`provided but not defined:.* -settings\b`):
		return SettingsRefused
	case said(`invalid --json-schema|(^400 |INVALID_ARGUMENT)(?s:.*)(function_declarations|schema|tools[\[.]|contains an invalid argument)`):
		return SchemaRefused
	default:
		return 0
	}
}

var resetsIn = regexp.MustCompile(`(?i)(?:resets?|retry) (?:in|after) (?:(\d+)d ?)?((?:[\d.]+(?:h|ms|m|s) ?)*)`)

func secondsToReset(text string) int {
	match := resetsIn.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	days, _ := strconv.Atoi(match[1])
	rest, _ := time.ParseDuration(strings.ReplaceAll(match[2], " ", ""))
	return days*24*60*60 + int(math.Ceil(rest.Seconds()))
}
