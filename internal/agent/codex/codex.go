// Package codex holds all that we know of OpenAI's Codex CLI, which it drives through
// `codex app-server`: its protocol, its policy, and how to tell what became of a turn.
//
// A session (session.go) has one process (client.go), whose policy is pinned and then
// checked (policy.go). Each turn's notifications are gathered and judged (verdict.go).
package codex

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
)

// testedVersion is the release against which this package was written and run.
const testedVersion = "0.177.4"

type backend struct {
	agent.Options

	mu sync.Mutex
	// providerKeys names the variables that the user's model provider has been seen to need.
	providerKeys []string
}

// New returns the back end. It does no work until it is used.
func New(o agent.Options) agent.Backend { return &backend{Options: o} }

func (b *backend) Traits() agent.Traits {
	// Codex takes 1,048,576 characters, and the rest is for a schema in words.
	return agent.Traits{Name: "codex", MaxMessageBytes: 780_000, OpensOnlyImages: true,
		Settings: []string{home(), filepath.Join(home(), "config.toml")}}
}

// home is Codex's own folder.
func home() string {
	user, _ := os.UserHomeDir()
	dir, _ := filepath.Abs(cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(user, ".codex")))
	return dir
}

func (b *backend) Program(context.Context) (string, error) {
	path, err := agent.LookPath(cmp.Or(b.Options.Program, "codex"))
	if err != nil {
		return "", fault.New(fault.AgyNotFound, "cannot find Codex: %v", err).
			WithHint("Ask the user to install the Codex CLI, or point CODEX_PATH at it.")
	}
	return path, nil
}

func (b *backend) Check(spec agent.Spec) error {
	switch {
	case spec.Agent != "":
		return fault.BadArgument("agent", "names one of agy's custom agents, and Codex has none")
	case spec.Mode == agent.PlanMode:
		return fault.BadArgument("mode", "cannot be plan with Codex").
			WithHint("Pass `readOnly: true`, and ask for a plan.")
	}
	return nil
}

// Rules denies nothing: the rules that a user can write for files are agy's.
func (b *backend) Rules(dirs []string) (agent.Rules, error) {
	rules := agent.Rules{Denies: func(string) bool { return false }, Secrets: func() []string { return nil }}
	for _, dir := range dirs {
		for _, level := range paths.UpToGitRoot(dir) {
			rules.HookFolders = append(rules.HookFolders, filepath.Join(level, ".codex"),
				filepath.Join(level, ".agents"))
		}
	}
	return rules, nil
}

func (b *backend) Start(ctx context.Context, spec agent.Spec) (agent.Session, error) {
	s := &session{backend: b, spec: spec, schema: agent.NewSchemaForm(spec.Schema, dialect)}
	var err error
	if s.client, err = b.startClient(ctx, spec); err != nil {
		return nil, err
	}
	return s, nil
}

func unsupported(format string, args ...any) error {
	failure := fault.New(fault.AgyUnsupported, format, args...)
	failure.Message += "; agy-bridge was tested with Codex " + testedVersion
	return failure.WithHint("Ask the user to install Codex %s, or update agy-bridge.", testedVersion)
}
