package agytest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"time"
)

const here = Workspace(".")

// player is one running stand-in.
type player struct {
	conversation string
	step         int
}

// Main runs the stand-in. It returns at the end of stdin.
func Main() {
	if generation := os.Getenv(orphanVariable); generation != "" {
		beOrphan(generation)
		return
	}
	var script Script
	must(0, json.Unmarshal(must(os.ReadFile(scriptFile)), &script))
	launch := Entry{Kind: Launched, Args: os.Args[1:], Env: os.Environ()}
	p := &player{conversation: cmp.Or(launch.Flag("conversation"), fmt.Sprintf("conversation-%d", os.Getpid()))}
	if path := launch.Flag("json-schema"); path != "" {
		launch.Schema = string(must(os.ReadFile(path)))
	}
	go p.awaitInterrupt(notified(), script.Stubborn)

	cues := next(script.Launches, Launched, Init())
	here.note(launch)
	if i := slices.IndexFunc(launch.Args, func(arg string) bool { return script.Probes[arg] != nil }); i >= 0 {
		p.play(script.Probes[launch.Args[i]])
		return
	}
	p.play(cues)
	for input := json.NewDecoder(os.Stdin); ; {
		var line struct{ Message struct{ Content string } }
		if input.Decode(&line) != nil {
			break
		}
		cues := next(script.Turns, Received, Says("ok"))
		here.note(Entry{Kind: Received, Message: line.Message.Content})
		p.play(cues)
	}
	p.play(script.Closing)
}

// next picks the cues for the next journal entry of a kind.
func next(lists [][]Cue, kind Kind, fallback []Cue) []Cue {
	switch len(lists) {
	case 0:
		return fallback
	case 1: // benchmarks should not slow down as the journal grows
		return lists[0]
	default:
		return lists[min(len(here.Journal(kind)), len(lists)-1)]
	}
}

func notified() <-chan os.Signal {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	return interrupts
}

func (p *player) awaitInterrupt(interrupts <-chan os.Signal, stubborn bool) {
	<-interrupts
	here.note(Entry{Kind: Interrupted})
	if !stubborn {
		p.perform(Cue{Result: raw(`{"status":"ERROR","response":"","error":"interrupted"}`)})
		os.Exit(1)
	}
}

func (p *player) play(cues []Cue) {
	for _, cue := range cues {
		for range max(1, cue.Times) {
			p.perform(cue)
		}
	}
}

func (p *player) perform(cue Cue) {
	id := `"conversation_id":` + string(quote(p.conversation))
	switch {
	case cue.Init != nil:
		fmt.Printf("{\"event\":\"init\",%s,\"init\":%s}\n", id, cue.Init)
	case cue.Step != nil:
		// A key of the cue's own comes later, and so wins.
		fmt.Printf("{\"event\":\"step_update\",\"step_update\":{\"step_index\":%d,%s}\n", p.step, cue.Step[1:])
		if !bytes.Contains(cue.Step, []byte(`"state":"ACTIVE"`)) {
			p.step++
		}
	case cue.Result != nil:
		fmt.Printf("{\"event\":\"result\",\"result\":{%s,%s}\n", id, cue.Result[1:])
	case cue.Stdout != "":
		fmt.Print(cue.Stdout)
	case cue.Stderr != "":
		fmt.Fprintln(os.Stderr, cue.Stderr)
	case cue.Hold:
		here.note(Entry{Kind: Held})
		poll(func() bool { _, err := os.Stat(releaseFile); return err == nil })
	case cue.Orphan:
		before := len(here.Journal(Orphaned))
		must(0, descendant("parent").Run())
		poll(func() bool { return len(here.Journal(Orphaned)) > before })
	case cue.Create != "":
		must(0, os.MkdirAll(filepath.Dir(cue.Create), 0o700))
		must(0, os.WriteFile(cue.Create, nil, 0o600))
	case cue.Exit != nil:
		os.Exit(*cue.Exit)
	default:
		time.Sleep(time.Duration(cue.SleepSeconds * float64(time.Second)))
	}
}

func poll(done func() bool) {
	for !done() {
		time.Sleep(2 * time.Millisecond)
	}
}

const orphanVariable = "AGYTEST_ORPHAN"

func descendant(generation string) *exec.Cmd {
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), orphanVariable+"="+generation)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, ownSession()
	return cmd
}

func beOrphan(generation string) {
	if generation == "parent" {
		must(0, descendant("orphan").Start())
		return
	}
	signal.Ignore(os.Interrupt)
	here.note(Entry{Kind: Orphaned})
	time.Sleep(time.Minute)
}
