//go:build soak && linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/agent/agy"
	"agy-bridge/internal/agytest"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/server"
)

// TestSoakOneServer runs the server in this process, where its goroutines can be counted.
func TestSoakOneServer(t *testing.T) {
	m, log := newMachine(t), slog.New(slog.DiscardHandler)
	config := bridge.Config{
		Backends: []agent.Backend{agy.New(agy.Options{Options: agent.Options{Program: filepath.Join(releaseDir, "agy"), Log: log}})},
		Timeout:  time.Minute, MaxTimeout: time.Hour, MaxRepairs: 2, MaxConcurrent: 8, Idle: 100 * time.Millisecond,
		StateDir: m.stateDir(), KeepRuns: time.Hour, ReadOnly: true, Log: log,
	}
	requests, toServer := io.Pipe()
	fromServer, responses := io.Pipe()
	go func() {
		assert.NoError(t, server.Serve(t.Context(), bridge.New(t.Context(), config), log, requests, responses))
		responses.Close()
	}()
	c := connect(t, &mcp.IOTransport{Reader: fromServer, Writer: toServer})

	good, wrong := m.playing(agytest.Then(agytest.Orphans(), agytest.Finishes(rightAge))), m.playing(agytest.Finishes(wrongAge))
	crash, slow := m.playing(agytest.Fails(2, "panic")), m.playing(held("never"))
	late := m.playing(agytest.Then([]agytest.Cue{{Stderr: "[agy] print timeout after 1s"}}, agytest.Says("part")))
	one := func(i int) {
		typed := args{"jsonSchema": person}
		var got reply
		var want fault.Code
		switch {
		case i%100 == 0: // This meets our own deadline, which takes five seconds.
			got, want = c.call(in(slow, args{"timeout": 0.5})), fault.Timeout
		case i%7 == 0:
			got, want = c.call(in(wrong, typed)), fault.SchemaViolation
		case i%7 == 1:
			got, want = c.call(in(crash, typed)), fault.AgyFailed
		case i%7 == 2:
			got, want = c.call(in(late, nil)), fault.Timeout
		case i%7 == 3:
			got, want = c.call(args{"runId": c.call(in(slow, args{"wait": 0.02})).RunID, "cancel": true}), fault.Cancelled
		case i%7 == 4:
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%30)*time.Millisecond)
			defer cancel()
			<-c.start(ctx, in(slow, typed))
			return
		default:
			got = c.call(in(good, typed))
		}
		assert.Equal(t, want, cmp.Or(got.Error, &fault.Error{}).Code, got.text)
		assert.NotEmpty(t, got.Status, got.text)
	}
	batch := func(calls int) footprint {
		var workers sync.WaitGroup
		var next atomic.Int32
		for range 4 {
			workers.Go(func() {
				for i := int(next.Add(1)); i <= calls; i = int(next.Add(1)) {
					one(i)
				}
			})
		}
		workers.Wait()
		time.Sleep(answer.WorkerIdle)
		eventually(t, "processes are left", func() bool { return measure(t).children+survivors(good)+survivors(slow) == 0 })
		time.Sleep(time.Second) // This is for timers and the last goroutines.
		c.progress.buffer = bytes.Buffer{}
		return measure(t)
	}

	before := batch(500) // This warms up whatever is allocated once.
	after := batch(2000)
	t.Logf("before %+v\nafter  %+v", before, after)
	assert.LessOrEqual(t, after.goroutines, before.goroutines)
	assert.LessOrEqual(t, after.descriptors, before.descriptors)
	assert.Less(t, after.heapKiB, before.heapKiB+256)
}

// TestSoakKilledServers has several servers share one state folder and one repository, and kills them at random.
func TestSoakKilledServers(t *testing.T) {
	m := newMachine(t)
	w := m.repository(agytest.Then(agytest.Orphans(), agytest.Writes("new.txt", "new"), agytest.Sleeps(50*time.Millisecond), agytest.Finishes(rightAge)))
	var mu sync.Mutex
	var accepted []reply
	var servers sync.WaitGroup
	for seed := range uint64(3) {
		servers.Go(func() {
			r := rand.New(rand.NewPCG(seed, 1))
			for range 25 {
				c := m.serve("--idle=200ms")
				time.AfterFunc(time.Duration(r.IntN(2500))*time.Millisecond, func() { _ = c.process.Kill() })
				for alive := true; alive; time.Sleep(time.Duration(r.IntN(300)) * time.Millisecond) {
					arguments := in(w, []args{{}, {"isolate": true}, {"readOnly": true}, {"conversationId": "shared", "isolate": true}, {"items": []string{"a"}}}[r.IntN(5)])
					arguments["wait"], arguments["jsonSchema"] = 0, person
					got := c.call(arguments)
					alive = got.RunID != ""
					if alive {
						mu.Lock()
						accepted = append(accepted, got)
						mu.Unlock()
					}
				}
			}
		})
	}
	servers.Wait()

	c, counts := m.serve("--keep-runs=1s"), map[fault.Code]int{} // A short time makes it tidy up at each request.
	for _, running := range accepted {
		got := c.call(args{"runId": running.RunID})
		require.Equal(t, running.RunID, got.RunID, got.text)
		counts[cmp.Or(got.Error, &fault.Error{Code: "none"}).Code]++
	}
	t.Logf("%d runs, by error: %v", len(accepted), counts)
	assert.Positive(t, counts["none"])
	assert.Positive(t, counts[fault.Cancelled])
	assert.Zero(t, counts[fault.AgyFailed])
	assert.Eventually(t, func() bool {
		c.call(args{"runId": "run-absent"})
		return survivors(w) == 0 && m.leftovers() == nil
	}, patience, 100*time.Millisecond)
	assert.Empty(t, m.leftovers())
}

type footprint struct{ goroutines, descriptors, children, heapKiB int }

func measure(t *testing.T) footprint {
	runtime.GC()
	runtime.GC() // The first only moves pooled buffers aside.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	f := footprint{goroutines: runtime.NumGoroutine(), descriptors: len(descriptors), heapKiB: int(memory.HeapAlloc >> 10)}
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range statuses {
		status, _ := os.ReadFile(path) // The process may have ended.
		f.children += strings.Count(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid()))
	}
	return f
}
