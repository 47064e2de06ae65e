package workspace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"agy-bridge/internal/changes"
)

// fetch keeps the bytes of those of names that the snapshot left to git, which it asks through from. A file
// stays unkept if they cannot be had just as they were: if git has lost them, or holds them in a filtered form.
func (s *snapshot) fetch(ctx context.Context, from shadow, names []string) error {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return s.Entries[name].Object == "" || s.Entries[name].Kept
	})
	filtered, err := from.filtered(ctx, names)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return filtered[name] })
	if len(names) == 0 {
		return nil
	}
	var ids strings.Builder
	for _, name := range names {
		ids.WriteString(s.Entries[name].Object + "\n")
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		writer.CloseWithError(from.run(ctx, strings.NewReader(ids.String()), writer, "cat-file", "--batch"))
	}()

	objects := bufio.NewReader(reader)
	for _, name := range names {
		header, err := objects.ReadString('\n') // It is "ID blob SIZE", or "ID missing".
		if err != nil {
			return err
		}
		fields := strings.Fields(header)
		if len(fields) != 3 {
			continue
		}
		size, err := strconv.ParseInt(fields[2], 10, 64)
		if err != nil {
			return fmt.Errorf("git cat-file: %w", err)
		}
		blob := io.LimitReader(objects, size)
		if err := s.keepBlob(ctx, from, name, blob, size); err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, io.MultiReader(blob, io.LimitReader(objects, 1))) // A newline follows.
		if err != nil {
			return err
		}
	}
	return nil
}

// keepBlob keeps git's object in the form that has the size of the file.
func (s *snapshot) keepBlob(ctx context.Context, from shadow, name string, blob io.Reader, size int64) (err error) {
	e := s.Entries[name]
	if size != e.Stamp.Size {
		if e.Stamp.Size > maxTrackedBytes || size > maxTrackedBytes {
			return nil
		}
		stored, err := io.ReadAll(blob)
		if err != nil {
			return err
		}
		converted := bytes.NewBuffer(bytes.ReplaceAll(stored, []byte("\n"), []byte("\r\n")))
		if int64(converted.Len()) != e.Stamp.Size { // An encoding or an $Id$ may have been applied.
			converted.Reset()
			_ = from.stream(ctx, nil, converted, "cat-file", "--filters", "--path="+name, e.Object)
		}
		blob = converted
	}
	var span changes.Span
	if span, err = s.pack.Add(blob); err == nil && span.Size == e.Stamp.Size {
		e.Kept, e.Span = true, span
		s.Entries[name] = e
	}
	return errors.Join(err, ctx.Err())
}

// filtered picks the names that git would pass through a program, which we never run.
func (s shadow) filtered(ctx context.Context, names []string) (map[string]bool, error) {
	if len(names) == 0 {
		return nil, nil
	}
	queries := [][]string{{"check-attr", "-z", "--stdin", "filter"}}
	if slices.ContainsFunc(names, func(name string) bool { return path.Base(name) == ".gitattributes" }) {
		// The index has the attributes as they were.
		queries = append(queries, append(slices.Clip(queries[0]), "--cached"))
	}
	filtered := map[string]bool{}
	for _, query := range queries {
		fields, err := s.list(ctx, names, query...)
		if err != nil {
			return nil, err
		}
		for answer := range slices.Chunk(fields, 3) {
			if answer[2] != "unspecified" && answer[2] != "unset" {
				filtered[answer[0]] = true
			}
		}
	}
	return filtered, nil
}
