package runs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// formatVersion goes up when an older release could no longer read a file rightly.
const formatVersion = 1

// The ways in which a record cannot be had.
var (
	ErrUnknown = errors.New("there is no such run, or its record has expired")
	errNewer   = errors.New("a newer agy-bridge wrote it")
)

// Record is one run's file. The result comes last, so that a listing need not read it.
type Record struct {
	Version int            `json:"version"`
	Run     Run            `json:"run"`
	Result  jsontext.Value `json:"result"`
}

// Run is what a listing shows of a run.
type Run struct {
	ID           string    `json:"runId"`
	Status       string    `json:"status"`
	Code         string    `json:"code,omitzero"`
	Conversation string    `json:"conversationId,omitzero"`
	Tokens       int64     `json:"totalTokens"`
	Seconds      float64   `json:"durationSeconds"`
	Started      time.Time `json:"started"`
	Updated      time.Time `json:"updated"`
	Expires      time.Time `json:"expires"`
	// Prompt is the first 100 bytes.
	Prompt  string  `json:"prompt,omitzero"`
	Options Options `json:"options"`
	// Copy names the folder of an isolated run's copy, and Root the repository that it is of.
	Copy string `json:"copy,omitzero"`
	Root string `json:"root,omitzero"`
}

// Running is the status of a run that has no result yet.
const Running = "RUNNING"

// Options are a call's arguments, less its prompt, schema and items.
type Options struct {
	Backend  string   `json:"backend"`
	Cwd      string   `json:"cwd"`
	AddDirs  []string `json:"addDirs,omitempty"`
	Model    string   `json:"model,omitzero"`
	Effort   string   `json:"effort,omitzero"`
	Agent    string   `json:"agent,omitzero"`
	Mode     string   `json:"mode,omitzero"`
	ReadOnly bool     `json:"readOnly,omitzero"`
	Isolate  bool     `json:"isolate,omitzero"`
	Sandbox  bool     `json:"sandbox"`
	Diff     string   `json:"diff,omitzero"`
	Items    int      `json:"items,omitzero"`
	Timeout  float64  `json:"timeout"`
}

// An id starts with its time, so the newest sorts last. The pattern keeps a
// caller's id from naming any other file.
var idPattern = regexp.MustCompile(`^run-[a-z0-9-]{1,60}$`)

func (s *Store) recordPath(id string) string { return s.path(recordsDir, id+".json") }

// Load reads a run's record.
func (s *Store) Load(id string) (Record, error) {
	if !idPattern.MatchString(id) {
		return Record{}, ErrUnknown
	}
	content, err := s.read(s.recordPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, ErrUnknown
	}
	var record Record
	if err == nil {
		record.Run, err = decodeRun(bytes.NewBuffer(content), id)
	}
	if err == nil {
		err = json.Unmarshal(content, &record)
	}
	switch {
	case err != nil:
		return Record{}, s.unreadable(id, err)
	case record.Run.expired():
		return Record{}, ErrUnknown
	}
	return record, nil
}

func (s *Store) unreadable(id string, err error) error {
	return fmt.Errorf("cannot read the record %s: %w", s.recordPath(id), err)
}

func (r Run) expired() bool { return r.Status != Running && r.Expires.Before(time.Now()) }

// decodeRun reads a record as far as the end of its "run", and no further.
func decodeRun(r io.Reader, id string) (run Run, err error) {
	decoder, version := jsontext.NewDecoder(r), 0
	_, err = decoder.ReadToken()
	for err == nil && (version == 0 || run.ID == "") {
		var name jsontext.Token
		switch name, err = decoder.ReadToken(); {
		case err != nil:
		case name.String() == "version":
			if err = json.UnmarshalDecode(decoder, &version); version > formatVersion {
				err = errNewer
			}
		case name.String() == "run":
			err = json.UnmarshalDecode(decoder, &run)
		default:
			err = decoder.SkipValue()
		}
	}
	if err == nil && run.ID != id {
		err = fmt.Errorf("it is the record of %q", run.ID)
	}
	return run, err
}

func (s *Store) readRun(id string) (Run, error) {
	if file, ok := s.unsaved.Load(s.recordPath(id)); ok {
		return decodeRun(bytes.NewReader(file.(unsavedFile).content), id)
	}
	file, err := os.Open(s.recordPath(id))
	if err != nil {
		return Run{}, err
	}
	defer file.Close()
	return decodeRun(file, id)
}

// List yields the runs that have not expired, newest first. For a record that cannot
// be read it yields the error, and goes on.
func (s *Store) List() iter.Seq2[Run, error] {
	return func(yield func(Run, error) bool) {
		for _, id := range slices.Backward(s.ids(recordsDir)) {
			switch run, err := s.readRun(id); {
			case errors.Is(err, fs.ErrNotExist), err == nil && run.expired():
			case err != nil:
				if !yield(Run{}, s.unreadable(id, err)) {
					return
				}
			case !yield(run, nil):
				return
			}
		}
	}
}

// ids lists the runs that have a file in one of the store's folders, oldest first.
func (s *Store) ids(folder string) (ids []string) {
	all := names(s.path(folder))
	for path := range s.unsaved.Range {
		if filepath.Dir(path.(string)) == s.path(folder) {
			all = append(all, filepath.Base(path.(string)))
		}
	}
	for _, name := range all {
		if id, _, _ := strings.Cut(name, "."); idPattern.MatchString(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
