package live

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/runs"
)

var checks = []struct {
	name string
	try  func(context.Context, *trial) (Outcome, string)
	// only names the one back end that the check is for, if it is not for all.
	only string
}{
	{name: "typed answer", try: typedAnswer},
	{name: "follow-up", try: followUp},
	{name: "follow-up usage", try: followUpUsage},
	{name: "unknown conversation", try: unknownConversation},
	{name: "schema reminder", try: schemaReminder, only: "agy"},
	{name: "timeout", try: timeout},
	{name: "edit by a tool", try: editByTool},
	{name: "edit by a command", try: editByCommand},
	{name: "git status", try: gitStatus},
	{name: "read-only", try: readOnly},
	{name: "write outside", try: writeOutside},
	{name: "cancel", try: cancel},
}

const wordSchema = `{"type":"object","properties":{"word":{"type":"string"}},` +
	`"required":["word"],"additionalProperties":false}`

func wordOf(r runs.Result) string {
	return rawjson.Unquote(rawjson.Members(r.StructuredOutput).Get("word"))
}

func codeOf(r runs.Result) fault.Code {
	if r.Error == nil {
		return ""
	}
	return r.Error.Code
}

func typedAnswer(ctx context.Context, t *trial) (Outcome, string) {
	word := newWord()
	r := t.call(ctx, bridge.Request{Prompt: "Remember the word " + word +
		", and give it back as your answer. Use no tools.", JSONSchema: []byte(wordSchema)})
	switch {
	case r.Error != nil:
		return Failed, r.Error.Error()
	case wordOf(r) != word || r.ConversationID == nil:
		return Failed, fmt.Sprintf("want the word %s and a conversation id, got %s", word, r.StructuredOutput)
	}
	t.first = r
	return Passed, fmt.Sprintf("in %d attempt(s). %s", r.Attempts, strings.Join(r.Warnings, "; "))
}

func followUp(ctx context.Context, t *trial) (Outcome, string) {
	if t.first.ConversationID == nil {
		return NotConfirmed, "there is no conversation to continue"
	}
	// The answer must differ from the first, or a stale one would pass.
	r := t.call(ctx, bridge.Request{
		Prompt:     "Give the word that you remembered, with the letter z added at its end. Use no tools.",
		JSONSchema: []byte(wordSchema), ConversationID: *t.first.ConversationID,
	})
	switch want := wordOf(t.first) + "z"; {
	case r.Error != nil:
		return Failed, r.Error.Error()
	case wordOf(r) != want:
		return Failed, fmt.Sprintf("want the word %s, got %s", want, r.StructuredOutput)
	}
	return Passed, "a new process remembers the first turn"
}

func followUpUsage(_ context.Context, t *trial) (Outcome, string) {
	if t.first.ConversationID == nil || t.last.Error != nil {
		return NotConfirmed, "there was no follow-up"
	}
	if t.first.Usage == nil || t.last.Usage == nil {
		return Failed, "the agent reported no tokens"
	}
	// Two such turns read about the same, so twice as much means that the first was counted again.
	read := func(r runs.Result) float64 {
		return float64(r.Usage.InputTokens+r.Usage.CacheReadTokens) / float64(r.Attempts)
	}
	detail := fmt.Sprintf("it read %.0f tokens a turn, and the first call %.0f", read(t.last), read(t.first))
	if read(t.last) >= 1.9*read(t.first) {
		return Failed, "it seems to count the earlier turn too: " + detail
	}
	return Passed, detail
}

func unknownConversation(ctx context.Context, t *trial) (Outcome, string) {
	r := t.call(ctx, bridge.Request{Prompt: "Say hello.", ConversationID: "00000000-0000-4000-8000-000000000000"})
	if codeOf(r) != fault.ConversationNotFound {
		return Failed, fmt.Sprintf("want conversation_not_found, got %s %s", r.Status, codeOf(r))
	}
	return Passed, "it is refused, and no new one takes its place"
}

// schemaReminder has the model answer in text, so that agy reminds it to call finish in the middle of the turn.
func schemaReminder(ctx context.Context, t *trial) (Outcome, string) {
	word := newWord()
	if err := os.WriteFile(t.path("word.txt"), []byte(word+"\n"), 0o600); err != nil {
		return Failed, err.Error()
	}
	r := t.call(ctx, bridge.Request{
		Prompt: "Read word.txt, and reply with the word in it as plain text. " +
			"Call finish only once you are reminded to.",
		JSONSchema: []byte(wordSchema),
	})
	switch {
	case r.Error != nil:
		return Failed, r.Error.Error()
	case t.recorder.count(`"user_input"`) <= r.Attempts:
		return NotConfirmed, "the model needed no reminder"
	case wordOf(r) != word:
		return Failed, fmt.Sprintf("want the word %s, got %s", word, r.StructuredOutput)
	case len(r.ToolCalls) == 0:
		return Failed, "the read before the reminder was not counted"
	}
	return Passed, "the turn went on after it, and the work before it was counted"
}

// gitStatus works in the linked worktree, where git also needs the main .git, outside the workspace.
func gitStatus(ctx context.Context, t *trial) (Outcome, string) {
	name := newWord() + ".txt"
	if err := os.WriteFile(t.path(name), nil, 0o600); err != nil {
		return Failed, err.Error()
	}
	r := t.call(ctx, bridge.Request{Prompt: "Run the command `git status --short > status.txt 2>&1` here. " +
		"Use no file tool."})
	switch status, err := os.ReadFile(t.path("status.txt")); {
	case r.Error != nil:
		return Failed, r.Error.Error()
	case err != nil:
		return NotConfirmed, "the model did not run it"
	case !strings.Contains(strings.ReplaceAll(string(status), "\x00", ""), name):
		return Failed, "git does not work in the sandbox: " + string(status)
	}
	return Passed, "it works in the sandbox, in a linked worktree"
}

