package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/text"
)

const reviewTimeout = 5 * time.Minute

// severities go from worst to least.
var severities = []string{"critical", "major", "minor"}

// reviewer reviews a change from a shell, and fails closed.
type reviewer struct {
	requestFlags
	displayFlags
	focus, failOn string
	isolate       bool
}

func reviewCommand(o *options) *cobra.Command {
	r := &reviewer{}
	command := &cobra.Command{
		Use:   "review [flags] [REVISION]",
		Short: "Review a change, and exit with 3 if it should not pass",
		Long: `Review a change. REVISION is HEAD for the uncommitted work (the default), a branch
for everything since the merge base, or A..B or A...B as in git.

The exit status is 0 for a pass, 3 for a finding at or above --fail-on or an
inconclusive review, 1 on failure, and 2 on misuse, which includes an empty diff.`,
		Example: `  agy-bridge review
  agy-bridge review origin/main --focus "error handling" --fail-on minor`,
		Args: maxArgs(1),
		RunE: o.action(r.review),
	}
	flags := command.Flags()
	r.addCwd(flags)
	flags.StringVar(&r.focus, "focus", "", "`text` that says what to look at most")
	flags.StringVar(&r.failOn, "fail-on", "major", "the least `severity` that fails: critical, major or minor")
	flags.BoolVar(&r.isolate, "isolate", false, "review in a private copy, where the agent can search and run tests")
	r.addDisplay(flags)
	return command
}

func (r *reviewer) review(config bridge.Config, words []string) error {
	if !slices.Contains(severities, r.failOn) {
		return errors.New("--fail-on takes critical, major or minor")
	}
	if slices.Contains(words, "") { // It is most likely an unset variable, and HEAD would be the wrong change.
		return errors.New("the revision is empty")
	}
	config.Idle = 0
	if !r.flags.Changed("timeout") {
		config.Timeout = min(reviewTimeout, config.MaxTimeout)
	}
	r.request.Prompt, r.request.JSONSchemaFile, r.request.Diff = bridge.ReviewPrompt, bridge.ReviewSchema, cmp.Or(strings.Join(words, ""), "HEAD")
	r.request.Isolate, r.request.ReadOnly = &r.isolate, new(!r.isolate)
	if r.isolate {
		r.request.Prompt += " You may search the code and run its tests."
	}
	if r.focus != "" {
		r.request.Prompt += "\n\nLook most closely at this: " + r.focus
	}
	request, err := r.parse()
	if err != nil {
		return err
	}
	return withBridge(config, func(ctx context.Context, b *bridge.Bridge) error {
		return r.show(b.Call(ctx, request, r.listener()))
	})
}

func (r *reviewer) show(result bridge.Result) error {
	if r.asJSON {
		if err := write(string(result.JSON())); err != nil {
			return err
		}
	}
	if err := remarkOn(result); err != nil {
		return err
	}
	var review bridge.Review
	if err := json.Unmarshal(result.StructuredOutput, &review); err != nil {
		return err
	}
	// A request for changes that names none cannot be weighed against --fail-on, so it does not pass.
	fails := review.Verdict == "inconclusive" || review.Verdict == "request_changes" && len(review.Findings) == 0
	for _, f := range review.Findings {
		fails = fails || slices.Index(severities, f.Severity) <= slices.Index(severities, r.failOn)
		if !r.asJSON { // Each is one line, so that a reason cannot pose as a command to a CI runner.
			if err := write(fmt.Sprintf("%s:%.0f: %s: %s", text.Line(f.File, 4096), f.Line, f.Severity, text.Line(f.Reason, 4096))); err != nil {
				return err
			}
		}
	}
	remark("verdict: %s, with %d finding(s)", review.Verdict, len(review.Findings))
	if fails {
		return notPassed
	}
	return nil
}
