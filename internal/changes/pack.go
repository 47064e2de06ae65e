package changes

import (
	"bufio"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Content is what a path holds. The zero Content is nothing.
type Content struct {
	Kind Kind
	// Perm has the permission bits of a file or a folder.
	Perm fs.FileMode
	// Span and Sum are of a file's bytes, or of a link's target.
	Span Span
	Sum  [sha256.Size]byte
}

// Kind says what sort of thing a path holds.
type Kind int

// The kinds. Unknown is something whose bytes were not kept.
const (
	Absent Kind = iota
	Regular
	Link
	Dir
	Unknown
)

// Describe returns the content of a path that has this mode, all but its bytes.
func Describe(mode fs.FileMode) Content {
	perm := mode & (fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky)
	switch mode.Type() {
	case 0:
		return Content{Kind: Regular, Perm: perm}
	case fs.ModeDir:
		return Content{Kind: Dir, Perm: perm}
	case fs.ModeSymlink:
		return Content{Kind: Link}
	default:
		return Content{Kind: Unknown}
	}
}

// HasBytes reports whether c is a file or a link.
func (c Content) HasBytes() bool { return c.Kind == Regular || c.Kind == Link }

func (c Content) isDirOrAbsent() bool { return c.Kind == Dir || c.Kind == Absent }

// Equal reports whether c and other are known to be the same.
func (c Content) Equal(other Content) bool { return c.sameBytes(other) && c.Perm == other.Perm }

// sameBytes is Equal, but for the permissions.
func (c Content) sameBytes(other Content) bool {
	return c.Kind == other.Kind && c.Kind != Unknown && c.Sum == other.Sum
}

// Sum returns the hash of all that r holds.
func Sum(r io.Reader) (sum [sha256.Size]byte, _ error) {
	hash := sha256.New()
	_, err := io.Copy(hash, r)
	hash.Sum(sum[:0])
	return sum, err
}

// A Pack is one private file that holds the bytes of many. To copy them there is
// some fifty times as fast as to make git objects of them.
type Pack struct{ file *os.File }

// Span is a place in a pack.
type Span struct{ Offset, Size int64 }

// OpenPack opens the pack at path, or makes an empty one. The caller must Close it.
func OpenPack(path string) (*Pack, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &Pack{file}, nil
}

// Close closes the pack's file.
func (p *Pack) Close() error { return p.file.Close() }

// Add appends all that r holds. Only one goroutine may add at a time.
func (p *Pack) Add(r io.Reader) (span Span, err error) {
	if span.Offset, err = p.file.Seek(0, io.SeekEnd); err != nil {
		return span, err
	}
	if span.Size, err = io.Copy(p.file, r); err != nil {
		_ = p.file.Truncate(span.Offset) // On a full disk, smaller things may yet fit.
	}
	return span, err
}

// Read returns the bytes at span.
func (p *Pack) Read(span Span) io.Reader {
	return &exactReader{io.NewSectionReader(p.file, span.Offset, span.Size), span.Size}
}

// exactReader fails if its source ends early, so that a damaged pack cannot pass for a shorter file.
type exactReader struct {
	source io.Reader
	left   int64
}

func (r *exactReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.left -= int64(n)
	if errors.Is(err, io.EOF) && r.left > 0 {
		return n, errors.New("the kept bytes are cut short")
	}
	return n, err
}

// copyFrom returns c, which is in the pack from, as it is in p. After an error it is Unknown.
func (p *Pack) copyFrom(from *Pack, c Content) (_ Content, err error) {
	if !c.HasBytes() {
		return c, nil
	}
	if c.Span, err = p.Add(from.Read(c.Span)); err != nil {
		return Content{Kind: Unknown}, err
	}
	return c, nil
}

// Save replaces the file at path with a version number and a value. It uses gob, since JSON
// would alter names that are not UTF-8.
func Save[T any](path string, version int, value T) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	encoder := gob.NewEncoder(file)
	if err := errors.Join(encoder.Encode(version), encoder.Encode(value), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}

// Load reads what Save wrote with this version.
func Load[T any](path string, version int, value *T) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	decoder, found := gob.NewDecoder(bufio.NewReader(file)), 0
	err = decoder.Decode(&found)
	if err == nil && found != version {
		err = errors.New("a newer agy-bridge wrote it")
	}
	if err == nil {
		err = decoder.Decode(value)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, err)
	}
	return nil
}
