package codex

import (
	"context"
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// userConfig is the part of Codex's effective configuration that our policy must answer.
type userConfig struct {
	Servers map[string]struct {
		Command string `json:"command"`
	} `json:"mcp_servers"`
	RootMarkers []string `json:"project_root_markers"`
	Provider    string   `json:"model_provider"`
	Providers   map[string]struct {
		EnvKey     string            `json:"env_key"`
		EnvHeaders map[string]string `json:"env_http_headers"`
	} `json:"model_providers"`
}

func (c *client) readConfig(ctx context.Context, clock *agent.Clock, spec agent.Spec) (userConfig, error) {
	params := object{}
	if spec.Access == agent.Unrestricted { // Otherwise the project's servers are not loaded, and naming one fails.
		params["cwd"] = spec.Dirs[0]
	}
	var reply struct {
		Config *userConfig `json:"config"`
	}
	if err := c.call(ctx, clock, "config/read", params, &reply); err != nil {
		return userConfig{}, err
	}
	if reply.Config == nil {
		return userConfig{}, unsupported("Codex does not report its configuration")
	}
	return *reply.Config, nil
}

// providerKeys names the variables that the chosen model provider reads.
func (u userConfig) providerKeys() []string {
	provider := u.Providers[u.Provider]
	names := append(slices.Collect(maps.Values(provider.EnvHeaders)), provider.EnvKey)
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// checkSandbox runs a command that does nothing. Where the sandbox cannot start, every
// command of a turn would just exit with 1, and the model would answer all the same.
func (c *client) checkSandbox(ctx context.Context, clock *agent.Clock) error {
	command := []string{"true"}
	if runtime.GOOS == "windows" {
		command = []string{"cmd", "/c", "exit"}
	}
	var reply struct {
		ExitCode *int   `json:"exitCode"`
		Stderr   string `json:"stderr"`
	}
	err := c.call(ctx, clock, "command/exec", object{"command": command, "sandboxPolicy": object{"type": "readOnly"}},
		&reply)
	switch {
	case err != nil:
		return err
	case reply.ExitCode == nil:
		return unsupported("Codex does not say whether its sandbox works")
	case *reply.ExitCode != 0:
		return sandboxError(reply.Stderr)
	}
	return nil
}

func sandboxError(cause string) error {
	return fault.New(fault.ToolsFailed, "Codex's sandbox cannot start, so the prompt was not sent: %s",
		text.Line(cause, 1000)).
		WithHint("Ask the user to enable unprivileged user namespaces, or mend what the message names.")
}

// policy is what one process's thread must run under.
type policy struct {
	spec agent.Spec
	// profile is random, because a profile of the user's with the same name would be merged into ours.
	profile  string
	writable []string
	warnings []string
	params   object
}

// newPolicy pins everything that could widen the sandbox. It never sends a cwd: in
// thread/start, that would save the repository as trusted in the user's configuration.
func newPolicy(spec agent.Spec, user userConfig, keys []string) policy {
	hidden := object{}
	// Codex also loads variables from a .env of its own, so these are blanked whether we have them or not.
	for _, name := range slices.Concat(keys, user.providerKeys(), []string{"OPENAI_API_KEY", apiKeyVariable}) {
		hidden[name] = ""
	}
	servers := object{}
	config := object{
		"shell_environment_policy.set": hidden, "mcp_servers": servers,
		"features.shell_snapshot": false, // A snapshot is a file with the environment in it, which commands could read.
		// With these, work could start or go on after the turn has ended.
		"features.goals": false, "agents.enabled": false,
		"features.unbounded_connection_retries": false,
	}
	p := policy{spec: spec, params: object{"approvalPolicy": "never", "approvalsReviewer": "user", "config": config}}
	if spec.Model != "" {
		p.params["model"] = spec.Model
	}
	if spec.Access == agent.Unrestricted {
		p.params["sandbox"] = "danger-full-access"
		for name, server := range user.Servers {
			if server.Command != "" { // A server inherits few variables.
				servers[name] = object{"env": object{agent.NestingMarker: "1"}}
			}
		}
		return p
	}

	p.profile = "agy-bridge-" + strings.ToLower(rand.Text())
	// Any deny entry stops the user's allow rules from running commands unconfined, so there is
	// always one, for a path that does not exist.
	absent := filepath.Join(filepath.VolumeName(home())+string(filepath.Separator), p.profile)
	base, files := ":read-only", object{absent: "deny"}
	for _, name := range []string{"auth.json", ".env"} {
		// The sandbox would not start if it had to mask a missing file inside a folder that we protect.
		if secret := filepath.Join(home(), name); paths.Exists(secret) {
			files[secret] = "deny"
		}
	}
	if spec.Access == agent.Sandboxed {
		for _, dir := range append([]string{home()}, spec.Protected...) {
			files[paths.Resolve(dir)] = "read"
		}
		base, p.writable = ":workspace", slices.Concat(spec.Dirs[1:], paths.BuildCaches())
		for _, dir := range p.writable {
			files[dir] = "write"
		}
	}
	for name := range user.Servers {
		servers[name] = object{"enabled": false}
	}
	maps.Copy(config, object{
		"default_permissions": p.profile,
		"permissions": object{p.profile: object{"extends": base,
			"network": object{"enabled": false}, "filesystem": files}},
		"sandbox_workspace_write.writable_roots": []string{},
		// All of these run on the host, or bring MCP servers of their own.
		"features.hooks": false, "notify": []string{}, "features.plugins": false, "features.apps": false,
	})
	p.distrustProject(config, user)
	return p
}

// distrustProject keeps Codex from loading the workspace's .codex. That drops AGENTS.md
// too, so it is done only when there is a .codex.
func (p *policy) distrustProject(config object, user userConfig) {
	levels := paths.UpToGitRoot(p.spec.Dirs[0])
	// The project may then start anywhere.
	if slices.ContainsFunc(user.RootMarkers, func(marker string) bool { return marker != ".git" }) {
		levels = paths.Ancestors(p.spec.Dirs[0])
	}
	if !slices.ContainsFunc(levels, func(level string) bool {
		dir := filepath.Join(level, ".codex")
		entries, err := os.ReadDir(dir)
		return (len(entries) > 0 || err != nil && paths.Exists(dir)) && paths.Resolve(dir) != paths.Resolve(home())
	}) {
		return
	}
	projects := object{}
	for _, level := range levels {
		projects[level] = object{"trust_level": "untrusted"}
	}
	config["projects"] = projects
	if slices.ContainsFunc(levels, func(level string) bool { return paths.Exists(filepath.Join(level, "AGENTS.md")) }) {
		p.warnings = []string{"the workspace's .codex could widen the sandbox, so Codex was told to ignore it, " +
			"and with it AGENTS.md; put what it needs in the prompt"}
	}
}

// threadReply is how Codex describes a thread that it has started or resumed.
type threadReply struct {
	Thread struct {
		ID string `json:"id"`
	} `json:"thread"`
	Cwd               string `json:"cwd"`
	ApprovalPolicy    string `json:"approvalPolicy"`
	ApprovalsReviewer string `json:"approvalsReviewer"`
	Sandbox           struct {
		Type          string   `json:"type"`
		NetworkAccess bool     `json:"networkAccess"`
		WritableRoots []string `json:"writableRoots"`
	} `json:"sandbox"`
	Profile struct {
		ID string `json:"id"`
	} `json:"activePermissionProfile"`
}

var sandboxTypes = map[agent.Access]string{agent.Sandboxed: "workspaceWrite", agent.ReadOnly: "readOnly",
	agent.Unrestricted: "dangerFullAccess"}

// verify fails unless Codex reports the policy that we asked for. It ignores a parameter that it does not know.
func (p policy) verify(got threadReply) error {
	differs := func(what, value string) error {
		return unsupported("Codex reports %s %q, which is not what this call allows, so the prompt was not sent",
			what, value)
	}
	for _, root := range got.Sandbox.WritableRoots {
		if !slices.Contains(append(p.writable, p.spec.Dirs[0]), paths.Resolve(root)) {
			return differs("the writable folder", root)
		}
	}
	switch {
	case got.Thread.ID == "" || got.Cwd == "":
		return unsupported("Codex does not describe the thread that it started")
	case got.Sandbox.Type != sandboxTypes[p.spec.Access]:
		return differs("the sandbox", got.Sandbox.Type)
	case got.Sandbox.NetworkAccess && p.spec.Access != agent.Unrestricted:
		return differs("network access", "on")
	case got.Profile.ID != "" && p.profile != "" && got.Profile.ID != p.profile:
		return differs("the permission profile", got.Profile.ID)
	case got.ApprovalPolicy != "never":
		return differs("the approval policy", got.ApprovalPolicy)
	case got.ApprovalsReviewer != "user":
		return differs("the reviewer of approvals", got.ApprovalsReviewer)
	case paths.Resolve(got.Cwd) != p.spec.Dirs[0]:
		return differs("the working directory", got.Cwd)
	}
	return nil
}
