package items

import (
	"bufio"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/text"
)

// A Store is the file of a run's answers, as lines of JSON. While the job goes on, it has each answer
// as soon as that is given, in no order, so that a kill loses none. In the end it has every line, in order.
//
// It is safe for concurrent use. A nil Store has no answers, and keeps none.
type Store struct {
	// file is the one at the store's path, and ordered is to take its place.
	file, ordered *os.File
	// inherited says where in file each earlier answer's line starts, so that memory holds none of them.
	// It goes by a short hash of the line's key, which is enough to find a line but not to trust it.
	inherited map[uint64]int64
	seed      maphash.Seed

	mu   sync.Mutex
	size int64
	// err is the first failure to write.
	err error
}

// CreateStore makes a store at path, with a second file at temporary. It must be closed.
func CreateStore(path, temporary string) (*Store, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	ordered, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Store{file: file, ordered: ordered, inherited: map[uint64]int64{}, seed: maphash.MakeSeed()}, nil
}

// Resume stores the valid answers to the job's question that an earlier output has, before the job runs, and
// counts them. It skips broken lines, since a run that was killed leaves one.
func (j *Job) Resume(ctx context.Context, output io.Reader) (found int, _ error) {
	var batch []Line
	batchBytes, lines := 0, text.NewLines(text.Decode(output), 4*answer.MaxAnswerBytes)
	for {
		encoded, err := lines.Next()
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd && !errors.Is(err, text.ErrTooLong) {
			return 0, err
		}
		var line Line
		if json.Unmarshal(encoded, &line) == nil && line.Question == j.Question && line.Item != nil &&
			line.StructuredOutput != nil && line.Error == nil {
			batch, batchBytes = append(batch, line), batchBytes+len(encoded)
		}
		if !atEnd && batchBytes < maxGroupBytes/4 {
			continue
		}
		if err := j.inherit(ctx, batch); err != nil || atEnd {
			return len(j.Store.inherited), err
		}
		batch, batchBytes = nil, 0
	}
}

// inherit stores those of lines that satisfy the schema. Their evidence is looked up when their items come.
func (j *Job) inherit(ctx context.Context, lines []Line) error {
	values := make([]jsontext.Value, len(lines))
	for i, line := range lines {
		values[i] = line.StructuredOutput
	}
	trust := func(context.Context, []answer.Claim) map[answer.Claim]string { return nil }
	var encoded []byte
	for i, verdict := range j.schema.ValidateAll(ctx, values, func(int) answer.LookUp { return trust }) {
		if verdict.Valid() {
			j.Store.inherited[maphash.String(j.Store.seed, lines[i].key())] = j.Store.size + int64(len(encoded))
			encoded = append(encoded, AsJSON(lines[i:i+1])...)
		}
	}
	return errors.Join(j.Store.append(string(encoded)), ctx.Err())
}

// earlier returns the inherited answer for an item, or nil.
func (s *Store) earlier(l Line) jsontext.Value {
	if s == nil || len(s.inherited) == 0 {
		return nil
	}
	key := l.key()
	start, found := s.inherited[maphash.String(s.seed, key)]
	if !found {
		return nil
	}
	var stored Line
	decoder := jsontext.NewDecoder(bufio.NewReaderSize(io.NewSectionReader(s.file, start, 1<<62), 1024))
	if json.UnmarshalDecode(decoder, &stored) != nil || stored.key() != key {
		return nil // The item is asked about again.
	}
	return stored.StructuredOutput
}

// keep adds the new answers among lines.
func (s *Store) keep(lines []Line) {
	if s != nil {
		isNoNewAnswer := func(l Line) bool { return l.Error != nil || l.isCopied }
		_ = s.append(AsJSON(slices.DeleteFunc(slices.Clone(lines), isNoNewAnswer))) // Close gives the error.
	}
}

func (s *Store) append(encoded string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		_, s.err = s.file.WriteString(encoded)
		s.size += int64(len(encoded))
	}
	return s.err
}

// Write takes the job's next lines, in order. It fails if any answer could not be kept.
func (s *Store) Write(lines []Line) error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		_, s.err = s.ordered.WriteString(AsJSON(lines))
	}
	return s.err
}

// Close ends the store. If Write has had every line of the job, the store has just those from now on.
func (s *Store) Close(isComplete bool) error {
	if err := errors.Join(s.err, s.file.Close(), s.ordered.Close()); err != nil || !isComplete {
		return err
	}
	return os.Rename(s.ordered.Name(), s.file.Name())
}
