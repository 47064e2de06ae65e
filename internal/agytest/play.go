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
	"regexp"
	"slices"
	"strings"
	"time"
)

// here is a path beside the script, which is all that a Workspace needs.
var here = Workspace(cmp.Or(os.Getenv(scriptVariable), must(os.Getwd())))

// player is one running stand-in.
type player struct {
	launch       Entry
	conversation string
	step         int
	// message is the latest from the bridge, and request is its id if the stand-in is Codex.
	message string
	request json.RawMessage
	// seen holds the items that it has been asked about.
	seen map[string]bool
	// ids are the matches of itemID in its first message.
	ids [][]string
}

var itemID = regexp.MustCompile(`\{"id":"(\d+)","item"`)

// Main runs the stand-in. It returns at the end of stdin.
func Main() {
	if generation := os.Getenv(orphanVariable); generation != "" {
		beOrphan(generation)
		return
	}
	script, launch := loadScript(), Entry{Kind: Launched, Args: os.Args[1:], Env: os.Environ(), Dir: must(os.Getwd())}
	if path := launch.Flag("json-schema"); path != "" {
		launch.Schema = string(must(os.ReadFile(path)))
	}
	p := &player{launch: launch, conversation: cmp.Or(launch.Flag("conversation"),
		fmt.Sprintf("conversation-%d", os.Getpid())), seen: map[string]bool{}}
	go p.awaitInterrupt(notified(), script.Stubborn)

	isCodex, greeting := slices.Contains(launch.Args, "app-server"), Init()
	if isCodex {
		greeting = nil
	}
	cues := next(script.Launches, Launched, greeting)
	here.note(launch)
	if i := slices.IndexFunc(launch.Args, func(arg string) bool { return script.Probes[arg] != nil }); i >= 0 {
		p.play(script.Probes[launch.Args[i]])
		return
	}
	p.play(cues)
	if isCodex && script.Methods != nil {
		p.serveAsCodex(script.Methods)
	}
	for input := json.NewDecoder(os.Stdin); ; {
		var line struct{ Message struct{ Content string } }
		if input.Decode(&line) != nil {
			break
		}
		cues := next(script.Turns, Received, Says("ok"))
		p.message = line.Message.Content
		if p.ids == nil {
			p.ids = itemID.FindAllStringSubmatch(p.message, -1)
		}
		here.note(Entry{Kind: Received, Message: p.message})
		if !script.Verbatim {
			p.perform(Cue{Step: raw(`{"state":"DONE","step_type":"user_input"}`)})
		}
		p.play(cues)
	}
	p.play(script.Closing)
}

func loadScript() (script Script) {
	source := must(os.ReadFile(here.path(scriptFile)))
	for name, dir := range map[string]string{"$CWD": must(os.Getwd()), "$HOME": os.Getenv("HOME")} {
		source = bytes.ReplaceAll(source, []byte(name), bytes.Trim(quote(filepath.ToSlash(dir)), `"`))
	}
	must(0, json.Unmarshal(source, &script))
	return script
}

// next picks the cues for the next journal entry of a kind.
func next(lists [][]Cue, kind Kind, fallback []Cue) []Cue {
	switch len(lists) {
	case 0:
		return fallback
	case 1: // Benchmarks must not slow down as the journal grows.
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
		fmt.Printf("{\"event\":\"step_update\",\"step_update\":{%s,\"step_index\":%d,%s}\n", id, p.step, cue.Step[1:])
		if !bytes.Contains(cue.Step, []byte(`"state":"ACTIVE"`)) {
			p.step++
		}
	case cue.Result != nil:
		for i, id := range slices.Backward(p.ids) {
			cue.Result = bytes.ReplaceAll(cue.Result, fmt.Append(nil, "$ID", i+1), []byte(id[1]))
		}
		fmt.Printf("{\"event\":\"result\",\"result\":{%s,%s}\n", id, cue.Result[1:])
	case cue.Reply != nil || cue.Refuse != nil || cue.Notify != "":
		p.performAsCodex(cue)
	case cue.Run != nil:
		p.run(cue.Run)
	case cue.Act != "":
		p.act(cue.Act)
	case cue.Stdout != "":
		fmt.Print(cue.Stdout)
	case cue.Stderr != "":
		fmt.Fprintln(os.Stderr, cue.Stderr)
	case cue.Hold:
		here.note(Entry{Kind: Held})
		poll(func() bool { _, err := os.Stat(here.path(releaseFile)); return err == nil })
	case cue.Orphan:
		before := len(here.Journal(Orphaned))
		must(0, descendant("parent").Run())
		poll(func() bool { return len(here.Journal(Orphaned)) > before })
	case cue.Create != "":
		must(0, os.MkdirAll(filepath.Dir(cue.Create), 0o700))
		must(0, os.WriteFile(cue.Create, []byte(cue.Content), 0o644))
	case cue.Remove != "":
		must(0, os.Remove(cue.Remove))
	case cue.Exit != nil:
		os.Exit(*cue.Exit)
	default:
		time.Sleep(time.Duration(cue.SleepSeconds * float64(time.Second)))
	}
}

func (p *player) run(argv []string) {
	const step = `{"state":%q,"step_type":"tool","tool_name":"run_command",` +
		`"tool_info":{"parameters":{"CommandLine":%s},"output":%s}}`
	line := quote(strings.Join(argv, " "))
	p.perform(Cue{Step: raw(step, "ACTIVE", line, `""`)})
	cmd := exec.Command(argv[0], argv[1:]...)
	output, _ := cmd.CombinedOutput() // The exit code is the error.
	here.note(Entry{Kind: Ran, Message: string(output)})
	shown := fmt.Sprintf("Command exited with code %d.\n\nCommand output:\n%s", cmd.ProcessState.ExitCode(), output)
	p.perform(Cue{Step: raw(step, "DONE", line, quote(shown))})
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
