package agy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer/answertest"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/rawjson"
)

// replay judges a finished turn from its output. Whole runs are in golden/.
func replay(stdout, stderr string, opening bool) (agent.Turn, *evidence) {
	e := &evidence{typed: true, opening: opening}
	for line := range strings.Lines(stdout) {
		if cleaned := agent.WithoutEscapes([]byte(line)); e.result == nil && len(cleaned) > 0 {
			e.add(parseEvent(cleaned))
		}
	}
	for line := range strings.SplitSeq(stderr, "\n") {
		e.stderr.read(line)
	}
	return e.judge(), e
}

func TestCauses(t *testing.T) {
	for stderr, want := range map[string]fault.Code{
		`AGY_ERROR: {"short_error":"no","error_code":16,"code_kind":"grpc"}`:                          fault.Unauthenticated,
		`AGY_ERROR: {"short_error":"API key not valid","status":"INVALID_ARGUMENT","error_code":400}`: fault.Unauthenticated,
		`AGY_ERROR: {"message":"slow down","code":"429"}`:                                             fault.Unavailable,
		`AGY_ERROR: {"short_error":"No capacity available for model m","error_code":429}`:             fault.Unavailable,
		`AGY_ERROR: {"short_error":"oops","error_code":502,"retryable":false}`:                        fault.Unavailable,
		`AGY_ERROR: {"short_error":"job 429 timed out","error_code":400,"retryable":true}`:            fault.AgyFailed,
		`AGY_ERROR: {"short_error":"The stream was interrupted.","error_code":2}`:                     fault.Unavailable,
		`AGY_ERROR: {"short_error":"cut off`:                                                          fault.AgyFailed,
		`error: PERMISSION_DENIED (code 403): quota exceeded for project`:                             fault.AgyFailed,
		`error: NOT_FOUND (code 404): The requested model was not found`:                              fault.InvalidArgument,
		`Error: Your AI credits balance is too low to continue.`:                                      fault.QuotaExhausted,
		`error: Error 429, Message: Check your quota., Status: RESOURCE_EXHAUSTED`:                    fault.QuotaExhausted,
		`Error: Authentication expired.`:                                                              fault.Unauthenticated,
		`Error: agent "critic" not found`:                                                             fault.InvalidArgument,
		`invalid value "max" for flag -effort: unsupported`:                                           fault.InvalidArgument,
		`Error: unknown setting "agentMode"`:                                                          fault.AgyUnsupported,
		`Error: context canceled`:                                                                     fault.Cancelled,
		`Error: failed to start conversation`:                                                         fault.Unavailable,
		`error: Eligibility check failed: this account is not eligible`:                               fault.AgyFailed,
		`debug: quota reached 10 percent`:                                                             fault.AgyFailed,
	} {
		turn, _ := replay("", stderr, true)
		require.Error(t, turn.Err, stderr)
		assert.Equal(t, want, fault.CodeOf(turn.Err), stderr)
	}
}

func TestSecondsToReset(t *testing.T) {
	for text, want := range map[string]int{"Resets in 2h26m13s.": 8773, "Resets in 1d 2h.": 93600, "Please retry in 1.2s.": 2, "Resets in a while.": 0} {
		assert.Equal(t, want, secondsToReset(text), text)
	}
}

func TestStderrTakesBoundedMemory(t *testing.T) {
	_, e := replay("", strings.Repeat("warning: again\nerror: and again\nwith details\n", 5000), true)
	assert.Len(t, e.stderr.warnings, maxWarnings)
	assert.Less(t, len(e.stderr.excerpt.String()), 3000)
}

// stepShapes are the steps that random turns are made of.
var stepShapes = []string{
	`"state":"DONE","step_type":"agent_response","text_delta":"TEXT\n"`, `"state":"DONE","step_type":"agent_response","text_delta":"TEXT\n"`,
	`"state":"ACTIVE","step_type":"agent_response","text_delta":"TEXT\n"`, `"state":"DONE","step_type":"agent_response"`,
	`"state":"DONE","step_type":"finish"`, `"state":"DONE","step_type":"error_message"`,
	`"state":"DONE","step_type":"tool","tool_name":"run_command","tool_info":{"output":"x"}`, `"state":"ACTIVE","step_type":"tool","tool_name":"run_command"`,
	`"state":"ERROR","step_type":"tool","tool_name":"read_file","tool_info":{"error":{"message":"Permission denied for read_file(a)"}}`,
}

func stepLine(conversation string, index int, shape, text string) string {
	return fmt.Sprintf(`{"event":"step_update","step_update":{"conversation_id":%q,"step_index":%d,%s}}`, conversation, index, strings.Replace(shape, "TEXT", text, 1))
}

