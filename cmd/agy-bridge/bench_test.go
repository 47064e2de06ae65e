package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
)

// Each benchmark includes the scripted agy's own time, which BenchmarkAgyAlone gives.

// workload is one feature at one size.
type workload struct {
	name   string
	schema string
	turn   []agytest.Cue
}

func joined(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

func workloads() []workload {
	const table = `{"type":"object","properties":{"rows":{"type":"array","items":` + person + `}}}`
	all := []workload{{"text", "", agytest.Says("ok")}, {"typed", person, agytest.Finishes(rightAge)}}
	for _, scale := range []int{1, 10} {
		rows := `{"rows":[` + joined(2200*scale, `{"name":"the person number %d","age":%[1]d}`) + `]}`
		steps := slices.Repeat(agytest.Uses("run_command", "CommandLine", "go test ./..."), 50*scale)
		wide := `{"type":"object","properties":{` + joined(50*scale, `"p%d":{"type":"string","pattern":"^[a-z]+%[1]d$"}`) + `}}`
		all = append(all,
			workload{fmt.Sprintf("answer=%dkB", 100*scale), table, agytest.Finishes(rows)},
			workload{fmt.Sprintf("answer-in-text=%dkB", 100*scale), table, agytest.Says("Here it is:\n" + rows)},
			workload{fmt.Sprintf("schema=%dproperties", 50*scale), wide, agytest.Finishes(`{"p1":"a1"}`)},
			workload{fmt.Sprintf("steps=%d", 50*scale), "", agytest.Then(steps, agytest.Says("ok"))},
		)
	}
	return all
}

// wire speaks to a server in lines, so that no client's parsing is measured.
type wire struct {
	b       *testing.B
	cmd     *exec.Cmd
	in      io.WriteCloser
	replies *bufio.Reader
}

func dial(b *testing.B, m *machine, flags ...string) *wire {
	cmd, _ := m.command(append(flags, "--log-level=warn")...)
	in, err := cmd.StdinPipe()
	require.NoError(b, err)
	out, err := cmd.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, cmd.Start())
	return &wire{b, cmd, in, bufio.NewReaderSize(out, 8<<20)}
}

func (w *wire) close() {
	require.NoError(w.b, errors.Join(w.in.Close(), w.cmd.Wait()))
}

// call makes n calls at once, asking for progress.
func (w *wire) call(n int, arguments args) {
	params, err := json.Marshal(args{"name": "cli", "arguments": arguments, "_meta": args{"progressToken": 1}})
	require.NoError(w.b, err)
	for id := range n {
		fmt.Fprint(w.in, request(id, "tools/call", string(params)))
	}
	for n > 0 {
		line, err := w.replies.ReadSlice('\n')
		require.NoError(w.b, err)
		if head := string(line[:min(len(line), 300)]); !strings.Contains(head, "notifications/progress") {
			require.Contains(w.b, head, "SUCCESS")
			n--
		}
	}
}

func (w *wire) reportMemory(field, unit string) {
	if runtime.GOOS == "linux" {
		w.b.ReportMetric(memoryMiB(w.b, w.cmd.Process.Pid, field), unit)
	}
}

func BenchmarkAgyAlone(b *testing.B) {
	for _, load := range workloads() {
		b.Run(load.name, func(b *testing.B) {
			w := newMachine(b).playing(load.turn)
			for b.Loop() {
				agy := exec.Command(filepath.Join(releaseDir, "agy"))
				agy.Dir, agy.Stdin, agy.Stdout = string(w), strings.NewReader("{}"), io.Discard
				require.NoError(b, agy.Run())
			}
		})
	}
}

func BenchmarkMCP(b *testing.B) {
	for _, load := range workloads() {
		b.Run(load.name, func(b *testing.B) {
			m := newMachine(b)
			server, arguments := dial(b, m, "--idle=0"), in(m.playing(load.turn), args{"jsonSchema": load.schema})
			defer server.close()
			for b.Loop() {
				server.call(1, arguments)
			}
			server.reportMemory("VmHWM", "peak-MiB")
		})
	}
}

