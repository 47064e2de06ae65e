package runs

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"time"

	"github.com/go-json-experiment/json"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// maxLoggedText is how much of a message or a reply the log keeps, as its head and tail.
const maxLoggedText = 16 << 10

// LogEntry is one line of a run's log. docs/runs.md describes it.
type LogEntry struct {
	Time  time.Time       `json:"time"`
	Event agent.EventKind `json:"event"`
	Part  int             `json:"part,omitzero"`

	Tool     string `json:"tool,omitzero"`
	Target   string `json:"target,omitzero"`
	Outcome  string `json:"outcome,omitzero"`
	ExitCode *int   `json:"exitCode,omitzero"`
	Tokens   int64  `json:"tokens,omitzero"`
	Error    string `json:"error,omitzero"`
	Text     string `json:"text,omitzero"`
}

// ended is the kind of a log's last entry.
const ended agent.EventKind = "end"

// logEntries returns the lines for an event. open is what its turn has shown before it, and may be nil.
func logEntries(e agent.Event, open *openTurn) []LogEntry {
	entry := LogEntry{Time: e.Time, Event: e.Kind, Part: e.Part, Text: text.Clip(e.Text, maxLoggedText)}
	switch e.Kind {
	case agent.ToolStarted:
		entry.Tool, entry.Target = e.Tool.Name, e.Tool.Target
	case agent.ToolEnded:
		entry.Tool, entry.Target, entry.Outcome = e.Tool.Name, e.Tool.Target, e.Tool.Outcome.String()
		entry.ExitCode, entry.Error, entry.Text = e.Tool.ExitCode, e.Tool.Problem, e.Output
	case agent.CheckStarted, agent.CheckEnded:
		entry.Target, entry.ExitCode, entry.Text = e.Tool.Target, e.Tool.ExitCode, e.Output
	case agent.Replied:
		var entries []LogEntry
		for _, call := range open.corrections(e.Turn.Tools) {
			entries = append(entries,
				logEntries(agent.Event{Kind: agent.ToolEnded, Time: e.Time, Part: e.Part, Tool: call}, nil)...)
		}
		return append(entries, withReply(entry, e.Turn))
	}
	return []LogEntry{entry}
}

func withReply(entry LogEntry, turn *agent.Turn) LogEntry {
	entry.Tokens = turn.Usage.TotalTokens
	entry.Text = text.Paragraphs(text.Clip(turn.Text, maxLoggedText), text.Clip(turn.Reply.Structured, maxLoggedText))
	if turn.Err != nil {
		entry.Error = turn.Err.Error()
	}
	return entry
}

// corrections picks the calls of a judged turn that no event has shown to end as they did. A
// refused call, for one, can look done until the turn is over.
func (t *openTurn) corrections(judged []agent.ToolCall) (calls []agent.ToolCall) {
	type ending struct {
		name, target string
		outcome      agent.Outcome
	}
	shown := map[ending]int{}
	if t != nil {
		for _, call := range t.ended {
			shown[ending{call.Name, call.Target, call.Outcome}]++
		}
	}
	for _, call := range judged {
		key := ending{call.Name, call.Target, call.Outcome}
		if shown[key] == 0 {
			calls = append(calls, call)
		} else {
			shown[key]--
		}
	}
	return calls
}

func endEntry(r Result) LogEntry {
	entry := LogEntry{Time: time.Now(), Event: ended, Outcome: string(r.Status), Tokens: r.Tokens()}
	if r.Error != nil {
		entry.Error = r.Error.Error()
	}
	return entry
}

// logFile appends to a run's log. Each entry is written at once, so that a kill loses none.
type logFile struct {
	file *os.File
	// err is the first failure. After it nothing more is written, so that the log has no gap.
	err error
}

func (s *Store) logPath(id string) string { return s.path(recordsDir, id+".log.jsonl") }

func (s *Store) openLog(id string) *logFile {
	file, err := os.OpenFile(s.logPath(id), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	return &logFile{file, err}
}

// path is empty if there is no file.
func (l *logFile) path() string {
	if l.file == nil {
		return ""
	}
	return l.file.Name()
}

func (l *logFile) write(entries ...LogEntry) {
	for _, entry := range entries {
		if l.err != nil {
			return
		}
		line, _ := json.Marshal(entry, rawjson.Lenient) // It is plain data.
		_, l.err = l.file.Write(append(line, '\n'))
	}
}

// close writes the last entry.
func (l *logFile) close(r Result) {
	l.write(endEntry(r))
	_ = l.file.Close() // Every write has reported its own failure.
}

// ErrNoLog is for a run that was recorded before there were logs, or on a full disk.
var ErrNoLog = errors.New("the run has no log")

// Log yields a run's log from its start. It goes on until growing reports false, or ctx ends.
func (s *Store) Log(ctx context.Context, id string, growing func() bool) iter.Seq2[LogEntry, error] {
	return func(yield func(LogEntry, error) bool) {
		file, err := os.Open(s.logPath(id))
		if errors.Is(err, fs.ErrNotExist) {
			err = ErrNoLog
		}
		if err != nil {
			yield(LogEntry{}, err)
			return
		}
		defer file.Close()
		lines := bufio.NewReader(&follower{ctx: ctx, file: file, growing: growing})
		for {
			line, err := lines.ReadBytes('\n')
			if err != nil { // What is left without a newline is still being written, or was cut off.
				if !errors.Is(err, io.EOF) {
					yield(LogEntry{}, err)
				}
				return
			}
			var entry LogEntry
			if json.Unmarshal(line, &entry) == nil && !yield(entry, nil) {
				return
			}
		}
	}
}

// follower reads a file that another process may still be adding to.
type follower struct {
	ctx     context.Context
	file    *os.File
	growing func() bool
}

func (f *follower) Read(p []byte) (int, error) {
	for {
		growing := f.growing() // This comes first, or the last entries could be missed.
		n, err := f.file.Read(p)
		if !errors.Is(err, io.EOF) || !growing || sleep(f.ctx, pollEvery) != nil {
			return n, err
		}
	}
}
