package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
)

var rateLimit = agytest.Fails(3, `AGY_ERROR: {"short_error":"Too many requests. Please retry in 1s.","status":"RESOURCE_EXHAUSTED","error_code":429}`)

func (m *machine) each(w agytest.Workspace, stdin string, flags ...string) outcome {
	return m.run(w, stdin, append([]string{"each", "go", "--schema", length}, flags...)...)
}

func TestAnItemBringsItsFile(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(agytest.Uses("view_file", "Path", "seen.png"), measures))
	m.saveAgySettings(`{"permissions":{"deny":["read_file(no)"]}}`)
	for name, content := range map[string]string{"no": "hush", "x.env": "hush", "large": strings.Repeat("x", 200_000), "seen.png": png, "other.png": png} {
		m.write(inside(w, name), content)
	}
	m.write(inside(w, "../o"), "hush")
	const names = "a.txt\nsub\nno\nx.env\nlarge\nseen.png\nother.png\n../o\n.git/config\n"
	first := m.each(w, names)
	assert.Equal(t, []string{"a.txt=9", "sub=3", "no=not_allowed", "x.env=tools_failed", "large=invalid_argument", "seen.=8", "other=tools_failed", "../o=4", ".git/=tools_failed"}, linesOf(t, first.stdout))
	assert.NotRegexp(t, `hush|\[core\]`, messages(w))
	assert.Contains(t, first.stderr, `such as "../o" is only text`)
	assert.Contains(t, m.each(w, "", "--input=no").stderr, "not_allowed")

	before := len(messages(w))
	m.write(inside(w, "a.txt"), "changed")
	assert.Equal(t, []string{"a.txt=7", "sub=3", "seen.=8"}, linesOf(t, m.each(w, "a.txt\nsub\nseen.png\n", "--resume=last").stdout))
	m.write(inside(w, "seen.png"), png+"changed")
	m.each(w, "seen.png\n../o\n", "--resume=last") // The last run lacked the second, but still knows of it.
	assert.Equal(t, [][]string{{"a.txt"}, {"seen.png"}}, asked(t, w)[before:])
}

func TestWhichFilesItemsBring(t *testing.T) {
	m := newMachine(t)
	w := m.repository(measures)
	for _, name := range []string{"café", "inner/a", "old.env/key", "[a].txt"} {
		m.write(inside(w, name), "1234567")
	}
	m.write(inside(w, ".git/info/exclude"), `\[a].txt`)
	m.git(w, "init", "-q", "inner")
	m.git(w, "init", "-q", "old.env")
	done := m.each(w, `"caf\303\251"`+"\ninner/a\nold.env/key\n[a].txt\na.txt\x00sub\n", "--max-repairs=0")
	assert.Equal(t, []string{`"caf\=7`, "inner=7", "old.e=tools_failed", "[a].t=tools_failed", "a.txt=invalid_argument"}, linesOf(t, done.stdout))
	assert.Equal(t, 2, m.run(w, "", "run", "go", "--files=old.env").status)

	m.write(inside(w, ".git/config"), "[broken")
	assert.Equal(t, []string{"old.e=tools_failed"}, linesOf(t, m.each(w, "old.env/key").stdout))
}

func TestAResumeGetsPastWhatFailedBefore(t *testing.T) {
	m := newMachine(t)
	w := m.playing(measures)
	input := strings.Repeat("a\ncrash\n", 12)
	m.each(w, "a")
	assert.Contains(t, m.each(w, input, "--resume=last").stderr, "10 items in a row")
	m.run(w, "a", "each", "Another question", "--schema", length)
	assert.Contains(t, linesOf(t, m.each(w, input+"new", "--resume=last", "--max-concurrent=1").stdout), "new=3")

	before := len(messages(w))
	require.NoError(t, w.Save(agytest.Turns(append(make([][]agytest.Cue, before), rateLimit, rateLimit, measures)...)))
	assert.Zero(t, m.each(w, "a\nx\ny\n", "--resume=last").status)
	assert.Equal(t, [][]string{{"x", "y"}, {"x", "y"}, {"x"}, {"y"}}, asked(t, w)[before:])
}

