package workspace

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// git runs the git program in one directory, with one environment.
type git struct {
	dir string
	env []string
}

// usersGit sees the user's configuration, so it is only for questions about refs, settings and names,
// which read no file's content. With no protocol allowed, a partial clone cannot run a program to fetch.
func usersGit(dir string) git {
	return git{dir, append(paths.WithoutGitLocation(os.Environ()), "GIT_ALLOW_PROTOCOL=none",
		"GIT_NO_LAZY_FETCH=1", "GIT_OPTIONAL_LOCKS=0")}
}

// with returns a git whose environment has these entries too.
func (g git) with(env ...string) git { return git{g.dir, slices.Concat(g.env, env)} }

// stream runs git, with names on its input and its output going to out.
func (g git) stream(ctx context.Context, names []string, out io.Writer, args ...string) error {
	if len(names) == 0 {
		return g.run(ctx, nil, out, args...)
	}
	return g.run(ctx, strings.NewReader(strings.Join(names, "\x00")+"\x00"), out, args...)
}

// run runs git. in and out may be nil.
func (g git) run(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.fsmonitor="}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = g.dir, g.env, in, out, &stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("git %s: %s (%w)", args[0], text.Line(stderr.String(), 400), err)
	}
	return nil
}

// output returns what git prints, less the last newline.
func (g git) output(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := g.stream(ctx, nil, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// list returns the fields that git prints under -z.
func (g git) list(ctx context.Context, names []string, args ...string) ([]string, error) {
	var out strings.Builder
	err := g.stream(ctx, names, &out, args...)
	fields := strings.Split(out.String(), "\x00")
	return fields[:len(fields)-1], err
}

// updateIndex applies flags to each of names.
func (g git) updateIndex(ctx context.Context, names []string, flags ...string) error {
	if len(names) == 0 {
		return nil
	}
	return g.stream(ctx, names, nil, slices.Concat([]string{"update-index"}, flags, []string{"-z", "--stdin"})...)
}