func BenchmarkRun(b *testing.B) {
	for _, load := range workloads() {
		b.Run(load.name, func(b *testing.B) {
			m := newMachine(b)
			w, words := m.playing(load.turn), []string{"run", "go"}
			if load.schema != "" {
				words = append(words, "--schema", load.schema)
			}
			for b.Loop() {
				require.Zero(b, m.run(w, "", words...).status)
			}
		})
	}
}

func BenchmarkRepair(b *testing.B) {
	m := newMachine(b)
	server := dial(b, m)
	defer server.close()
	for b.Loop() {
		b.StopTimer()
		w := m.playing(agytest.Finishes(wrongAge), agytest.Finishes(rightAge))
		b.StartTimer()
		server.call(1, in(w, args{"jsonSchema": person}))
	}
}

func BenchmarkConcurrent(b *testing.B) {
	for _, calls := range []int{4, 40} {
		b.Run(fmt.Sprintf("calls=%d", calls), func(b *testing.B) {
			m := newMachine(b)
			server, arguments := dial(b, m), in(m.playing(agytest.Finishes(rightAge)), args{"jsonSchema": person, "readOnly": true})
			defer server.close()
			for b.Loop() {
				server.call(calls, arguments)
			}
		})
	}
}

// pacedAgy has the start-up time that has been reported for agy.
func pacedAgy(turn []agytest.Cue) agytest.Script {
	return agytest.Script{Launches: [][]agytest.Cue{agytest.Then(agytest.Sleeps(2600*time.Millisecond), agytest.Init())}, Turns: [][]agytest.Cue{turn}}
}