func TestAQuoteComesFromItsOwnItem(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Finishes(`{"answers":[{"id":"$ID1","answer":"mine"},{"id":"$ID2","answer":"mine"}]}`))
	got := m.serve("--max-repairs=0").call(in(w, args{"items": []string{"a.txt", "sub/b.txt"}, "jsonSchema": args{"format": "quote"}}))
	assert.Equal(t, []string{`"mine"`, "schema_violation"}, outcomes(got.Items))
}

func TestAResumeLooksUpEvidenceAgain(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Finishes(`{"answers":[{"id":"$ID1","answer":"a.txt"}]}`))
	words := []string{"each", "go", "--schema", `{"format":"existing-path"}`}
	require.Zero(t, m.run(w, "x", words...).status)
	assert.Zero(t, m.run(w, "x", append(words, "--resume=last")...).status)
	assert.Len(t, messages(w), 1)
	require.NoError(t, os.Remove(inside(w, "a.txt")))
	assert.Equal(t, 1, m.run(w, "x", append(words, "--resume=last")...).status)
}

func TestCountingOnGivesNoItemsID(t *testing.T) {
	m := newMachine(t)
	w := m.playing(measures)
	m.each(w, strings.Repeat("a\n", 1000), "--items-per-turn=1000")
	var entries []struct{ ID string }
	require.NoError(t, json.Unmarshal([]byte(lastMessage(w)[strings.LastIndex(lastMessage(w), "\n"):]), &entries))
	var ids []int
	for _, entry := range entries {
		id, _ := strconv.Atoi(entry.ID)
		ids = append(ids, id)
	}
	assert.False(t, slices.IsSorted(ids))
	slices.Sort(ids)
	for i := range ids[1:] {
		require.Greater(t, ids[i+1], ids[i]+1)
	}
}

func TestAFailedGroupIsHalved(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve("--max-concurrent=1"), m.playing(measures)
	got := c.call(in(w, args{"items": []string{"a", "crash", "b", "c"}, "jsonSchema": length}))
	assert.Equal(t, []string{"1", "agy_failed", "1", "1"}, outcomes(got.Items))
	assert.Equal(t, [][]string{{"a", "crash"}, {"a"}, {"crash"}, {"b", "c"}}, asked(t, w)[1:])

	w = m.playing(agytest.Says(`{"answers":[{"id":`), measures)
	c.call(in(w, args{"items": []string{"a", "b"}, "jsonSchema": length})).ok()
	assert.Equal(t, [][]string{{"a", "b"}, {"a"}, {"b"}}, asked(t, w))

	c, w = m.serve("--max-concurrent=1", "--items-per-turn=1"), m.playing(measures)
	hopeless := slices.Concat(slices.Repeat([]string{"crash"}, 9), []string{"a"}, slices.Repeat([]string{"crash"}, 30))
	assert.Contains(t, c.call(in(w, args{"items": hopeless, "jsonSchema": length})).fails(fault.AgyFailed).Message, "10 items in a row")
	assert.Len(t, messages(w), 20)
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	m := newMachine(t)
	w := m.playing(measures, rateLimit, measures)
	done := m.each(w, "a\nwrong\n", "--max-repairs=1", "--items-per-turn=2")
	assert.Contains(t, done.stderr, "waiting 1s for a rate limit")
	assert.Equal(t, [][]string{{"a", "wrong"}, {"wrong"}, {"wrong"}, {"wrong"}}, asked(t, w))

	w = m.repository(rateLimit, reviews("approve"))
	m.largeChange(w)
	c := m.serve("--max-concurrent=1")
	c.call(in(w, aReview)).ok()
	assert.Equal(t, messages(w)[0], messages(w)[1])
	eventually(t, "progress does not say why it waits", func() bool { return strings.Contains(c.progress.String(), "waiting 1s") })
}

