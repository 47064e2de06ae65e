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

	"agy-bridge/internal/agent"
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
	hint         string // This replaces the code's usual hint.
}{
	{text: `^invalid model selection`, code: fault.InvalidArgument, hint: modelHint},
	{text: `No capacity available`, code: fault.Unavailable}, // Whatever its status, this is not the user's quota.
	{status: `407`, code: fault.AgyFailed, hint: proxyHint},
	{text: `proxy authentication required|x509: |certificate signed by unknown`, code: fault.AgyFailed, hint: proxyHint},
	{text: `proxyconnect`, code: fault.Unavailable, hint: proxyHint},
	{text: tokenLimit, code: fault.OutputTooLarge},
	{text: `stream input cancelled: context canceled`, code: fault.Cancelled},

	{status: `UNAUTHENTICATED|401|16`, code: fault.Unauthenticated},
	{status: `PERMISSION_DENIED|403|7`, code: fault.AgyFailed, hint: "Ask the user to check the Google account or project. This is not about the task."},
	{status: `RESOURCE_EXHAUSTED|429|8`, text: `quota|credit`, code: fault.QuotaExhausted},
	{status: `RESOURCE_EXHAUSTED|429|8`, code: fault.Unavailable},
	{status: `UNAVAILABLE|INTERNAL|DEADLINE_EXCEEDED|5\d\d|408|14|13|4`, code: fault.Unavailable},

	{text: `flags? provided but not defined|unknown setting`, code: fault.AgyUnsupported},
	{text: `authentication (required|failed|expired)|API key (not valid|expired)|please sign in|not (signed|logged) in`, code: fault.Unauthenticated},
	{text: `quota (reached|exceeded|exhausted)|exceeded your current quota|credits balance is too low`, code: fault.QuotaExhausted},
	{text: `requested model was not found`, code: fault.InvalidArgument, hint: modelHint},
	{text: `(invalid|unknown|unsupported) (--)?(effort|agent)\b|for flag -(model|effort|agent)\b|\bagent "[^"]*" (was )?not found`, code: fault.InvalidArgument},
	{text: `request failed:|stream was interrupted|experiencing high traffic`, code: fault.Unavailable},
	{text: `connection (reset|refused)|no such host|network is unreachable|i/o timeout|TLS handshake timeout`, code: fault.Unavailable},
	{text: `Eligibility check failed:.*((Post|Get) "|EOF|deadline exceeded|no route)|failed to start conversation`, code: fault.Unavailable},
	{text: `^cannot start `, code: fault.AgyNotFound},
}

const (
	tokenLimit = "exceeded the output token limit"

	modelHint = "Leave model and effort out, or pick a model from agy://status. A model whose name ends in an effort takes no other effort."
	proxyHint = "Ask the user to check the proxy, its credentials and its certificate. The request never reached Google."
)

// errorText is one account of an error.
type errorText struct{ status, code, text, details string }

// statusInText matches both wordings: the sign-in route's, and the API key route's.
var statusInText = agent.Pattern(`(?s)\b([A-Z_]{4,}) \(code (\d+)\)|\bError (\d+), Message: (?:.*Status: ([A-Z_]{4,}))?`)

// errorTexts lists agy's accounts of a failure, best first. AGY_ERROR stands alone,
// because the result's error can be left over from an earlier turn.
func (e *evidence) errorTexts() (errorTexts []errorText) {
	add := func(next errorText) {
		if inline := statusInText().FindStringSubmatch(next.text); inline != nil {
			next.status, next.code = cmp.Or(next.status, inline[1], inline[4]), cmp.Or(next.code, inline[2], inline[3])
		}
		if next.text != "" {
			errorTexts = append(errorTexts, next)
		}
	}
	if line := e.stderr.agyError; line != nil && line.Reason != "print_timeout" {
		add(errorText{status: string(line.Status), code: string(cmp.Or(line.ErrorCode, line.Code)), text: line.text()})
		return errorTexts
	}
	add(errorText{text: e.resultError()})
	if e.exit <= 128 { // A signal leaves agy no time to complain, so the line would be a child's.
		add(errorText{text: e.stderr.complaint, details: e.stderr.details})
	}
	return errorTexts
}

// cause names the error that ended the turn.
func (e *evidence) cause() *fault.Error {
	errorTexts := e.errorTexts()
	for _, said := range errorTexts {
		failure := classify(said)
		if failure == nil {
			continue
		}
		wait := secondsToReset(said.text)
		switch failure.Code {
		case fault.QuotaExhausted:
			failure = fault.Limited(failure.Message, cmp.Or(wait, secondsToReset(e.resultError())))
		case fault.Unavailable:
			failure.RetryAfterSeconds = wait
		case fault.AgyFailed:
			failure.Message += e.stderr.excerpt.Postmortem(e.exit)
		}
		return failure
	}

	var message string
	switch {
	case len(errorTexts) > 0:
		message = errorTexts[0].String()
	case e.result == nil:
		message = "agy ended without a result"
	default:
		message = strings.TrimSpace(fmt.Sprintf("agy's turn did not end well: %s %s", e.result.Status, e.result.FinishedReason))
	}
	return fault.New(fault.AgyFailed, "%s%s", message, e.stderr.excerpt.Postmortem(e.exit))
}

func classify(r errorText) *fault.Error {
	for _, row := range causes {
		whole := `^(` + row.status + `)$`
		if (row.status == "" || matches(whole, r.status) || matches(whole, r.code)) && matches(row.text, r.text) {
			if row.code == fault.InvalidArgument { // The lines that follow list what is on offer.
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

func (r errorText) String() string {
	if label := cmp.Or(r.status, r.code); !strings.Contains(r.text, label) {
		return label + ": " + r.text
	}
	return r.text
}

// isAboutSchema reports whether agy, or the model's API, would not take the schema.
func isAboutSchema(errorTexts []errorText) bool {
	const pattern = `invalid --json-schema|(^400 |INVALID_ARGUMENT)(?s:.*)(function_declarations|schema|tools[\[.]|contains an invalid argument)`
	return slices.ContainsFunc(errorTexts, func(r errorText) bool { return matches(pattern, r.code+" "+r.String()) })
}

var resetsIn = agent.Pattern(`(?i)(?:resets?|retry|try again) (?:in|after) (?:(\d+)d ?)?((?:[\d.]+ ?(?:h|ms|m|s) ?)*)`)

// secondsToReset returns 0 only if the text names no time.
func secondsToReset(text string) int {
	match := resetsIn().FindStringSubmatch(text)
	if match == nil || match[1]+match[2] == "" {
		return 0
	}
	days, _ := strconv.Atoi(match[1])
	rest, _ := time.ParseDuration(strings.ReplaceAll(match[2], " ", ""))
	return max(1, days*24*60*60+int(math.Ceil(rest.Seconds())))
}
