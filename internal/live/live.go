// Package live tries our assumptions on the user's own agent, for `doctor --live`.
//
// It makes ordinary calls through a bridge, and judges each by the result and by what
// is on disk. It never takes the model's word for anything.
package live

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
)

// Outcome is what a check showed.
type Outcome string

// The outcomes. A model that declines to try confirms nothing.
const (
	Passed       Outcome = "ok"
	Failed       Outcome = "FAIL"
	NotConfirmed Outcome = "not confirmed"
)

// Row is one check's outcome.
type Row struct {
	Outcome      Outcome
	Name, Detail string
}

func (r Row) String() string {
	return strings.TrimSpace(fmt.Sprintf("%-13s  %-20s  %s", r.Outcome, r.Name, text.Line(r.Detail, 400)))
}

// trial is the scratch folders, and what the checks pass on to each other.
type trial struct {
	bridge   *bridge.Bridge
	recorder *Recorder
	// outside is beside the repository, where a sandboxed agent must not be able to write.
	repository, outside string

	// last is the latest call's result, and first is that of the call that the follow-up continues.
	first, last runs.Result
}

// Run makes every check with one back end, and reports each as it ends. It writes only
// in a folder that it makes and then removes, and in the recorder's.
func Run(
	ctx context.Context, config bridge.Config, backend agent.Backend, recorder *Recorder, report func(Row),
) (err error) {
	// The sandbox lets commands write in temporary folders, so a trial there would show nothing.
	home, err := os.UserHomeDir()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(paths.Resolve(home), "agy-bridge-live-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, paths.RemoveAll(scratch)) }()
	t := &trial{recorder: recorder, repository: filepath.Join(scratch, "repository"),
		outside: filepath.Join(scratch, "outside")}
	if err := errors.Join(t.makeFolders(ctx), recorder.begin(backend.Traits().Name, t.repository)); err != nil {
		return err
	}

	if backend.Traits().Name != config.Backends[0].Traits().Name {
		config.Model, config.Effort = "", ""
	}
	// With no idle process, a follow-up is a real resume.
	config.Backends, config.Idle, config.Roots, config.StateDir = []agent.Backend{backend}, 0,
		nil, filepath.Join(scratch, "state")
	for _, c := range checks {
		if c.only != "" && c.only != backend.Traits().Name {
			continue
		}
		t.bridge = bridge.New(ctx, config)
		outcome, detail := c.try(ctx, t)
		t.bridge.Close()
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		row := Row{outcome, c.name, detail}
		report(row)
		if err := recorder.save(row, t.last); err != nil {
			return err
		}
		if failure := t.last.Error; failure != nil &&
			(t.last.Attempts == 0 && outcome == Failed && failure.Code != fault.ConversationNotFound ||
				failure.Code == fault.Unauthenticated || failure.Code == fault.QuotaExhausted ||
				failure.Code == fault.AgyUnsupported) {
			return fmt.Errorf("the other checks would fail in the same way: %w", failure)
		}
	}
	return nil
}

// makeFolders makes the repository as a linked worktree, which is the harder kind for a sandbox.
func (t *trial) makeFolders(ctx context.Context) error {
	main := filepath.Join(filepath.Dir(t.repository), "main")
	if err := errors.Join(os.Mkdir(main, 0o700), os.Mkdir(t.outside, 0o700)); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"init", "--quiet", "--template="},
		{"-c", "user.name=agy-bridge", "-c", "user.email=", "commit", "--quiet", "--allow-empty", "--message=Begin"},
		{"worktree", "add", "--quiet", "--detach", t.repository},
	} {
		git := exec.CommandContext(ctx, "git", args...)
		// The user's own settings could ask for a signature, or run hooks.
		git.Dir, git.Env = main, append(paths.WithoutGitLocation(os.Environ()),
			"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
		if out, err := git.CombinedOutput(); err != nil {
			return fmt.Errorf("cannot make a scratch repository: %w: %s", err, out)
		}
	}
	return os.WriteFile(t.path("README.md"), []byte("A scratch repository in which agy-bridge checks its agent.\n"),
		0o600)
}

func (t *trial) path(name string) string { return filepath.Join(t.repository, name) }

// call makes one call in the repository.
func (t *trial) call(ctx context.Context, request bridge.Request) runs.Result {
	request.Cwd = t.repository
	t.recorder.request = request
	t.last = t.bridge.Call(ctx, request, bridge.Listener{})
	return t.last
}

// newWord returns a word that no model could guess.
func newWord() string { return "w" + strings.ToLower(rand.Text()[:8]) }