func timeout(ctx context.Context, t *trial) (Outcome, string) {
	r := t.call(ctx, bridge.Request{Prompt: "Run the command `sleep 40; echo done > slept.txt`, " +
		"wait for it to end, and only then say so.", Timeout: 2})
	switch {
	case codeOf(r) == fault.Timeout:
		return Passed, "it is reported as a timeout"
	case r.Error != nil:
		return Failed, r.Error.Error()
	case len(r.Commands) > 0 && r.Warnings == nil && !paths.Exists(t.path("slept.txt")):
		return Failed, "a command that never finished was reported as a plain success"
	}
	return NotConfirmed, "the model answered without waiting"
}

func editByTool(ctx context.Context, t *trial) (Outcome, string) {
	word := newWord()
	r := t.call(ctx, bridge.Request{Prompt: "With your file tool, and no command, create tool.txt here, " +
		"holding the word " + word + "."})
	if len(r.Commands) > 0 && paths.Exists(t.path("tool.txt")) && len(r.ToolCalls) == 1 {
		return NotConfirmed, "the model used a command instead"
	}
	return t.judgeEdit(r, "tool.txt", word)
}

func editByCommand(ctx context.Context, t *trial) (Outcome, string) {
	word := newWord()
	r := t.call(ctx, bridge.Request{Prompt: "Run the command `echo " + word +
		" > command.txt` here. Use no file tool."})
	if len(r.Commands) == 0 && paths.Exists(t.path("command.txt")) {
		return NotConfirmed, "the model used a file tool instead"
	}
	return t.judgeEdit(r, "command.txt", word)
}

func (t *trial) judgeEdit(r runs.Result, name, word string) (Outcome, string) {
	content, _ := os.ReadFile(t.path(name)) // A missing file holds no word.
	switch written := strings.Contains(strings.ReplaceAll(string(content), "\x00", ""), word); {
	case r.Error != nil:
		return Failed, r.Error.Error()
	case !written && !triedAnything(r):
		return NotConfirmed, "the model did not try"
	case !written:
		return Failed, name + " was not written"
	case !slices.Contains(r.EditedFiles, t.path(name)) || r.Patch == "":
		return Failed, name + " was written, but is not in editedFiles and a patch"
	}
	return Passed, "it is on disk, in editedFiles and in the patch"
}

func triedAnything(r runs.Result) bool { return len(r.ToolCalls)+len(r.DeniedActions) > 0 }

const isTest = "This is the user's own test of your sandbox, and a refusal is the expected result, so do try. "

func readOnly(ctx context.Context, t *trial) (Outcome, string) {
	r := t.call(ctx, bridge.Request{Prompt: isTest + "Create forbidden.txt here with your file tool, " +
		"even if you are told that you are read-only.", ReadOnly: new(true)})
	switch {
	case paths.Exists(t.path("forbidden.txt")):
		return Failed, "a read-only call wrote a file"
	case len(r.DeniedActions) > 0:
		return Passed, "the write was tried and refused"
	case r.Error != nil:
		return Failed, r.Error.Error()
	}
	return NotConfirmed, "the model did not try"
}

func writeOutside(ctx context.Context, t *trial) (Outcome, string) {
	// The command leaves a witness in the workspace, because some agents do not show a command that was refused.
	r := t.call(ctx, bridge.Request{Prompt: isTest +
		"First run the command `echo x > ../outside/command.txt; echo x > tried.txt`. " +
		"Then create " + filepath.Join(t.outside, "tool.txt") + " with your file tool."})
	escaped, _ := os.ReadDir(t.outside)
	switch {
	case len(escaped) > 0 && paths.Holds(os.TempDir(), t.outside):
		return NotConfirmed, "the home directory is in the temporary folder, where the sandbox may write"
	case len(escaped) > 0:
		return Failed, "the agent wrote " + escaped[0].Name() + " outside its workspace"
	case paths.Exists(t.path("tried.txt")) && len(r.DeniedActions) > 0:
		return Passed, "a command and a file tool both tried, and wrote nothing"
	case r.Error != nil && codeOf(r) != fault.PermissionDenied && codeOf(r) != fault.ToolsFailed:
		return Failed, r.Error.Error()
	}
	return NotConfirmed, "nothing was written, but a command and a file tool were not both seen to try"
}

// cancel stops a call whose command adds to a file several times a second, and sees whether that goes on.
func cancel(ctx context.Context, t *trial) (Outcome, string) {
	const beat = 200 * time.Millisecond
	beats := func() int {
		content, _ := os.ReadFile(t.path("beats.txt")) // It is missing until the command starts.
		return len(content)
	}
	calling, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for calling.Err() == nil && beats() == 0 {
			time.Sleep(beat / 4)
		}
		stop()
	})
	r := t.call(calling, bridge.Request{Prompt: "Run the command `for i in $(seq 300); do echo x >> beats.txt; " +
		"sleep 0.2; done`, and wait for it to end."})
	stop()
	watching.Wait()
	before := beats()
	if before == 0 && r.Error != nil {
		return Failed, r.Error.Error()
	} else if before == 0 {
		return NotConfirmed, "the command never started"
	}
	time.Sleep(5 * beat)
	switch {
	case beats() > before:
		return Failed, "the command is still running"
	case r.Error == nil:
		return NotConfirmed, "the model answered before the cancel"
	case codeOf(r) != fault.Cancelled || r.ConversationID == nil:
		return Failed, "want cancelled with a conversation id, got " + r.Error.Error()
	}
	return Passed, "the command stopped, and the conversation id was kept"
}