// BenchmarkPaced makes calls one after another, to an agy whose turn takes 1.6 s.
func BenchmarkPaced(b *testing.B) {
	for _, c := range []struct{ name, idle, conversation string }{{"fresh", "0", ""}, {"follow-up", "60", "c"}, {"repeated", "60", ""}} {
		b.Run(c.name, func(b *testing.B) {
			m := newMachine(b)
			w := m.workspace(pacedAgy(agytest.Then(agytest.Sleeps(1600*time.Millisecond), agytest.Finishes(rightAge))))
			server, arguments := dial(b, m, "--idle", c.idle), in(w, args{"jsonSchema": person, "conversationId": c.conversation})
			defer server.close()
			server.call(1, arguments)
			server.call(1, arguments)
			for b.Loop() {
				for range 4 {
					server.call(1, arguments)
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()/float64(4*b.N), "s/call")
		})
	}
}

func BenchmarkItems(b *testing.B) {
	for _, c := range []struct {
		name   string
		count  int
		script agytest.Script
	}{{"paced=200", 200, pacedAgy(agytest.Acts(agytest.PacedMeasurer))}, {"instant=100", 100, agytest.Turns(measures)}, {"instant=1000", 1000, agytest.Turns(measures)}} {
		b.Run(c.name, func(b *testing.B) {
			m := newMachine(b)
			server, arguments := dial(b, m), in(m.workspace(c.script), args{"jsonSchema": length, "items": strings.Split(joined(c.count, "ticket %d"), ",")})
			defer server.close()
			for b.Loop() {
				server.call(1, arguments)
			}
		})
	}
}

// BenchmarkReview reviews new files of 30 kB each. One agy that paged through 900 kB would take 35 s.
func BenchmarkReview(b *testing.B) {
	approves := reviews("approve")
	for _, c := range []struct {
		name   string
		files  int
		script agytest.Script
	}{
		{"paced=900kB", 30, pacedAgy(agytest.Then(agytest.Sleeps(1600*time.Millisecond), approves))},
		{"instant=900kB", 30, agytest.Turns(approves)}, {"instant=9MB", 300, agytest.Turns(approves)},
	} {
		b.Run(c.name, func(b *testing.B) {
			m := newMachine(b)
			w := m.repository()
			require.NoError(b, w.Save(c.script))
			for i := range c.files {
				m.write(inside(w, fmt.Sprint("f", i)), strings.Repeat(fmt.Sprintf("%28d\n", i), 1000))
			}
			for b.Loop() {
				require.Zero(b, m.run(w, "", "review").status)
			}
		})
	}
}

func BenchmarkEach(b *testing.B) {
	for _, lines := range []int{10_000, 100_000} {
		b.Run(fmt.Sprintf("lines=%d", lines), func(b *testing.B) {
			m := newMachine(b)
			w := m.playing(measures)
			for b.Loop() {
				cmd, _ := m.command("each", "How long?", "--schema", length, "--cwd", string(w))
				stdin, err := cmd.StdinPipe()
				require.NoError(b, err)
				stdout, err := cmd.StdoutPipe()
				require.NoError(b, errors.Join(err, cmd.Start()))
				go fmt.Fprintln(stdin, strings.ReplaceAll(joined(lines, "ticket %d"), ",", "\n"))
				for output, left := bufio.NewScanner(stdout), lines; left > 0; left-- {
					require.True(b, output.Scan())
				}
				server := &wire{b: b, cmd: cmd, in: stdin}
				server.reportMemory("VmHWM", "peak-MiB")
				server.close()
			}
		})
	}
}

// BenchmarkTable answers a table's rows, and then resumes that run.
func BenchmarkTable(b *testing.B) {
	for _, rows := range []int{10_000, 100_000} {
		m := newMachine(b)
		w := m.playing(measures)
		m.write(inside(w, "a.csv"), "id;text\n"+strings.ReplaceAll(joined(rows, "%d;The printer on floor %[1]d is out of paper"), ",", "\n"))
		job := in(w, args{"itemsFile": "a.csv", "jsonSchema": length})
		for _, name := range []string{"first", "resume"} {
			b.Run(fmt.Sprintf("rows=%d/%s", rows, name), func(b *testing.B) {
				server := dial(b, m)
				defer server.close()
				for b.Loop() {
					server.call(1, job)
				}
				server.reportMemory("VmHWM", "peak-MiB")
			})
			job["runId"] = regexp.MustCompile(`run-[\w-]+`).FindString(m.run(w, "", "runs", "--json").stdout)
		}
	}
}

// BenchmarkPacedEach asks about 1,000 lines. A call for each, four at a time, would take 1,063 s.
func BenchmarkPacedEach(b *testing.B) {
	m := newMachine(b)
	w := m.workspace(pacedAgy(agytest.Acts(agytest.PacedMeasurer)))
	for b.Loop() {
		require.Zero(b, m.each(w, strings.Repeat("ticket\n", 1000)).status)
	}
}

// BenchmarkRepository edits one file in a repository of small files, and compares that with `git status`.
func BenchmarkRepository(b *testing.B) {
	for _, files := range []int{2000, 20_000} {
		m := newMachine(b).needsSandbox()
		w := m.repository()
		for i := range files {
			m.write(inside(w, fmt.Sprintf("d%d/f%d.txt", i%100, i)), strings.Repeat(fmt.Sprintln("line", i), 100))
		}
		m.git(w, "add", "-A")
		m.git(w, "-c", "gc.auto=0", "commit", "-qm", "More")
		m.git(w, "repack", "-adq")
		time.Sleep(1100 * time.Millisecond) // git reads again the files that are as new as its index.
		m.git(w, "status")
		b.Run(fmt.Sprintf("files=%d/git-status", files), func(b *testing.B) {
			for b.Loop() {
				m.git(w, "status", "--short")
			}
		})
		for name, more := range map[string]args{"edit": {}, "check": {"check": "true", "protect": []string{"d1"}}, "isolate": {"isolate": true}, "review": {"diff": "HEAD", "readOnly": true}, "files": {"files": []string{"f1?.txt"}, "readOnly": true}} {
			b.Run(fmt.Sprintf("files=%d/%s", files, name), func(b *testing.B) {
				server := dial(b, m, "--idle=0")
				defer server.close()
				more["jsonSchemaFile"] = "review"
				turn := reviews("approve")
				if more["readOnly"] == nil {
					turn = agytest.Then(agytest.Writes("a.txt", "changed\n"), turn)
				}
				require.NoError(b, w.Save(agytest.Turns(turn)))
				for b.Loop() {
					m.write(inside(w, "a.txt"), "uncommitted\n")
					server.call(1, in(w, more))
				}
			})
		}
		b.Run(fmt.Sprintf("files=%d/undo-or-apply", files), func(b *testing.B) {
			require.NoError(b, w.Save(agytest.Turns(agytest.Then(agytest.Writes("a.txt", "again\n"), agytest.Says("ok")))))
			m.run(w, "", "run", "edit")
			for i := 0; b.Loop(); i++ {
				require.NotEmpty(b, m.run(w, "", []string{"undo", "apply"}[i%2]).stdout)
			}
		})
	}
}

// BenchmarkPacedPackages makes an isolated call with a check, beside 50,000 files of installed packages.
func BenchmarkPacedPackages(b *testing.B) {
	m := newMachine(b).needsSandbox()
	w := m.repository()
	require.NoError(b, w.Save(pacedAgy(agytest.Then(agytest.Sleeps(1600*time.Millisecond), does("a.txt", "fixed\n")))))
	m.write(inside(w, ".gitignore"), "node_modules\n")
	for i := range 50_000 {
		m.write(inside(w, fmt.Sprintf("node_modules/p%d/f%d.js", i%1000, i)), "export default 1\n")
	}
	server := dial(b, m)
	defer server.close()
	for b.Loop() {
		server.call(1, in(w, args{"isolate": true, "check": wantsFixed}))
	}
}

// BenchmarkHistory shows what records cost. It copies one real record and its expiry marker.
func BenchmarkHistory(b *testing.B) {
	for _, records := range []int{1, 10_000} {
		m := newMachine(b)
		w := m.playing()
		id := m.serve().call(in(w, nil)).RunID
		for _, pattern := range []string{"runs/*", "expiry/*/*" + id} {
			paths, err := filepath.Glob(filepath.Join(m.stateDir(), pattern))
			require.NoError(b, err)
			content := readFile(b, paths[0])
			for i := range records - 1 {
				m.write(strings.ReplaceAll(paths[0], id, fmt.Sprint(id, i)), strings.ReplaceAll(content, id, fmt.Sprint(id, i)))
			}
		}
		for name, words := range map[string][]string{"start-and-call": {"run", "go"}, "runs": {"runs"}} {
			b.Run(fmt.Sprintf("records=%d/%s", records, name), func(b *testing.B) {
				for b.Loop() {
					require.Zero(b, m.run(w, "", words...).status)
				}
			})
		}
	}
}

// BenchmarkFinishedAnswers shows that results are not held in memory.
func BenchmarkFinishedAnswers(b *testing.B) {
	m := newMachine(b)
	server, w := dial(b, m, "--idle=0"), m.playing(agytest.Says(strings.Repeat("x", 5<<20)))
	server.replies = bufio.NewReaderSize(server.replies, 16<<20)
	defer server.close()
	for b.Loop() {
		for range 64 {
			server.call(1, in(w, args{"wait": 60}))
		}
	}
	server.reportMemory("VmHWM", "peak-MiB")
}

func BenchmarkStartToToolsList(b *testing.B) {
	m := newMachine(b)
	for b.Loop() {
		server := dial(b, m)
		fmt.Fprint(server.in, request(1, "tools/list", "{}"))
		_, err := server.replies.ReadSlice('\n')
		b.StopTimer()
		require.NoError(b, err)
		server.reportMemory("VmRSS", "idle-MiB")
		server.close()
		b.StartTimer()
	}
}
