package main

import (
	"io"
	"os"
	"strings"
	"sync"

	"github.com/schollz/progressbar/v3"

	"agy-bridge/internal/items"
)

// bar shows a job's progress. It is safe for concurrent use, which not all of the library's methods are.
type bar struct {
	mu sync.Mutex
	// shown is nil until the bar starts.
	shown *progressbar.ProgressBar
}

func (b *bar) clear() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shown != nil {
		_ = b.shown.Clear()
	}
}

func (b *bar) add(lines int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shown != nil {
		b.shown.Describe("")
		_ = b.shown.Add(lines)
	}
}

// say shows why the job stands still, until its next lines. Without a bar, it is a line on stderr.
func (b *bar) say(status string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.shown == nil {
		remark("%s", status)
		return
	}
	reason, _, _ := strings.Cut(status, ":") // The bar must stay on one line.
	b.shown.Describe(reason)
}

// start shows the bar, if there is a terminal. It has no end if total is -1.
func (b *bar) start(total int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if total == 0 || !isTerminal(os.Stderr) {
		return
	}
	b.shown = progressbar.NewOptions(total,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionShowCount(),
		progressbar.OptionSetPredictTime(true),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionSetWidth(20))
}

// countLines counts the items in a regular file without moving its position. It gives -1 for a pipe.
func countLines(file *os.File) int {
	info, err := file.Stat()
	start, unseekable := file.Seek(0, io.SeekCurrent)
	if err != nil || unseekable != nil || !info.Mode().IsRegular() {
		return -1
	}
	return items.CountLines(io.NewSectionReader(file, start, info.Size()))
}
