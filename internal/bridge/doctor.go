package bridge

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"agy-bridge/internal/agy"
	"agy-bridge/internal/text"
)

// Report is the doctor's findings.
type Report []Finding

// Finding is the outcome of one check.
type Finding struct {
	Level         Level
	Topic, Detail string
	Fix           string
}

// Level says how much a finding matters.
type Level string

// The levels. Broken means that calls cannot work.
const (
	Fine    Level = "ok"
	Caution Level = "warn"
	Broken  Level = "FAIL"
)

// Healthy reports whether calls can work.
func (r Report) Healthy() bool {
	return !slices.ContainsFunc(r, func(f Finding) bool { return f.Level == Broken })
}

func (r Report) String() string {
	var out strings.Builder
	for _, f := range r {
		fmt.Fprintf(&out, "%-4s  %-8s  %s\n", f.Level, f.Topic, f.Detail)
		if f.Fix != "" {
			fmt.Fprintf(&out, "%16sFix: %s\n", "", f.Fix)
		}
	}
	return text.Printable(out.String())
}

// Doctor checks the set-up without spending quota.
func (b *Bridge) Doctor(ctx context.Context) Report {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.lifetime, cancel)()
	b.examining.Lock()
	defer b.examining.Unlock()

	settings, settingsErr := agy.ReadSettings()
	route := agy.SignInRoute(settings)
	report := append(b.examineAgy(ctx, route), examineRoute(route))
	if settingsErr != nil {
		report = append(report, Finding{Caution, "settings", settingsErr.Error(), "Mend the file. Until then, readOnly calls are refused."})
	}
	weaknesses := agy.Weaknesses(settings)
	if b.config.AllowWorkspaceHooks {
		weaknesses = append(weaknesses, agy.Weakness{
			What: "--allow-workspace-hooks lets a sandboxed run plant a hook that the next one runs on the host",
			Fix:  "Drop the flag unless this project needs its hooks.",
		})
	}
	for _, w := range weaknesses {
		report = append(report, Finding{Caution, "sandbox", w.What, w.Fix})
	}
	if len(weaknesses) == 0 {
		report = append(report, Finding{Level: Fine, Topic: "sandbox", Detail: "nothing found that would weaken it"})
	}
	if dir, err := ResolveDir("."); err == nil {
		if refused := b.config.admitDir(dir, agy.Sandboxed); refused != nil {
			report = append(report, Finding{Caution, "here", "calls in this directory are refused: " + refused.Message, refused.Hint})
		}
	}
	return report
}

func (b *Bridge) examineAgy(ctx context.Context, route agy.Route) Report {
	if agy.Nested() {
		return Report{{Broken, "agy", "this bridge runs under an agy that a bridge started, so it refuses calls", "Use it from outside agy, and take it out of agy's own MCP servers."}}
	}
	path, missing := agy.Find(b.config.Agy)
	if missing != nil {
		return Report{{Broken, "agy", missing.Message, "Install the Antigravity CLI, or point --agy or AGY_PATH at it."}}
	}
	report := Report{{Level: Fine, Topic: "agy", Detail: path}}

	// agy sees what a call from here would, unless that would run the project's hooks.
	probe := agy.Probe{Path: path, Env: b.env()}
	if dir, err := ResolveDir("."); err != nil || agy.HostConfig(dir) != "" {
		probe.Dir = filepath.Dir(path)
	}
	switch version, err := probe.Version(ctx); {
	case err != nil:
		return append(report, Finding{Broken, "version", err.Error(), "Reinstall agy."})
	case version.Before(agy.MinVersion):
		return append(report, Finding{Broken, "version", fmt.Sprintf("%s is older than %s", version, agy.MinVersion), "Update agy."})
	default:
		report = append(report, Finding{Level: Fine, Topic: "version", Detail: version.String()})
	}
	models, err := probe.Models(ctx)
	if err != nil { // signed out, the other probes would wait a minute
		return append(report, Finding{Broken, "models", err.Error(), "Check the network and the sign-in: set GEMINI_API_KEY, or run `agy` in a terminal."})
	}

	var quota Report
	var probing sync.WaitGroup
	if route != agy.APIKey { // which has no quota to show
		probing.Go(func() { quota = examineQuota(ctx, probe) })
	}
	report = append(report, Finding{Level: Fine, Topic: "models", Detail: strings.Join(models, ", ")}, examineSettings(ctx, probe))
	probing.Wait()
	return append(report, quota...)
}

func examineSettings(ctx context.Context, probe agy.Probe) Finding {
	switch err := probe.CheckSettings(ctx); {
	case errors.Is(err, agy.ErrNoSettingsFlag):
		return Finding{Caution, "settings", err.Error() + ", so it may refuse sandboxed commands, and readOnly calls fail", "Update agy to 1.4.10 or later."}
	case err != nil:
		return Finding{Broken, "settings", "agy did not accept the sandbox settings: " + err.Error(), "Update agy and agy-bridge."}
	default:
		return Finding{Level: Fine, Topic: "settings", Detail: "agy accepts the sandbox settings"}
	}
}

func examineQuota(ctx context.Context, probe agy.Probe) (report Report) {
	quotas, err := probe.Quotas(ctx)
	if err != nil {
		return Report{{Caution, "quota", "unknown: " + err.Error(), "Run /usage in agy to see it."}}
	}
	for _, q := range quotas {
		finding := Finding{Level: Fine, Topic: "quota", Detail: fmt.Sprintf("%s (%s): %.0f%% left, resets %s", q.Name, q.Window, 100*q.Remaining, q.Resets)}
		if q.Remaining <= 0 {
			finding.Level, finding.Fix = Caution, "Wait for the reset, or use a model with another allowance."
		}
		report = append(report, finding)
	}
	return report
}

const safeRoutes = `Set GEMINI_API_KEY and put "modelProvider": "gemini" in ~/.gemini/antigravity-cli/settings.json, or use Gemini Enterprise.`

func examineRoute(route agy.Route) Finding {
	if route == agy.APIKey || route == agy.Enterprise {
		return Finding{Level: Fine, Topic: "sign-in", Detail: string(route)}
	}
	return Finding{Caution, "sign-in", string(route) + ". Google does not support third-party tools on consumer plans, and its terms of use let it suspend an account that uses one with an Antigravity login", safeRoutes}
}
