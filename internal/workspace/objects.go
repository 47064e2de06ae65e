package workspace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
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
	filtered, err := from.filtered(ctx, names, anyFilter)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return filtered[name] })
	var ids []string
	for _, name := range names {
		ids = append(ids, s.Entries[name].Object)
	}
	return from.eachBlob(ctx, ids, func(i int, blob io.Reader, size int64) error {
		return s.keepBlob(ctx, from, names[i], blob, size)
	})
}

// eachBlob calls use for each object that git has, with its index in ids.
func (g git) eachBlob(ctx context.Context, ids []string, use func(i int, blob io.Reader, size int64) error) error {
	if len(ids) == 0 {
		return nil
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		writer.CloseWithError(g.run(ctx, strings.NewReader(strings.Join(ids, "\n")+"\n"), writer,
			"cat-file", "--batch"))
	}()

	objects := bufio.NewReader(reader)
	for i := range ids {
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
		if err := use(i, blob, size); err != nil {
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

// filtered picks the names that git would pass through a program, which we never run, if picks takes its name.
func (s shadow) filtered(ctx context.Context, names []string, picks func(filter string) bool) (map[string]bool, error) {
	isPicked := func(_, value string) bool { return value != "unspecified" && value != "unset" && picks(value) }
	filtered, err := s.pickByAttribute(ctx, names, isPicked, "filter")
	if err != nil || !slices.ContainsFunc(names,
		func(name string) bool { return path.Base(name) == ".gitattributes" }) {
		return filtered, err
	}
	before, err := s.pickByAttribute(ctx, names, isPicked, "--cached", "filter") // The index has them as they were.
	maps.Copy(filtered, before)
	return filtered, err
}

func anyFilter(string) bool { return true }

// pickByAttribute returns the names for which picks takes one of the attributes that args ask about.
func (g git) pickByAttribute(
	ctx context.Context, names []string, picks func(attribute, value string) bool, args ...string,
) (map[string]bool, error) {
	picked := map[string]bool{}
	if len(names) == 0 {
		return picked, nil
	}
	fields, err := g.list(ctx, names, append([]string{"check-attr", "-z", "--stdin"}, args...)...)
	if err != nil {
		return nil, err
	}
	for answer := range slices.Chunk(fields, 3) {
		if picks(answer[1], answer[2]) {
			picked[answer[0]] = true
		}
	}
	return picked, nil
}
