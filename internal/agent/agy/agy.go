// Package agy holds all that we know of the Antigravity CLI: where it lives, its
// flags and settings, its event stream, and how to tell what became of a turn.
//
// A session (session.go) runs one process after another (process.go). Each turn's
// events are gathered as evidence (evidence.go) and then judged (verdict.go).
package agy

import (
	"context"
	"os"
	"slices"
	"sync"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
)

const (
	// maxMessageBytes leaves room for our notes below cutBytes.
	maxMessageBytes = 190_000
	// cutBytes is just short of the size at which agy cuts a message and carries on without a word.
	cutBytes = 191_500
)

// signInVariables reach agy although they are secrets.
var signInVariables = []string{
	"GEMINI_*", "AGY_*", "ANTIGRAVITY_*",
	"GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_*", "GOOGLE_GENAI_*", "GOOGLE_GEMINI_*",
}

// Options are what the operator decides about agy.
type Options struct {
	agent.Options
	// Flags go to every agy that takes messages. They must pass CheckFlags.
	Flags []string
	// AllowWorkspaceHooks lets a sandboxed agy work where hooks are configured.
	AllowWorkspaceHooks bool
}

type backend struct {
	Options
	env func() []string
	// launchers remembers which programs are the editor's launcher.
	launchers sync.Map
}

// New returns the back end. It does no work until it is used.
func New(o Options) agent.Backend {
	return &backend{Options: o, env: sync.OnceValue(func() []string {
		env := agent.Environment(os.Environ(), slices.Concat(o.KeepEnv, signInVariables))
		// We would kill the updater halfway. Only "true" turns it off, not "1".
		return append(env, "AGY_CLI_DISABLE_AUTO_UPDATE=true")
	})}
}

func (b *backend) Traits() agent.Traits {
	return agent.Traits{
		Name: "agy", MaxMessageBytes: maxMessageBytes, TakesInputInParts: true, SlowToStart: true,
		JoinsLatest: b.continues(), Settings: []string{homeFile(), settingsPath(), configPath()},
	}
}

func (b *backend) Check(spec agent.Spec) error {
	if spec.Access == agent.Unrestricted {
		return nil
	}
	if _, err := readSettings(); err != nil {
		return err
	}
	if b.AllowWorkspaceHooks {
		return nil
	}
	if hooks := findHooks(spec.Dirs); hooks != nil {
		return fault.New(fault.NotAllowed,
			"agy would run what %q configures outside the sandbox, and an earlier run could have written it", hooks[0]).
			WithHint("Ask the user to review it, then either remove it or pass --allow-workspace-hooks to agy-bridge.")
	}
	return nil
}

func (b *backend) Start(ctx context.Context, spec agent.Spec) (agent.Session, error) {
	s := &session{backend: b, spec: spec, conversation: spec.Conversation,
		schema: agent.NewSchemaForm(spec.Schema, dialect)}
	if err := s.start(ctx); err != nil {
		return nil, err
	}
	return s, nil
}