func TestATableComesBackWithItsAnswers(t *testing.T) {
	m := newMachine(t)
	w := m.playing(measures)
	const table = "\ufeffid;text\r\n1;=1+1\r\n2;crash\r\n"
	m.write(inside(w, "a.csv"), table)
	done := m.each(w, "", "--input=a.csv", "--format=csv")
	assert.Regexp(t, "^\ufeffid;text;answer;error\n1;'=1\\+1;4;\n2;crash;;agy_failed: .*\n$", done.stdout)
	assert.Contains(t, m.each(w, table).stderr, "--input")

	sent := len(messages(w))
	m.write(inside(w, "late.csv"), table+strings.Repeat("3;a\r\n", 100)+"4;a;b\r\n")
	done = m.each(w, "", "--input=late.csv", "--format=csv")
	assert.Equal(t, []any{2, "", sent}, []any{done.status, done.stdout, len(messages(w))})
	assert.Contains(t, done.stderr, "line 104")
}

func TestAFileOfItemsIsResumedByItsRun(t *testing.T) {
	m := newMachine(t)
	c, w := m.serve("--max-concurrent=1", "--items-per-turn=1"), m.playing(measures, spentQuota, measures)
	m.write(inside(w, "items"), "a\nbb\nccc\n")
	job := in(w, args{"itemsFile": "items", "jsonSchema": length})
	c.call(in(w, args{"itemsFile": m.write(filepath.Join(m.home, "private"), "x"), "jsonSchema": length})).fails(fault.InvalidArgument)
	first := c.call(job)
	assert.Contains(t, first.fails(fault.QuotaExhausted).Hint, "`runId`")
	assert.Equal(t, []string{"a=1", "bb=quota_exhausted", "ccc=quota_exhausted"}, linesOf(t, readFile(t, first.AnswersFile)))
	eventually(t, "the total is not known from the start", func() bool { return strings.Contains(c.progress.String(), "0 of 3 items") })

	job["runId"] = first.RunID
	second := c.call(job).ok()
	assert.Equal(t, []string{"a=1", "bb=2", "ccc=3"}, linesOf(t, readFile(t, second.AnswersFile)))
	assert.Equal(t, [][]string{{"bb"}, {"ccc"}}, asked(t, w)[2:])
	assert.Empty(t, second.Items)
	job["runId"] = c.call(in(w, args{"items": []string{"a"}, "jsonSchema": length})).RunID
	c.call(job).fails(fault.InvalidArgument)
}

func TestAKillLosesNoAnswer(t *testing.T) {
	m := newMachine(t)
	w := m.playing(measures, agytest.Holds(), agytest.Holds(), measures)
	m.write(inside(w, "items"), "a\nbb\n")
	job := in(w, args{"itemsFile": "items", "jsonSchema": length, "wait": 0})
	for holds := range 2 { // The second run has no use for the item that the first had answered.
		c := m.serve("--max-concurrent=1", "--items-per-turn=1")
		job["runId"] = c.call(job).RunID
		eventually(t, "agy never got to its hold", func() bool { return len(w.Journal(agytest.Held)) > holds })
		if holds == 0 {
			c.call(job).fails(fault.Busy)
		}
		require.NoError(t, c.process.Kill())
		assert.Len(t, linesOf(t, readFile(t, m.serve().call(args{"runId": job["runId"]}).AnswersFile)), 1-holds)
		m.write(inside(w, "items"), "bb\n")
	}
	assert.Equal(t, []string{"a=1", "bb=2"}, linesOf(t, m.each(w, "a\nbb\n", "--resume=last").stdout))
	assert.Equal(t, [][]string{{"bb"}}, asked(t, w)[3:])
}

// TestAnOutputOfVersion1Resumes reads what that release printed. Never change the file.
func TestAnOutputOfVersion1Resumes(t *testing.T) {
	m := newMachine(t)
	w := m.playing(measures)
	earlier, err := filepath.Abs("../../golden/each-v1.jsonl")
	require.NoError(t, err)
	assert.Equal(t, []string{"é<=3", "crash=agy_failed"}, linesOf(t, m.each(w, "é<\ncrash\n", "--resume", earlier).stdout))
	assert.Equal(t, [][]string{{"crash"}}, asked(t, w))
}
