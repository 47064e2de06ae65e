package agy

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

// causes classifies agy's errors. To teach the bridge a new one, add a row.
//
// Statuses go before texts, since "429" turns up in ids and "timed out" in sign-in
// failures. 400 and gRPC 2 are missing because they say nothing.
var causes = agent.Causes{
	{Text: `^invalid model selection`, Code: fault.InvalidArgument, Hint: modelHint},
	{Text: `No capacity available`, Code: fault.Unavailable}, // Whatever its status, this is not the user's quota.
	{Status: `407`, Code: fault.AgyFailed, Hint: proxyHint},
	{Text: `proxy authentication required|x509: |certificate signed by unknown`, Code: fault.AgyFailed,
		Hint: proxyHint},
	{Text: `proxyconnect`, Code: fault.Unavailable, Hint: proxyHint},
	{Text: tokenLimit, Code: fault.OutputTooLarge},
	{Text: `stream input cancelled: context canceled`, Code: fault.Cancelled},

	{Status: `UNAUTHENTICATED|401|16`, Code: fault.Unauthenticated},
	{Status: `PERMISSION_DENIED|403|7`, Code: fault.AgyFailed,
		Hint: "Ask the user to check the Google account or project. This is not about the task."},
	{Status: `RESOURCE_EXHAUSTED|429|8`, Text: `quota|credit`, Code: fault.QuotaExhausted},
	{Status: `RESOURCE_EXHAUSTED|429|8`, Code: fault.Unavailable},
	{Status: `UNAVAILABLE|INTERNAL|DEADLINE_EXCEEDED|5\d\d|408|14|13|4`, Code: fault.Unavailable},

	{Text: `flags? provided but not defined|unknown setting`, Code: fault.AgyUnsupported},
	{Text: `authentication (required|failed|expired)|API key (not valid|expired)`, Code: fault.Unauthenticated},
	{Text: `please sign in|not (signed|logged) in`, Code: fault.Unauthenticated},
	{Text: `quota (reached|exceeded|exhausted)|exceeded your current quota|credits balance is too low`,
		Code: fault.QuotaExhausted},
	{Text: `requested model was not found`, Code: fault.InvalidArgument, Hint: modelHint},
	{Text: `(invalid|unknown|unsupported) (--)?(effort|agent)\b`, Code: fault.InvalidArgument},
	{Text: `for flag -(model|effort|agent)\b|\bagent "[^"]*" (was )?not found`, Code: fault.InvalidArgument},
	{Text: `request failed:|stream was interrupted|experiencing high traffic`, Code: fault.Unavailable},
	{Text: `connection (reset|refused)|no such host|network is unreachable|i/o timeout|TLS handshake timeout`,
		Code: fault.Unavailable},
	{Text: `Eligibility check failed:.*((Post|Get) "|EOF|deadline exceeded|no route)|failed to start conversation`,
		Code: fault.Unavailable},
	{Text: `^cannot start `, Code: fault.AgyNotFound},
}

const (
	tokenLimit = "exceeded the output token limit"

	modelHint = agent.ModelHint + " A model whose name ends in an effort takes no other effort."
	proxyHint = "Ask the user to check the proxy, its credentials and its certificate. " +
		"The request never reached Google."
)

// errorText is one account of an error.
type errorText struct{ status, code, text, details string }

// statusInText matches both wordings: the sign-in route's, and the API key route's.
var statusInText = text.Pattern(`(?s)\b([A-Z_]{4,}) \(code (\d+)\)|` +
	`\bError (\d+), Message: (?:.*Status: ([A-Z_]{4,}))?`)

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
func (e *evidence) cause() error {
	errorTexts := e.errorTexts()
	for _, said := range errorTexts {
		if row, found := causes.Find(said.text, said.status, said.code); found {
			return e.explain(row, said)
		}
	}

	var message string
	switch {
	case len(errorTexts) > 0:
		message = errorTexts[0].String()
	case e.result == nil:
		message = "agy ended without a result"
	default:
		message = strings.TrimSpace(fmt.Sprintf("agy's turn did not end well: %s %s",
			e.result.Status, e.result.FinishedReason))
	}
	return fault.New(fault.AgyFailed, "%s%s", message, e.stderr.excerpt.Postmortem(e.exit))
}

// explain adds to a known error what its code calls for.
func (e *evidence) explain(row agent.Cause, said errorText) error {
	wait := secondsToReset(said.text)
	switch row.Code {
	case fault.QuotaExhausted:
		return fault.Limited(said.String(), cmp.Or(wait, secondsToReset(e.resultError())))
	case fault.Unavailable:
		err := row.Explain(said.String())
		err.RetryAfterSeconds = wait
		return err
	case fault.InvalidArgument: // The lines that follow list what is on offer.
		return row.Explain(said.String() + said.details)
	case fault.AgyFailed:
		return row.Explain(said.String() + e.stderr.excerpt.Postmortem(e.exit))
	default:
		return row.Explain(said.String())
	}
}

func (r errorText) String() string {
	if label := cmp.Or(r.status, r.code); !strings.Contains(r.text, label) {
		return label + ": " + r.text
	}
	return r.text
}

var aboutSchema = text.Pattern(`(?i)invalid --json-schema|` +
	`(^400 |INVALID_ARGUMENT)(?s:.*)(function_declarations|schema|tools[\[.]|contains an invalid argument)`)

// isAboutSchema reports whether agy, or the model's API, would not take the schema.
func (r errorText) isAboutSchema() bool { return aboutSchema().MatchString(r.code + " " + r.String()) }

var resetsIn = text.Pattern(`(?i)(?:resets?|retry|try again) (?:in|after) (?:(\d+)d ?)?((?:[\d.]+ ?(?:h|ms|m|s) ?)*)`)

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