// TestIntrudersChangeNothing adds events that are not a turn's own to random turns. As
// agy does, the result then joins the intruders' text with the turn's.
func TestIntrudersChangeNothing(t *testing.T) {
	const input = 100 // This is the index of the turn's user_input step.
	r, successes := rand.New(rand.NewPCG(7, 8)), 0
	for range 3000 {
		lines := []string{`{"event":"init","conversation_id":"ours"}`, stepLine("ours", input, `"state":"DONE","step_type":"user_input"`, "")}
		for i := range r.IntN(5) {
			lines = append(lines, stepLine("ours", input+1+i, answertest.Pick(r, stepShapes...), fmt.Sprint("ours ", i)))
		}
		ending := answertest.Pick(r, `"status":"SUCCESS"`, `"status":"SUCCESS"`, `"status":"SUCCESS","finished_reason":"print_timeout"`,
			`"status":"ERROR","finished_reason":"error","error":"INVALID_ARGUMENT (code 400): bad schema"`)
		judge := func(lines []string) (agent.Turn, bool) {
			var response strings.Builder
			for _, line := range lines {
				if e := parseEvent(agent.WithoutEscapes([]byte(line))); e.step != nil {
					response.WriteString(e.step.Text)
				}
			}
			result := fmt.Sprintf(`{"event":"result","result":{"conversation_id":"ours",%s,"response":%q,"structured_output":{"n":1}}}`, ending, &response)
			turn, e := replay(strings.Join(lines, "\n")+"\n"+result, "", false)
			return turn, e.refusedSchema(turn)
		}

		mixed := slices.Clone(lines)
		for range 1 + r.IntN(4) {
			at, shape := 1+r.IntN(len(mixed)), answertest.Pick(r, append(stepShapes, `"state":"DONE","step_type":"user_input"`)...)
			if r.IntN(8) == 0 {
				mixed[at-1] = answertest.Pick(r, "\x1b[2K", "\x1b]0;agy\a") + mixed[at-1]
				continue
			}
			mixed = slices.Insert(mixed, at, answertest.Pick(r,
				stepLine("ours", r.IntN(input), shape, "earlier"), stepLine("theirs", r.IntN(2*input), shape, "theirs"),
				stepLine("ours", r.IntN(2*input), `"state":"DONE","step_type":"daydream"`, ""),
				`{"event":"result","result":{"conversation_id":"theirs","status":"SUCCESS","response":"theirs"}}`, `{"event":"init","conversation_id":"theirs"}`,
				`{"status":"SUCCESS","response":"a child's"}`, "An update is ready.",
			))
		}

		want, wouldResend := judge(lines)
		got, resends := judge(mixed)
		stream := strings.Join(mixed, "\n") + "\n" + ending
		require.False(t, resends && !wouldResend, stream)
		require.False(t, want.Err != nil && got.Err == nil, stream)
		require.Equal(t, want.Tools, got.Tools, stream)
		if want.Err == nil && !strings.Contains(strings.Join(lines, ""), `"ACTIVE","step_type":"agent_response"`) { // Unclosed text stands only on the result's word.
			successes++
			require.NoError(t, got.Err, stream)
			require.Equal(t, want.Reply, got.Reply, stream)
		}
	}
	assert.Greater(t, successes, 300)
}

func FuzzStream(f *testing.F) {
	const (
		begin  = `{"event":"init","conversation_id":"c","init":{"permission_mode":"x"}}` + "\n" + `{"event":"step_update","step_update":{"step_index":0,"step_type":"user_input"}}` + "\n"
		tool   = `{"event":"step_update","step_update":{"step_index":1,"state":"ERROR","step_type":"tool","tool_name":"edit_file","tool_info":{"parameters":{"Path":"a"},"output":"o","error":{"message":"Permission denied for command(ls)"}}}}` + "\n"
		speak  = `{"event":"step_update","step_update":{"step_index":2,"state":"DONE","step_type":"agent_response","text_delta":"hi","usage":{"total_tokens":1}}}` + "\n"
		finish = `{"event":"step_update","step_update":{"step_index":3,"state":"DONE","step_type":"finish"}}` + "\n"
	)
	f.Add(begin+speak+finish+`{"event":"result","result":{"status":"SUCCESS","response":"hi","structured_output":{"a":1}}}`, "warning: w")
	f.Add(begin+tool+speak+`{"event":"result","result":{"status":"ERROR","error":"interrupted","denied_actions":[{"action":"command"}]}}`, "error: e\nmore")
	f.Add(`{"status":"SUCCESS","response":"hi","finished_reason":"print_timeout"}`, `AGY_ERROR: {"short_error":"Resets in 1d2h","error_code":429}`)
	f.Fuzz(func(t *testing.T, stdout, stderr string) {
		turn, e := replay(stdout, stderr, false)
		if turn.Err != nil {
			require.False(t, e.isClean(turn))
			require.Contains(t, fault.Codes(), fault.CodeOf(turn.Err))
			require.NotEmpty(t, fault.From(turn.Err).Message)
			require.GreaterOrEqual(t, fault.From(turn.Err).RetryAfterSeconds, 0)
			return
		}
		require.True(t, strings.TrimSpace(turn.Reply.Text) != "" || turn.Reply.Structured != nil, "a success needs an answer")
		require.True(t, turn.Reply.Structured == nil || e.steps.finished && turn.Reply.Structured.IsValid(rawjson.Lenient), "structured output must be this turn's")
		require.NotContains(t, "\n"+stderr, "\nAGY_ERROR:")

		// No part of the output that stops short of its result is a success.
		if !strings.Contains(stdout[:len(stdout)/2], "status") && !strings.Contains(stdout, `\u`) {
			cut, _ := replay(stdout[:len(stdout)/2], stderr, false)
			require.Error(t, cut.Err)
		}
	})
}

func TestTheFiltersNoticeIsToldFromAQuoteOfIt(t *testing.T) {
	const notice = "This request was blocked by Gemini's filters. They can occasionally trigger by mistake. Read [more](https://example.com)."
	for text, want := range map[string]bool{
		notice + "\n": true, "The first step is" + notice: true, notice + "\n\nAnything else?": true,
		"The prompt could not be submitted. The prompt contains sensitive words.": true,
		"The log says:\n" + notice + "\nSo the job failed.":                       false, `{"cause":"` + notice + `"}`: false,
		"It begins.\nThis request was blocked by Gemini's filters.\n\nPlease try again.": true,
	} {
		assert.Equal(t, want, filterNotice().MatchString(text), text)
	}
}
