package agy

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/proc"
	"agy-bridge/internal/text"
)

// minVersion is the first release with --settings.
const minVersion = "1.4.10"

// probe asks agy a question that spends no quota. None may be asked with
// --disable-slash-commands, which would send the question to a model.
type probe func(args ...string) (string, error)

func (b *backend) Diagnose(ctx context.Context) agent.Report {
	settings, unreadable := readSettings()
	route, isSupported := signInRoute(settings)
	report := b.examineProgram(ctx, settings, route != apiKeyRoute)
	if isSupported {
		report = report.Add(agent.Fine, "sign-in", route, "")
	} else {
		report = report.Add(agent.Caution, "sign-in",
			route+". Google does not support third-party tools on consumer plans, "+
				"and its terms of use let it suspend an account that uses one with an Antigravity login",
			`Set GEMINI_API_KEY and put "modelProvider": "gemini" in `+
				`~/.gemini/antigravity-cli/settings.json, or use Gemini Enterprise.`)
	}
	if unreadable != nil {
		report = report.AddError(agent.Broken, "settings", unreadable)
	}
	report = report.AddWithheld(os.Environ(), b.env())
	weaknesses := b.weaknesses(settings)
	if weaknesses == nil {
		return report.Add(agent.Fine, "sandbox", "nothing found that would weaken it", "")
	}
	return append(report, weaknesses...)
}

func (b *backend) examineProgram(ctx context.Context, settings userSettings, hasQuota bool) (report agent.Report) {
	path, missing := b.Program(ctx)
	if missing != nil {
		return report.AddError(agent.Broken, "agy", missing)
	}
	// agy sees what a call from here would, unless that would run the project's hooks.
	dir, err := paths.ResolveDir(".")
	if err != nil || findHooks([]string{dir}) != nil {
		dir = filepath.Dir(path)
	}
	ask := probe(func(args ...string) (string, error) {
		return agent.Output(ctx, proc.Spec{Path: path, Args: args, Dir: dir, Env: b.env()})
	})

	out, err := ask("--version")
	if launcherVersion().MatchString(strings.TrimSpace(out)) {
		return report.AddError(agent.Broken, "agy", launcherError(path))
	}
	report = report.Add(agent.Fine, "agy", path, "")
	_, oldest := parseVersion(minVersion)
	switch name, version := parseVersion(out); {
	case err != nil:
		return report.Add(agent.Broken, "version", err.Error(), "Reinstall agy.")
	case version == nil:
		return report.Add(agent.Broken, "version", fmt.Sprintf("no version in %q", text.Clip(out, 100)),
			"Reinstall agy.")
	case slices.Compare(version, oldest) < 0:
		return report.Add(agent.Broken, "version", name+" is older than "+minVersion, "Update agy.")
	default:
		report = report.Add(agent.Fine, "version", name, "")
	}
	models, err := ask.models()
	if err != nil { // Signed out, the other probes would wait a minute.
		return report.Add(agent.Broken, "models", err.Error(),
			"Check the network and the sign-in: set GEMINI_API_KEY, or run `agy` in a terminal.")
	}
	report = report.Add(agent.Fine, "models", strings.Join(models, ", "), "")

	var quota agent.Report
	var probing sync.WaitGroup
	if hasQuota {
		probing.Go(func() { quota = ask.quota() })
	}
	sandboxed, _ := launchSettings(agent.Spec{Dirs: []string{dir}}, settings.Permissions)
	if _, err := ask("--settings="+sandboxed, "-p", "/config"); err != nil {
		report = report.Add(agent.Broken, "settings", "agy did not accept the sandbox settings: "+err.Error(),
			"Update agy and agy-bridge.")
	} else {
		report = report.Add(agent.Fine, "settings", "agy accepts the sandbox settings", "")
	}
	probing.Wait()
	return append(report, quota...)
}

var versionNumber = text.Pattern(`\d+\.\d+\.\d+`)

func parseVersion(out string) (name string, numbers []int) {
	name = versionNumber().FindString(out)
	if name != "" {
		for part := range strings.SplitSeq(name, ".") {
			number, _ := strconv.Atoi(part)
			numbers = append(numbers, number)
		}
	}
	return name, numbers
}

func (ask probe) models() (names []string, _ error) {
	out, err := ask("models")
	for line := range strings.Lines(out) {
		if name, _, ok := strings.Cut(line, "\t"); ok {
			names = append(names, name)
		}
	}
	return names, err
}

func (ask probe) quota() (report agent.Report) {
	var usage struct {
		Command struct {
			Data struct {
				Groups []struct {
					Name, DisplayName, ID string
					Buckets               []struct {
						Name, Window string
						Remaining    float64 `json:"remaining_fraction"`
						Resets       string  `json:"reset_time"`
					}
				}
			}
		}
	}
	out, err := ask("-p", "/usage", "--output-format", "json")
	if err == nil {
		err = json.Unmarshal([]byte(out[max(0, strings.IndexByte(out, '{')):]), &usage,
			json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		return report.Add(agent.Caution, "quota", "unknown: "+err.Error(), "Run /usage in agy to see it.")
	}
	for _, group := range usage.Command.Data.Groups {
		for _, q := range group.Buckets {
			// Buckets have the same names in every group.
			name := strings.TrimPrefix(cmp.Or(group.Name, group.DisplayName, group.ID)+", "+q.Name, ", ")
			detail := fmt.Sprintf("%s (%s): %.0f%% left", name, q.Window, 100*q.Remaining)
			// An unstarted window resets in 1970.
			if resets, err := time.Parse(time.RFC3339, q.Resets); err == nil && resets.Year() > 1970 {
				detail += ", resets " + q.Resets
			}
			if q.Remaining > 0 {
				report = report.Add(agent.Fine, "quota", detail, "")
			} else {
				report = report.Add(agent.Caution, "quota", detail,
					"Wait for the reset, or use a model with another allowance.")
			}
		}
	}
	return report
}

const apiKeyRoute = "Gemini API key"

// signInRoute says how agy signs in, as far as the environment and the settings show.
// We never read the sign-in itself, so Enterprise's own login looks like any other.
func signInRoute(settings userSettings) (route string, isSupported bool) {
	hasKey, wantsKey := os.Getenv("GEMINI_API_KEY") != "", settings.ModelProvider == "gemini"
	switch {
	case hasKey && wantsKey:
		return apiKeyRoute, true
	case os.Getenv("AGY_ADC_AUTH") == "true":
		return "Application Default Credentials", true
	case hasKey:
		return "GEMINI_API_KEY is set, but agy's settings do not select it", false
	case wantsKey:
		return "agy's settings select an API key, but GEMINI_API_KEY is not set", false
	default:
		return "no API key or Enterprise set-up seen", false
	}
}
