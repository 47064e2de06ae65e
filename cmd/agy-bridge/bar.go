package main

import (
	"errors"
	"io"
	"os"
	"sync"

	"github.com/schollz/progressbar/v3"

	"agy-bridge/internal/items"
	"agy-bridge/internal/text"
)

// bar shows a job's progress. It is safe for concurrent use, which not all of the library's methods are.
type bar struct {
	mu    sync.Mutex
	shown *progressbar.ProgressBar
}

func (b *bar) clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = b.shown.Clear()
}

func (b *bar) add(lines int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = b.shown.Add(lines)
}

func (b *bar) setTotal(lines int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shown.ChangeMax(lines)
}

// newBar returns a bar that shows only on a terminal. It has no end until the number of lines is known.
func newBar() *bar {
	visible := isTerminal(os.Stderr) && !isTerminal(os.Stdin)
	total := -1
	if visible {
		total = countLines(os.Stdin)
	}
	return &bar{shown: progressbar.NewOptions(total,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(visible),
		progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(true),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionSetWidth(30))}
}

// countLines counts the items in a regular file without moving its position. It gives -1 for a pipe.
func countLines(file *os.File) (count int) {
	info, err := file.Stat()
	start, unseekable := file.Seek(0, io.SeekCurrent)
	if err != nil || unseekable != nil || !info.Mode().IsRegular() {
		return -1
	}
	lines := text.NewLines(text.Decode(io.NewSectionReader(file, start, info.Size())), items.MaxLineBytes)
	for ; ; count++ {
		if _, err := lines.Next(); err != nil && !errors.Is(err, text.ErrTooLong) {
			return max(count, 1)
		}
	}
}
