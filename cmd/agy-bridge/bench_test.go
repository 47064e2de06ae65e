package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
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
			workload{fmt.Sprintf("answer-in-text=%dkB", 100*scale), table, agytest.Says("Here it is: " + rows)},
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

func dial(b *testing.B, m *machine) *wire {
	cmd, _ := m.command("--log-level=warn")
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
			server, arguments := dial(b, m), in(m.playing(load.turn), args{"jsonSchema": load.schema})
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
			server, arguments := dial(b, m), in(m.playing(agytest.Finishes(rightAge)), args{"jsonSchema": person})
			defer server.close()
			for b.Loop() {
				server.call(calls, arguments)
			}
		})
	}
}

// BenchmarkFollowUp gives agy the start-up and turn times that have been reported for it.
func BenchmarkFollowUp(b *testing.B) {
	for _, process := range []string{"fresh", "kept"} {
		b.Run(process, func(b *testing.B) {
			m := newMachine(b)
			if process == "fresh" {
				m.env = append(m.env, "AGY_BRIDGE_IDLE=0")
			}
			server, arguments := dial(b, m), in(m.workspace(agytest.Script{
				Launches: [][]agytest.Cue{agytest.Then(agytest.Sleeps(2600*time.Millisecond), agytest.Init())},
				Turns:    [][]agytest.Cue{agytest.Then(agytest.Sleeps(1600*time.Millisecond), agytest.Finishes(rightAge))},
			}), args{"jsonSchema": person, "conversationId": "c"})
			defer server.close()
			server.call(1, arguments)
			for b.Loop() {
				server.call(1, arguments)
			}
		})
	}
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
