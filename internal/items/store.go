package items

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// StorePaths name the files of a store, which hold lines of JSON.
type StorePaths struct {
	// Answers has each answer as soon as it is given or copied, in no order, so that a kill loses none. When
	// every item has had its line, it has just those lines, in order.
	Answers string
	// Inherited, which only a resume makes, has all that the earlier run had. Some may fit no item of this one.
	Inherited string
}

// A Store keeps a run's answers. It is safe for concurrent use. A nil Store has no answers, and keeps none.
type Store struct {
	paths StorePaths
	// ordered is to take the place of answers. inherited is nil unless the job is resumed.
	answers, ordered, inherited *os.File
	// starts says where each inherited line starts, so that memory holds none of them. It goes by a
	// short hash of the line's key, which is enough to find a line but not to trust it.
	starts map[uint64]int64
	// failed has those hashes of the lines that had an error.
	failed map[uint64]bool
	seed   maphash.Seed

	mu sync.Mutex
	// err is the first failure to write.
	err error
}

// CreateStore makes a store, which needs a third file at temporary. It must be closed.
func CreateStore(paths StorePaths, temporary string) (*Store, error) {
	answers, err := create(paths.Answers)
	if err != nil {
		return nil, err
	}
	ordered, err := create(temporary)
	if err != nil {
		return nil, errors.Join(err, answers.Close())
	}
	return &Store{paths: paths, answers: answers, ordered: ordered, seed: maphash.MakeSeed()}, nil
}

func create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// OpenStored returns all the lines of a store that is closed, the newest last.
func OpenStored(paths StorePaths) (io.ReadCloser, error) {
	answers, err := os.Open(paths.Answers)
	if err != nil {
		return nil, err
	}
	inherited, err := os.Open(paths.Inherited)
	if errors.Is(err, fs.ErrNotExist) {
		return answers, nil
	}
	if err != nil {
		return nil, errors.Join(err, answers.Close())
	}
	return &joined{io.MultiReader(inherited, answers), inherited, answers}, nil
}

type joined struct {
	io.Reader
	first, second io.Closer
}

func (j *joined) Close() error { return errors.Join(j.first.Close(), j.second.Close()) }

// Resume stores the valid answers to the job's question that an earlier output has, before the job runs, and
// counts them. It skips broken lines, since a run that was killed leaves one.
func (j *Job) Resume(ctx context.Context, output io.Reader) (found int, err error) {
	if j.Store.inherited, err = create(j.Store.paths.Inherited); err != nil {
		return 0, err
	}
	j.Store.starts, j.Store.failed = map[uint64]int64{}, map[uint64]bool{}
	var batch []Line
	batchBytes, lines := 0, text.NewLines(text.Decode(output), 4*answer.MaxAnswerBytes)
	for {
		encoded, err := lines.Next()
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd && !errors.Is(err, text.ErrTooLong) {
			return 0, err
		}
		var line Line
		switch {
		case json.Unmarshal(encoded, &line) != nil || line.Question != j.Question || line.Item == nil:
		case line.Error != nil:
			j.Store.failed[j.Store.hash(line.key())] = true
		case line.StructuredOutput != nil:
			batch, batchBytes = append(batch, line), batchBytes+len(encoded)
		}
		if !atEnd && batchBytes < maxGroupBytes/4 {
			continue
		}
		if err := j.inheritValid(ctx, batch); err != nil || atEnd {
			return len(j.Store.starts), err
		}
		batch, batchBytes = nil, 0
	}
}

// inheritValid stores those of lines that satisfy the schema. Their evidence is looked up when their items come.
func (j *Job) inheritValid(ctx context.Context, lines []Line) error {
	values := make([]jsontext.Value, len(lines))
	for i, line := range lines {
		values[i] = line.StructuredOutput
	}
	trust := func(context.Context, []answer.Claim) map[answer.Claim]string { return nil }
	for i, verdict := range j.schema.ValidateAll(ctx, values, func(int) answer.LookUp { return trust }) {
		if !verdict.Valid() {
			continue
		}
		if err := j.Store.inherit(lines[i]); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// inherit adds an earlier answer, unless the store has it already.
func (s *Store) inherit(line Line) error {
	if bytes.Equal(s.earlier(line), line.StructuredOutput) {
		return nil
	}
	start, err := s.inherited.Seek(0, io.SeekCurrent)
	if err == nil {
		s.starts[s.hash(line.key())] = start
		_, err = s.inherited.WriteString(rawjson.Lines([]Line{line}))
	}
	return err
}

func (s *Store) hash(key string) uint64 { return maphash.String(s.seed, key) }

func (s *Store) isResumed() bool { return s != nil && s.inherited != nil }

// failedBefore reports whether the earlier output of a resumed job has an error for an item.
func (s *Store) failedBefore(l Line) bool { return s.failed[s.hash(l.key())] }

// earlier returns the inherited answer for an item, or nil.
func (s *Store) earlier(l Line) jsontext.Value {
	if !s.isResumed() {
		return nil
	}
	key := l.key()
	start, found := s.starts[s.hash(key)]
	if !found {
		return nil
	}
	var stored Line
	decoder := jsontext.NewDecoder(bufio.NewReaderSize(io.NewSectionReader(s.inherited, start, 1<<62), 1024))
	if json.UnmarshalDecode(decoder, &stored) != nil || stored.key() != key {
		return nil // The item is asked about again.
	}
	return stored.StructuredOutput
}

// add stores the answers among lines.
func (s *Store) add(lines []Line) {
	if s != nil { // WriteInOrder gives any error.
		_ = s.write(s.answers, slices.DeleteFunc(slices.Clone(lines), func(l Line) bool { return l.Error != nil }))
	}
}

// WriteInOrder takes the job's next lines. It fails if any answer could not be kept.
func (s *Store) WriteInOrder(lines []Line) error {
	if s == nil {
		return nil
	}
	return s.write(s.ordered, lines)
}

func (s *Store) write(file *os.File, lines []Line) error {
	encoded := rawjson.Lines(lines)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		_, s.err = file.WriteString(encoded)
	}
	return s.err
}

// Close ends the store. isComplete says that WriteInOrder has had every line of the job.
func (s *Store) Close(isComplete bool) error {
	err := errors.Join(s.err, s.answers.Close(), s.ordered.Close())
	if s.inherited != nil {
		err = errors.Join(err, s.inherited.Close())
	}
	if err != nil || !isComplete {
		return err
	}
	return os.Rename(s.ordered.Name(), s.paths.Answers)
}
