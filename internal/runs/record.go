package runs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"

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
	Version int     `json:"version"`
	Summary Summary `json:"run"`
	Result  Result  `json:"result"`
}

// Summary is what a listing shows of a run.
type Summary struct {
	ID           string     `json:"runId"`
	Status       Status     `json:"status"`
	Code         fault.Code `json:"code,omitzero"`
	Conversation string     `json:"conversationId,omitzero"`
	Tokens       int64      `json:"totalTokens"`
	Seconds      float64    `json:"durationSeconds"`
	Started      time.Time  `json:"started"`
	Updated      time.Time  `json:"updated"`
	Expires      time.Time  `json:"expires"`
	// Prompt is the first 100 bytes.
	Prompt  string  `json:"prompt,omitzero"`
	Options Options `json:"options"`
	// Copy names the folder of an isolated run's copy, and Root the repository that it is of.
	Copy string `json:"copy,omitzero"`
	Root string `json:"root,omitzero"`
	// Question is the hash of a job's question, if the run stores its answers.
	Question string `json:"question,omitzero"`
	// Killed says that the run's process died, and that another completed its record.
	Killed bool `json:"killed,omitzero"`
}

// of returns s with what a listing shows of result.
func (s Summary) of(result Result) Summary {
	s.ID, s.Status, s.Seconds, s.Conversation = result.RunID, result.Status, result.DurationSeconds, ""
	if result.ConversationID != nil {
		s.Conversation = *result.ConversationID
	}
	if result.Error != nil {
		s.Code = result.Error.Code
	}
	s.Tokens = result.Tokens()
	return s
}

// Options are a call's arguments, less its prompt and schema, and with its items counted.
type Options struct {
	Backend   string   `json:"backend"`
	Cwd       string   `json:"cwd"`
	AddDirs   []string `json:"addDirs,omitempty"`
	Model     string   `json:"model,omitzero"`
	Effort    string   `json:"effort,omitzero"`
	Agent     string   `json:"agent,omitzero"`
	Mode      string   `json:"mode,omitzero"`
	ReadOnly  bool     `json:"readOnly,omitzero"`
	Isolate   bool     `json:"isolate,omitzero"`
	Sandbox   bool     `json:"sandbox"`
	Diff      string   `json:"diff,omitzero"`
	Files     []string `json:"files,omitempty"`
	Check     string   `json:"check,omitzero"`
	Protect   []string `json:"protect,omitempty"`
	Items     int      `json:"items,omitzero"`
	ItemsFile string   `json:"itemsFile,omitzero"`
	Timeout   float64  `json:"timeout"`
}

// An id starts with its time, so the newest sorts last. The pattern keeps a
// caller's id from naming any other file.
var idPattern = text.Pattern(`^run-[a-z0-9-]{1,60}$`)

// IsID reports whether a word has the form of a run's id.
func IsID(word string) bool { return idPattern().MatchString(word) }

func (s *Store) recordPath(id string) string { return s.path(recordsDir, id+".json") }

// Summary reads what a listing shows of a run, and not its result, which may be large.
func (s *Store) Summary(id string) (Summary, error) {
	if !idPattern().MatchString(id) {
		return Summary{}, ErrUnknown
	}
	summary, err := s.readSummary(id)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && summary.expired():
		return Summary{}, ErrUnknown
	case err != nil:
		return Summary{}, s.unreadable(id, err)
	}
	return summary, nil
}

// Load reads a run's record.
func (s *Store) Load(id string) (Record, error) {
	if _, err := s.Summary(id); err != nil {
		return Record{}, err
	}
	var record Record
	content, err := s.read(s.recordPath(id))
	if err == nil {
		err = json.Unmarshal(content, &record)
	}
	if err == nil && !slices.Contains([]Status{Success, Error, Running}, record.Result.Status) {
		err = errors.New("it holds no result")
	}
	if err != nil {
		return Record{}, s.unreadable(id, err)
	}
	return record, nil
}

func (s *Store) unreadable(id string, err error) error {
	return fmt.Errorf("cannot read the record %s: %w", s.recordPath(id), err)
}

func (s Summary) expired() bool { return s.Status != Running && s.Expires.Before(time.Now()) }

// decodeSummary reads a record as far as the end of its "run", and no further.
func decodeSummary(r io.Reader, id string) (summary Summary, err error) {
	decoder, version := jsontext.NewDecoder(r), 0
	_, err = decoder.ReadToken()
	for err == nil && (version == 0 || summary.ID == "") {
		var name jsontext.Token
		switch name, err = decoder.ReadToken(); {
		case err != nil:
		case name.String() == "version":
			if err = json.UnmarshalDecode(decoder, &version); version > formatVersion {
				err = errNewer
			}
		case name.String() == "run":
			err = json.UnmarshalDecode(decoder, &summary)
		default:
			err = decoder.SkipValue()
		}
	}
	if err == nil && summary.ID != id {
		err = fmt.Errorf("it is the record of %q", summary.ID)
	}
	return summary, err
}

func (s *Store) readSummary(id string) (Summary, error) {
	file, err := s.open(s.recordPath(id))
	if err != nil {
		return Summary{}, err
	}
	defer file.Close()
	return decodeSummary(file, id)
}

// List yields the runs that have not expired, newest first. For a record that cannot
// be read it yields the error, and goes on.
func (s *Store) List() iter.Seq2[Summary, error] {
	return func(yield func(Summary, error) bool) {
		for _, id := range slices.Backward(s.ids(recordsDir)) {
			summary, err := s.currentSummary(id)
			if errors.Is(err, fs.ErrNotExist) || err == nil && summary.expired() {
				continue
			}
			if err != nil {
				err = s.unreadable(id, err)
			}
			if !yield(summary, err) {
				return
			}
		}
	}
}

// currentSummary shows a run whose process has died as it will be recorded.
func (s *Store) currentSummary(id string) (Summary, error) {
	summary, err := s.readSummary(id)
	if err != nil || summary.Status != Running || s.Alive(id) {
		return summary, err
	}
	summary, err = s.readSummary(id) // It may have finished just now.
	if summary.Status == Running {
		summary.Status, summary.Code = Error, fault.Cancelled
	}
	return summary, err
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
		if id, _, _ := strings.Cut(name, "."); idPattern().MatchString(id) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
