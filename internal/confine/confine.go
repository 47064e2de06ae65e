// Package confine runs one shell command in a sandbox: bubblewrap on Linux, and sandbox-exec on macOS.
//
// A Policy becomes a list of rules about paths (rules.go), which each system's tool then gets
// in its own words (bwrap.go, seatbelt.go). Neither tool is taken on trust: Open tries it first.
package confine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/proc"
	"agy-bridge/internal/text"
)

// Policy says where a command runs, and what it may touch. All paths are absolute.
//
// Whatever the policy, a confined command has no network but a loopback, and its own temporary
// folders. It sees of the home directory only toolchains, and writes only build caches besides.
type Policy struct {
	Dir string
	Env []string
	// Writable are the folders that it may change, but for the paths in ReadOnly. They are free of links.
	Writable, ReadOnly []string
	// Readable are paths that it may read although they lie in a hidden place. Hidden are more such places.
	Readable, Hidden []string
	// Copy is set if the command is to see a copy in the place of its original. That needs CanMount.
	Copy Copy
	// Scratch is a private folder for our own files, which need not exist yet. The caller removes it.
	Scratch string
}

// Copy is the folder At, which is a copy of the repository Of. Its history reads the git objects in Objects.
type Copy struct{ At, Of, Objects string }

// A Sandbox is a way to run commands that has been seen to work.
type Sandbox struct {
	confined bool
	// tool is the path of bwrap or sandbox-exec. It may be empty if commands are not confined.
	tool string
	// shell is the start of an argv, which takes a command as one more word.
	shell []string
}

// Open returns a sandbox, once a command that it ran under p has failed to write outside.
func Open(ctx context.Context, p Policy) (*Sandbox, error) {
	s := &Sandbox{confined: true, shell: findShell(p.Writable)}
	var err error
	switch runtime.GOOS {
	case "linux":
		s.tool, err = findProgram("bwrap", p.Writable)
	case "darwin":
		s.tool = "/usr/bin/sandbox-exec"
	default:
		err = errors.New("this system has no sandbox for it")
	}
	if err != nil {
		return nil, err
	}
	return s, s.probe(ctx, p)
}

// Unconfined returns a sandbox that confines nothing. With mounts, it looks whether it can show a copy
// in the place of its original all the same.
func Unconfined(ctx context.Context, p Policy, mounts bool) *Sandbox {
	s := &Sandbox{shell: findShell(p.Writable)}
	if mounts && runtime.GOOS == "linux" {
		s.tool, _ = findProgram("bwrap", p.Writable) // The probe finds out if there is none.
		if s.probe(ctx, p) != nil {
			s.tool = ""
		}
	}
	return s
}

// CanMount reports whether a command can see a copy in the place of its original.
func (s *Sandbox) CanMount() bool { return s.tool != "" && runtime.GOOS == "linux" }

// probe makes sure that a command runs, that its status comes back, and that it is confined if it should be.
func (s *Sandbox) probe(ctx context.Context, p Policy) error {
	const status = 42
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	canary := filepath.Join(p.Scratch, "canary")
	defer os.Remove(canary)
	p.Env = append(slices.Clip(p.Env), "CANARY="+canary)
	output := text.NewEnds(400)
	got, err := s.Run(ctx, p, fmt.Sprintf(`(: >"$CANARY") 2>/dev/null; exit %d`, status), output)
	switch name := filepath.Base(s.tool); {
	case err != nil:
		return err
	case got != status:
		return fmt.Errorf("%s did not run a command: it ended with %d, and said %q", name, got, output)
	case s.confined && paths.Exists(canary):
		return fmt.Errorf("%s let a command write outside the sandbox", name)
	}
	return nil
}

// commandVariable carries the command to Windows's shell, for which no quoting is right.
const commandVariable = "AGY_BRIDGE_COMMAND"

