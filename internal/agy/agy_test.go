package agy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/fault"
)

// replay judges a finished turn from its output. Whole runs are in golden/.
func replay(stdout, stderr string, opening bool) (Turn, *record) {
	r := &record{work: &Work{}, silentTools: map[string]bool{}, typed: true, opening: opening}
	events := make(chan event)
	go readEvents(strings.NewReader(stdout), events)
	for e := range events {
		if r.result == nil {
			r.add(e)
		}
	}
	var said signs
	for line := range strings.SplitSeq(stderr, "\n") {
		said.read(line)
	}
	r.addSigns(said)
	return r.judge(), r
}

func TestCauses(t *testing.T) {
	for stderr, want := range map[string]fault.Code{
		`AGY_ERROR: {"short_error":"no","error_code":16,"code_kind":"grpc"}`:                          fault.Unauthenticated,
		`AGY_ERROR: {"short_error":"API key not valid","status":"INVALID_ARGUMENT","error_code":400}`: fault.Unauthenticated,
		`AGY_ERROR: {"message":"slow down","code":"429"}`:                                             fault.QuotaExhausted,
		`AGY_ERROR: {"short_error":"No capacity available for model m","error_code":429}`:             fault.Unavailable,
		`AGY_ERROR: {"short_error":"oops","error_code":502,"retryable":false}`:                        fault.Unavailable,
		`AGY_ERROR: {"short_error":"job 429 timed out","error_code":400,"retryable":true}`:            fault.AgyFailed,
		`AGY_ERROR: {"short_error":"The stream was interrupted.","error_code":2}`:                     fault.Unavailable,
		`AGY_ERROR: {"short_error":"cut off`:                                                          fault.AgyFailed,
		`error: PERMISSION_DENIED (code 403): quota exceeded for project`:                             fault.AgyFailed,
		`error: NOT_FOUND (code 404): The requested model was not found`:                              fault.InvalidArgument,
		`Error: Your AI credits balance is too low to continue.`:                                      fault.QuotaExhausted,
		`Error: Authentication expired.`:                                                              fault.Unauthenticated,
		`Error: agent "critic" not found`:                                                             fault.InvalidArgument,
		`invalid value "max" for flag -effort: unsupported`:                                           fault.InvalidArgument,
		`Error: unknown setting "agentMode"`:                                                          fault.AgyUnsupported,
		`Error: context canceled`:                                                                     fault.Cancelled,
		`debug: quota reached 10 percent`:                                                             fault.AgyFailed,
	} {
		turn, _ := replay("", stderr, true)
		require.NotNil(t, turn.Err, stderr)
		assert.Equal(t, want, turn.Err.Code, stderr)
	}
}

func TestSecondsToReset(t *testing.T) {
	for text, want := range map[string]int{"Resets in 2h26m13s.": 8773, "Resets in 1d 2h.": 93600, "Please retry in 1.2s.": 2, "Resets in a while.": 0} {
		assert.Equal(t, want, secondsToReset(text), text)
	}
}

func TestEnvironment(t *testing.T) {
	dropped := []string{"GITHUB_TOKEN=x", "aws_secret_access_key=x", "PGPASSWORD=x", "OPENAI_APIKEY=x", "KEY=x", "MY_CREDENTIALS_FILE=x", "NOT_GEMINI_KEY=x"}
	kept := []string{"HOME=TOKEN", "GEMINI_API_KEY=x", "GOOGLE_APPLICATION_CREDENTIALS=x", "MONKEY=x", "KEYBOARD=x", "TOKENIZERS=x", "NPM_TOKEN=x"}
	assert.Equal(t, append(kept, "AGY_CLI_DISABLE_AUTO_UPDATE=true", marker+"=1"), Environment(append(dropped, kept...), []string{"NPM_TOKEN"}))
}

func TestListsAreBounded(t *testing.T) {
	var stdout strings.Builder
	for i := range 3 * maxTrackedSteps {
		const step = `{"event":"step_update","step_update":{"step_index":%d,"step_type":"tool",%s}}` + "\n"
		fmt.Fprintf(&stdout, step, 2*i, fmt.Sprintf(`"state":"DONE","tool_name":"edit_file","tool_info":{"parameters":{"Path":"%d"}}`, i))
		fmt.Fprintf(&stdout, step, 2*i+1, fmt.Sprintf(`"state":"ERROR","tool_name":"t%d","tool_info":{"error":"Permission denied for mcp(%[1]d)"}`, i))
	}
	_, r := replay(stdout.String(), strings.Repeat("warning: again\nerror: and again\nwith details\n", 5000), true)
	assert.Len(t, r.work.EditedFiles, maxEditedFiles)
	assert.Len(t, r.work.Denied, maxDenied)
	assert.Len(t, r.work.ToolCalls, maxToolNames)
	assert.True(t, r.work.Truncated)
	assert.LessOrEqual(t, len(r.steps), maxTrackedSteps)
	assert.Len(t, r.stderr.warnings, maxWarnings)
	assert.Len(t, r.stderr.tail, maxTailBytes)
}

func FuzzStream(f *testing.F) {
	const (
		begin  = `{"event":"init","conversation_id":"c","init":{"permission_mode":"x"}}` + "\n"
		tool   = `{"event":"step_update","step_update":{"step_index":1,"state":"ERROR","step_type":"tool","tool_name":"edit_file","tool_info":{"parameters":{"Path":"a"},"output":"o","error":{"message":"Permission denied for command(ls)"}}}}` + "\n"
		speak  = `{"event":"step_update","step_update":{"step_index":2,"state":"DONE","step_type":"agent_response","text_delta":"hi","usage":{"total_tokens":1}}}` + "\n"
		finish = `{"event":"step_update","step_update":{"step_index":3,"state":"DONE","step_type":"finish"}}` + "\n"
	)
	f.Add(begin+speak+finish+`{"event":"result","result":{"status":"SUCCESS","response":"hi","structured_output":{"a":1}}}`, "warning: w")
	f.Add(begin+tool+speak+`{"event":"result","result":{"status":"ERROR","error":"interrupted","denied_actions":[{"action":"command"}]}}`, "error: e\nmore")
	f.Add(`{"status":"SUCCESS","response":"hi","finished_reason":"print_timeout"}`, `AGY_ERROR: {"short_error":"Resets in 1d2h","error_code":429}`)
	f.Fuzz(func(t *testing.T, stdout, stderr string) {
		turn, r := replay(stdout, stderr, false)
		if turn.Err != nil {
			require.False(t, r.clean())
			require.Contains(t, fault.Codes(), turn.Err.Code)
			require.NotEmpty(t, turn.Err.Message)
			require.GreaterOrEqual(t, turn.Err.RetryAfterSeconds, 0)
			return
		}
		require.True(t, strings.TrimSpace(turn.Text) != "" || turn.Structured != nil, "a success needs an answer")
		require.True(t, turn.Structured == nil || r.finished && turn.Structured.IsValid(lenient), "structured output must be this turn's")
		require.NotContains(t, "\n"+stderr, "\nAGY_ERROR:")

		// No part of the output that stops short of its result is a success.
		if !strings.Contains(stdout[:len(stdout)/2], "status") && !strings.Contains(stdout, `\u`) {
			cut, _ := replay(stdout[:len(stdout)/2], stderr, false)
			require.NotNil(t, cut.Err)
		}
	})
}
