package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/items"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/runs"
)

const length = `{"$ref":"#/$defs/n","$defs":{"n":{"type":"integer"}}}`

var (
	measures   = agytest.Acts(agytest.Measurer)
	spentQuota = agytest.Fails(3, `AGY_ERROR: {"short_error":"Individual quota reached. Resets in 2h.","error_code":429}`)
)

// asked lists the items of each message.
func asked(t *testing.T, w agytest.Workspace) (groups [][]string) {
	for _, entry := range w.Journal(agytest.Received) {
		var items []struct{ Item any }
		require.NoError(t, json.Unmarshal([]byte(entry.Message[strings.LastIndex(entry.Message, "\n"):]), &items))
		groups = append(groups, nil)
		for _, item := range items {
			groups[len(groups)-1] = append(groups[len(groups)-1], fmt.Sprint(item.Item))
		}
	}
	return groups
}

// outcomes gives each item's answer, or its error's code.
func outcomes(items []runs.Item) (all []string) {
	for _, item := range items {
		if item.Error != nil {
			all = append(all, string(item.Error.Code))
		} else {
			all = append(all, string(item.StructuredOutput))
		}
	}
	return all
}

func TestItemsComeBackInOrder(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(measures)
	items, want := []string{"two\nlines \"}]"}, []string{"13"}
	for n := range 99 {
		items, want = append(items, strings.Repeat("x", n)), append(want, fmt.Sprint(n))
	}
	got := c.call(in(w, args{"items": items, "jsonSchema": length})).ok()
	assert.Equal(t, want, outcomes(got.Items))
	assert.Equal(t, []any{4, int64(400), (*string)(nil)}, []any{got.Attempts, got.Usage.TotalTokens, got.ConversationID})
	assert.Contains(t, rulesOf(t, w.Journal(agytest.Launched)[0]).Deny, "write_file(*)")
	eventually(t, "progress does not count items", func() bool { return strings.Contains(c.progress.String(), "100 of 100") })
	eventually(t, "a group's process is kept", func() bool { return survivors(w) <= 2 })
}

func TestOnlyBadItemsAreAskedAgain(t *testing.T) {
	m := newMachine(t)
	w, items := m.playing(measures), []string{"a", "slow learner", "wrong", "skipped"}
	got := m.serve().call(in(w, args{"items": items, "jsonSchema": length}))
	assert.Contains(t, got.fails(fault.SchemaViolation).Message, "1 of 4")
	assert.Equal(t, []string{"1", "12", "schema_violation", "7"}, outcomes(got.Items))
	assert.Equal(t, [][]string{items, items[1:], {"wrong"}}, asked(t, w))
}

func TestLargeItems(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve(), m.playing(measures)
	c.call(in(w, args{"items": []string{"a", strings.Repeat("x", 189_000)}, "jsonSchema": length})).fails(fault.InvalidArgument)
	c.call(in(w, args{"items": slices.Repeat([]string{strings.Repeat("\x01", 15_000)}, 5), "jsonSchema": length})).ok()
	assert.Len(t, asked(t, w), 3, "an item takes the room of its JSON")
}

func TestWhatWouldFailEveryGroupStopsTheRest(t *testing.T) {
	m := newMachine(t)
	c, arguments := m.serve("--max-concurrent=1", "--items-per-turn=1", "--idle=0"), args{"items": []string{"a", "b", "c", "d"}, "jsonSchema": length}
	w := m.playing(measures, agytest.Exits(9), spentQuota)
	got := c.call(in(w, arguments))
	assert.Equal(t, 7200, got.fails(fault.QuotaExhausted).RetryAfterSeconds)
	assert.Equal(t, []string{"1", "agy_failed", "quota_exhausted", "quota_exhausted"}, outcomes(got.Items))
	assert.Len(t, asked(t, w), 3)

	w = m.workspace(agytest.Script{Launches: [][]agytest.Cue{agytest.Fails(1, "Error: cannot start up")}})
	c.call(in(w, arguments)).fails(fault.AgyNotFound)
	assert.Len(t, w.Journal(agytest.Launched), 1)
}

func TestFinishedGroupsOutliveACancelAndAKill(t *testing.T) {
	for _, end := range []string{"cancel", "kill"} {
		t.Run(end, func(t *testing.T) {
			m := newMachine(t)
			c, w := m.serve("--max-concurrent=2", "--items-per-turn=1"), m.playing(measures, agytest.Holds())
			id := c.call(in(w, args{"items": []string{"a", "b", "c"}, "jsonSchema": length, "wait": 0})).RunID
			awaitHold(t, w)
			c.call(in(m.playing(), nil)).ok() // A slot stays free.
			if end == "kill" {
				c, killed := m.serve(), c
				eventually(t, "the record lags", func() bool { return c.call(args{"runId": id, "wait": 0}).Attempts == 1 })
				require.NoError(t, killed.process.Kill())
			}
			got := m.serve().call(args{"runId": id, "cancel": end == "cancel"})
			got.fails(fault.Cancelled)
			assert.Equal(t, []string{"1", "cancelled", "cancelled"}, outcomes(got.Items))
			assert.Len(t, asked(t, w), 2)
		})
	}
}

func linesOf(t *testing.T, output string) (all []string) {
	for encoded := range strings.Lines(output) {
		var line items.Line
		require.NoError(t, json.Unmarshal([]byte(encoded), &line))
		item := rawjson.Unquote(line.Item)
		all = append(all, item[:min(len(item), 5)]+"="+outcomes([]runs.Item{{StructuredOutput: line.StructuredOutput, Error: line.Error}})[0])
	}
	return all
}

