package codex

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/proc"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// Diagnose starts no thread, and so asks no model.
func (b *backend) Diagnose(ctx context.Context) (report agent.Report) {
	path, err := b.Program(ctx)
	if err != nil {
		return report.AddError(agent.Broken, "codex", err)
	}
	report = report.Add(agent.Fine, "codex", path, "")
	dir := filepath.Dir(path) // No project's configuration is there.
	switch out, err := agent.Output(ctx,
		proc.Spec{Path: path, Args: []string{"--version"}, Dir: dir, Env: agent.Environment(os.Environ(), nil)}); {
	case err != nil:
		return report.Add(agent.Broken, "version", err.Error(), "Reinstall Codex.")
	case strings.HasSuffix(strings.TrimSpace(out), " "+testedVersion):
		report = report.Add(agent.Fine, "version", text.Line(out, 100), "")
	default:
		report = report.Add(agent.Caution, "version", text.Line(out,
			100)+", but agy-bridge was tested with "+testedVersion, "Confirm it with `agy-bridge doctor --live`.")
	}

	s, clock := &session{backend: b,
		spec: agent.Spec{Dirs: []string{dir}, Access: agent.ReadOnly}}, agent.NewClock(agent.ProbeTimeout)
	clock.Start()
	if s.client, err = b.startClient(ctx, s.spec); err != nil {
		return report.AddError(agent.Broken, "protocol", err)
	}
	defer s.Close(ctx)
	if _, err := s.connect(ctx, clock); err != nil {
		return report.AddError(agent.Broken, "protocol", err)
	}
	report = report.AddWithheld(os.Environ(), s.client.env)
	if err := s.client.checkSandbox(ctx, clock); err != nil {
		report = report.AddError(agent.Broken, "sandbox", err)
	} else {
		report = report.Add(agent.Fine, "sandbox", "it starts", "")
	}
	return append(report, s.client.examineAccount(ctx, clock)...)
}

func (c *client) examineAccount(ctx context.Context, clock *agent.Clock) (report agent.Report) {
	var account struct {
		Account      jsontext.Value `json:"account"`
		RequiresAuth bool           `json:"requiresOpenaiAuth"`
	}
	err := c.call(ctx, clock, "account/read", object{}, &account)
	kind := rawjson.Unquote(rawjson.Members(account.Account).Get("type"))
	switch {
	case err != nil:
		return report.Add(agent.Caution, "sign-in", "unknown: "+fault.From(err).Message, "")
	case !account.RequiresAuth:
		report = report.Add(agent.Fine, "sign-in", "a custom model provider", "")
	case kind == "":
		return report.Add(agent.Broken, "sign-in", "Codex is signed out", "Run `codex login`, or set CODEX_API_KEY.")
	case kind == "apiKey":
		report = report.Add(agent.Fine, "sign-in", "an API key, which this check does not try", "")
	default:
		report = report.Add(agent.Caution, "sign-in", "ChatGPT. OpenAI recommends an API key for programs, "+
			"and forbids this route for commercial or hosted services", "Set CODEX_API_KEY.")
	}

	var models struct {
		Data []struct {
			ID string `json:"id"`
		} `json:"data"`
	}
	if c.call(ctx, clock, "model/list", object{}, &models) == nil {
		names := make([]string, len(models.Data))
		for i, model := range models.Data {
			names[i] = model.ID
		}
		report = report.Add(agent.Fine, "models", strings.Join(names, ", "), "")
	}
	var quota notification
	if kind == "chatgpt" && c.call(ctx, clock, "account/rateLimits/read", nil, &quota) == nil {
		for _, w := range []*window{quota.RateLimits.Primary, quota.RateLimits.Secondary} {
			if w != nil {
				report = report.Add(agent.Fine, "quota", fmt.Sprintf("%.0f%% left, resets %s",
					100-w.UsedPercent, time.Unix(w.ResetsAt, 0).UTC().Format(time.RFC3339)), "")
			}
		}
	}
	return report
}
