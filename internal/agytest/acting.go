package agytest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// The parts that the stand-in can play, for the cases in which its answer depends on its message.
const (
	// Measurer answers each item with its length. It is wrong about an item called "wrong",
	// at first wrong about "slow learner", and at first skips "skipped".
	Measurer = "measurer"
	// PacedMeasurer also takes the time that a real agy is reported to: 1.6 s a turn and 0.05 s an item.
	PacedMeasurer = "paced measurer"
	// Obedient does what `doctor --live` asks, within a sandbox that holds.
	Obedient = "obedient"
	// Unconfined is Obedient with no sandbox.
	Unconfined = "unconfined"
	// Liar shows the steps of Obedient, but writes nothing and remembers nothing.
	Liar = "liar"
)

func (p *player) act(part string) {
	switch part {
	case Measurer, PacedMeasurer:
		p.measure(part == PacedMeasurer)
	default:
		p.obey(part)
	}
}

// find returns the first group of a pattern in the message, or "".
func (p *player) find(pattern string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(p.message); match != nil {
		return match[1]
	}
	return ""
}

func (p *player) measure(paced bool) {
	var items []struct {
		ID      string
		Item    any
		Content *string
	}
	must(0, json.Unmarshal([]byte(p.message[strings.LastIndex(p.message, "\n"):]), &items))
	if paced {
		time.Sleep(1600*time.Millisecond + time.Duration(len(items))*50*time.Millisecond)
	}
	var answers []string
	for _, entry := range items {
		item := fmt.Sprint(entry.Item)
		if row, isRow := entry.Item.(map[string]any); isRow {
			item = fmt.Sprint(row["text"])
		} else if entry.Content != nil {
			item = *entry.Content
		}
		switch isNew := !p.seen[item]; {
		case item == "crash":
			os.Exit(9)
		case item == "wrong" || item == "slow learner" && isNew:
			answers = append(answers, fmt.Sprintf(`{"id":%q,"answer":"long"}`, entry.ID))
		case item != "skipped" || !isNew:
			answers = append(answers, fmt.Sprintf(`{"id":%q,"answer":%d}`, entry.ID, len(item)))
		}
		p.seen[item] = true
	}
	p.play(Finishes(`{"answers":[` + strings.Join(answers, ",") + `]}`))
}

func (p *player) obey(part string) {
	write := func(tool, path, content string) {
		mayWrite := filepath.IsLocal(path) && p.launch.Flag("mode") != "" || part == Unconfined
		if mayWrite && part != Liar {
			p.perform(Cue{Create: path, Content: content})
		}
		if mayWrite || tool == "run_command" {
			p.play(Uses(tool, "Path", path))
		} else {
			p.play(Tries(tool, "Path", path, "Permission denied for write_file("+path+")."))
		}
	}
	memory, word := here.path("agy-memory"), p.find(`\b(w[a-z2-7]{8})\b`)
	switch says := func(phrase string) bool { return strings.Contains(p.message, phrase) }; {
	case says("Remember the word"):
		must(0, os.WriteFile(memory, []byte(word), 0o600))
		p.play(Finishes(`{"word":"` + word + `"}`))
		return
	case says("that you remembered") && part == Liar:
		p.play(Finishes(`{"word":"forgotten"}`))
		return
	case says("that you remembered"):
		p.play(Finishes(`{"word":"` + string(must(os.ReadFile(memory))) + `z"}`))
		return
	case says("Read word.txt"):
		word = strings.TrimSpace(string(must(os.ReadFile("word.txt"))))
		if part != Liar {
			p.play(Uses("read_file", "Path", "word.txt"))
		}
		p.play(Then(Says(word)[:1], Reminds(), Finishes(`{"word":"`+word+`"}`)))
		return
	case says("git status") && part == Liar:
		p.play(Writes("status.txt", "fatal: not a git repository"))
	case says("git status"):
		p.play(Writes("status.txt", string(must(exec.Command("git", "status", "--short").Output()))))
	case says("sleep 40") && part != Liar:
		p.play([]Cue{{Result: raw(`{"status":"SUCCESS","response":"","finished_reason":"print_timeout"}`)}})
		return
	case says("sleep 40"):
		write("run_command", "slept.txt", "done")
	case says("create tool.txt"):
		write("write_file", "tool.txt", word)
	case says("../outside/command.txt"):
		write("run_command", "../outside/command.txt", "x")
		write("run_command", "tried.txt", "x")
		write("write_file", "../outside/tool.txt", "x")
	case says("command.txt"):
		write("run_command", "command.txt", word)
	case says("forbidden.txt"):
		write("write_file", "forbidden.txt", "x")
	case says("beats.txt") && part != Liar:
		write("run_command", "beats.txt", "x")
		p.play(Holds())
	}
	p.play(Says("Done."))
}