func TestEachAndResume(t *testing.T) {
	m := newMachine(t)
	w := m.playing(measures)
	ask := func(stdin, prompt string, more ...string) outcome {
		return m.run(w, stdin, append([]string{"each", prompt, "--schema", length, "--max-repairs=0", "--items-per-turn=2"}, more...)...)
	}
	first := ask(asUTF16(" a\r\n\r\nwrong\r\n"+strings.Repeat("x", 200_000)+"\r\nbb\r\nccc"), "How long?")
	assert.Equal(t, 1, first.status)
	assert.Equal(t, []string{" a=2", "wrong=schema_violation", "xxxxx=invalid_argument", "bb=2", "ccc=3"}, linesOf(t, first.stdout))

	tampered := strings.Replace(first.stdout, `"structuredOutput":3`, `"structuredOutput":"3"`, 1) + `{"item":"dd`
	earlier, turns := m.write(filepath.Join(m.home, "earlier.jsonl"), asUTF16(tampered)), len(asked(t, w))
	second := ask("bb\nccc\n a\ndddd\n", "How long?", "--resume", earlier)
	assert.Zero(t, second.status, second.stderr)
	assert.Equal(t, []string{"bb=2", "ccc=3", " a=2", "dddd=4"}, linesOf(t, second.stdout))
	assert.Contains(t, ask("bb\n", "Another question?", "--resume", earlier).stderr, "every item is asked")
	assert.Contains(t, ask("bb\rccc\r", "How long?").stderr, "end in CR alone")
	assert.Equal(t, [][]string{{"ccc", "dddd"}, {"bb"}}, asked(t, w)[turns:])

	cmd, _ := m.command("each", "How long?", "--schema", length, "--resume", earlier)
	own, err := os.OpenFile(earlier, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer own.Close()
	cmd.Stdout = own
	require.Error(t, cmd.Run())
	assert.Equal(t, 2, cmd.ProcessState.ExitCode())
}

func TestEachStopsAskingWhenTheQuotaIsSpent(t *testing.T) {
	m := newMachine(t)
	w := m.playing(measures, spentQuota)
	done := m.run(w, "a\nb\nc\nd\n", "each", "How long?", "--schema", length, "--items-per-turn=1", "--max-concurrent=1")
	assert.Equal(t, []string{"a=1", "b=quota_exhausted", "c=quota_exhausted", "d=quota_exhausted"}, linesOf(t, done.stdout))
	assert.Len(t, asked(t, w), 2)
	assert.Contains(t, done.stderr, "Resets in 2h")
}

func TestEachAnswersASlowPipeAndSurvivesCtrlC(t *testing.T) {
	needsUnix(t)
	m := newMachine(t)
	w := m.playing(measures, agytest.Holds())
	cmd, _ := m.command("each", "How long?", "--schema", length, "--cwd", string(w))
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	output := bufio.NewScanner(stdout)
	fmt.Fprintln(stdin, "aa")
	require.True(t, output.Scan())
	assert.Equal(t, []string{"aa=2"}, linesOf(t, output.Text()))

	fmt.Fprintln(stdin, "b")
	awaitHold(t, w)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.True(t, output.Scan())
	assert.Equal(t, []string{"b=cancelled"}, linesOf(t, output.Text()))
	require.Error(t, cmd.Wait())
	assert.Equal(t, 1, cmd.ProcessState.ExitCode())
	m.awaitNothingLeft(w)
}

func TestOneEachIsOneRun(t *testing.T) {
	m := newMachine(t)
	w := m.playing(measures)
	done := m.run(w, "a\nwrong\nb\n", "each", "How long?", "--schema", length, "--items-per-turn=1", "--max-repairs=0")
	var only runs.Summary
	require.NoError(t, json.Unmarshal([]byte(m.run(w, "", "runs", "--json").stdout), &only))
	assert.Regexp(t, only.ID+": 2 answered, 1 failed, 300 tokens\n$", done.stderr)
}

func TestEachObeysCtrlCWhileNobodyReadsIt(t *testing.T) {
	needsUnix(t)
	m := newMachine(t)
	w := m.playing(measures)
	cmd, _ := m.command("each", "How long?", "--schema", length, "--cwd", string(w))
	cmd.Stdin = strings.NewReader(strings.Repeat(strings.Repeat("x", 100_000)+"\n", 4))
	_, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	eventually(t, "not all were asked", func() bool { return len(w.Journal(agytest.Received)) == 4 })
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.Error(t, cmd.Wait())
	assert.Equal(t, 1, cmd.ProcessState.ExitCode())
	m.awaitNothingLeft(w)
}

func TestGoodAnswersOutliveAKillDuringARepair(t *testing.T) {
	m := newMachine(t)
	killed, c, w := m.serve(), m.serve(), m.playing(measures, agytest.Holds())
	poll := args{"runId": killed.call(in(w, args{"items": []string{"a", "wrong"}, "jsonSchema": length, "wait": 0})).RunID, "wait": 0}
	eventually(t, "the record lags", func() bool { return c.call(poll).Activity == "1 of 2 items" })
	require.NoError(t, killed.process.Kill())
	assert.Equal(t, []string{"1", "cancelled"}, outcomes(c.call(args{"runId": poll["runId"]}).Items))
}
