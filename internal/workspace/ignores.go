package workspace

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"

	"agy-bridge/internal/paths"
)

// Ignores tells which of many files git ignores, with one git process for each repository. It is for
// one goroutine, and must be closed. The zero Ignores is ready for use.
type Ignores struct {
	// byRoot is nil for a folder whose files git has no say in.
	byRoot map[string]*ignoreChecker
}

// Has reports whether git ignores the file at path, which is free of links and lies in top, a directory
// of the workspace. If git cannot say, it counts as ignored.
func (i *Ignores) Has(ctx context.Context, top, path string) bool {
	if paths.InGitFolder(path) {
		return true
	}
	root := paths.GitRoot(filepath.Dir(path))
	if !isRepository(root) {
		return false
	}
	const maxProcesses = 16
	checker, known := i.byRoot[root]
	if !known {
		if i.byRoot == nil || len(i.byRoot) == maxProcesses {
			i.Close()
			i.byRoot = map[string]*ignoreChecker{}
		}
		if isUnderGit(ctx, top, root) {
			checker = startIgnoreChecker(ctx, root)
		}
		i.byRoot[root] = checker
	}
	name, _ := paths.Relative(root, path)
	return checker != nil && checker.ignores(name)
}

// Close ends the processes.
func (i *Ignores) Close() {
	for _, checker := range i.byRoot {
		if checker != nil {
			_ = checker.names.Close() // That ends git's input.
			<-checker.done
		}
	}
}

type ignoreChecker struct {
	names   io.WriteCloser
	answers *bufio.Reader
	done    chan struct{}
}

func startIgnoreChecker(ctx context.Context, root string) *ignoreChecker {
	in, names, _ := os.Pipe() // Without a pipe every write fails, and so every file is ignored.
	answers, out := io.Pipe()
	c := &ignoreChecker{names, bufio.NewReader(answers), make(chan struct{})}
	go func() {
		defer close(c.done)
		defer in.Close()
		out.CloseWithError(usersGit(root).with("GIT_FLUSH=1").
			run(ctx, in, out, "check-ignore", "-z", "--stdin", "--verbose", "--non-matching"))
	}()
	return c
}

func (c *ignoreChecker) ignores(name string) bool {
	if _, err := io.WriteString(c.names, "./"+name+"\x00"); err != nil { // A name must not start with a colon.
		return true
	}
	var fields [4]string // They are the rule's file, its line, the rule itself, and the name.
	for i := range fields {
		var err error
		if fields[i], err = c.answers.ReadString(0); err != nil {
			return true
		}
	}
	return fields[2] != "\x00" && fields[2][0] != '!'
}