// Run runs a command, and returns its exit status when all that it started is gone. Both of
// its streams go to output. If ctx ends first, Run stops it and returns ctx's error.
func (s *Sandbox) Run(ctx context.Context, p Policy, command string, output io.Writer) (int, error) {
	argv, env, err := s.command(p, command)
	if err != nil {
		return 0, err
	}
	// The command's own errors are joined to its output, so these lines are the sandbox's.
	complaints := text.NewEnds(400)
	tree, err := proc.Start(proc.Spec{Path: argv[0], Args: argv[1:], Dir: p.Dir, Env: env,
		OnStderr: func(line string) { fmt.Fprintln(complaints, line) }})
	if err != nil {
		return 0, err
	}
	defer tree.Stdout.Close()
	tree.CloseInput()
	stop := context.AfterFunc(ctx, tree.Stop)
	_, _ = io.Copy(output, tree.Stdout) // It ends when the tree does.
	status := tree.Wait()
	switch complaint := strings.TrimSpace(complaints.String()); {
	case !stop():
		return 0, ctx.Err()
	case status != 0 && complaint != "": // bwrap exits with 1 when it fails, just as a test does.
		return 0, fmt.Errorf("%s failed: %s", filepath.Base(argv[0]), complaint)
	}
	return status, nil
}

// command returns what must be started to run a command under p.
func (s *Sandbox) command(p Policy, command string) (argv, env []string, err error) {
	if runtime.GOOS == "windows" {
		if len(s.shell) == 0 {
			return []string{os.Getenv("ComSpec"), "/d", "/c", "(%" + commandVariable + "%)", "2>&1"},
				append(slices.Clip(p.Env), commandVariable+"="+command), nil
		}
		return slices.Concat(s.shell, []string{"exec 2>&1\n" + command}), p.Env, nil
	}
	argv = slices.Concat([]string{"/bin/sh", "-c", `exec "$@" 2>&1`, "sh"}, s.shell, []string{command})
	if s.tool == "" {
		return argv, p.Env, nil
	}
	if err := os.MkdirAll(p.Scratch, 0o700); err != nil {
		return nil, nil, err
	}
	var words []string
	if runtime.GOOS == "darwin" {
		words, env, err = seatbelt(p)
	} else {
		words, env, err = bwrap(p, s.confined)
	}
	if !s.confined {
		return slices.Concat([]string{s.tool}, words, argv), env, err
	}
	// The tool must not load what the agent wrote, so these variables reach only the command. The
	// others stay out of its arguments, which every user of the machine can read.
	loaders := slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return !loadsCode().MatchString(entry) })
	return slices.Concat([]string{s.tool}, words, []string{"/usr/bin/env"}, loaders, argv),
		slices.DeleteFunc(env, loadsCode().MatchString), err
}

// loadsCode matches the variables that tell a program where its libraries are.
var loadsCode = text.Pattern(`^(LD_|DYLD_|GCONV_PATH=|LOCPATH=)`)

// findShell prefers bash, under which a failure early in a pipe is not hidden. On Windows it may find none.
func findShell(writable []string) []string {
	// The bash in Windows's own folder starts another system.
	if bash, err := findProgram("bash", append(slices.Clip(writable), os.Getenv("SystemRoot"))); err == nil {
		return []string{bash, "-o", "pipefail", "-c"}
	}
	if runtime.GOOS == "windows" {
		return nil
	}
	return []string{"/bin/sh", "-c"}
}

// findProgram searches PATH, but not in the folders given, where the agent could put a program of its own.
func findProgram(name string, skipped []string) (string, error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		program, err := exec.LookPath(filepath.Join(dir, name))
		isReplaceable := func(folder string) bool { return folder != "" && paths.CanReplace(folder, program) }
		if err == nil && filepath.IsAbs(dir) && !slices.ContainsFunc(skipped, isReplaceable) {
			return program, nil
		}
	}
	return "", fmt.Errorf("there is no %s on PATH", name)
}

// Cure says what the user can do when Open fails.
func Cure() string {
	if runtime.GOOS != "linux" {
		return "Ask the user to allow `sandbox: false`, which runs the agent and the check unconfined."
	}
	return "Ask the user to install bubblewrap (`apt install bubblewrap`), and let it make user namespaces: " +
		"Ubuntu 24.04 needs an AppArmor profile for it, and a container needs its security options eased. " +
		"Otherwise `sandbox: false` runs the agent and the check unconfined."
}
