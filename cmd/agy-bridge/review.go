package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
)

// reviewOptions are the flags of `review`, which fails closed.
type reviewOptions struct {
	requestFlags
	displayFlags
	focus, failOn string
	isolate       bool
}

func reviewCommand(o *options) *cobra.Command {
	r := &reviewOptions{}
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
		RunE: o.action(r.run),
	}
	flags := command.Flags()
	r.addCwd(flags)
	flags.StringVar(&r.focus, "focus", "", "`text` that says what to look at most")
	flags.StringVar(&r.failOn, "fail-on", "major", "the least `severity` that fails: critical, major or minor")
	flags.BoolVar(&r.isolate, "isolate", false, "review in a private copy, where the agent can search and run tests")
	r.addDisplay(flags)
	return command
}

func (r *reviewOptions) run(config bridge.Config, words []string) error {
	if !slices.Contains(review.Severities, r.failOn) {
		return errors.New("--fail-on takes critical, major or minor")
	}
	if slices.Contains(words, "") { // It is most likely an unset variable, and HEAD would be the wrong change.
		return errors.New("the revision is empty")
	}
	config.Idle = 0
	if !r.flags.Changed("timeout") {
		config.Timeout = min(review.Timeout, config.MaxTimeout)
	}
	r.request.Prompt, r.request.JSONSchemaFile = review.Prompt, review.Schema
	r.request.Diff = "HEAD"
	if len(words) > 0 {
		r.request.Diff = words[0]
	}
	r.request.Isolate, r.request.ReadOnly = &r.isolate, new(!r.isolate)
	if r.isolate {
		r.request.Prompt += " You may search the code and run its tests."
	}
	if r.focus != "" {
		r.request.Prompt += "\n\nLook most closely at this: " + r.focus
	}
	request, err := r.build()
	if err != nil {
		return err
	}
	return withBridge(config, func(ctx context.Context, b *bridge.Bridge) error {
		report := r.reporter()
		result := b.Call(ctx, request, report.listener())
		if r.asJSON {
			if err := write(string(result.JSON())); err != nil {
				return err
			}
		}
		if err := report.conclude(result); err != nil {
			return err
		}
		return r.show(result)
	})
}

// show prints the findings of a finished review, and returns the exit status.
func (r *reviewOptions) show(result runs.Result) error {
	var found review.Review
	if err := json.Unmarshal(result.StructuredOutput, &found); err != nil {
		return err
	}
	var out strings.Builder
	for _, f := range found.Findings { // Each is one line, so that a reason cannot pose as a command to a CI runner.
		fmt.Fprintf(&out, "%s:%.0f: %s: %s\n", text.Line(f.File, 4096), f.Line, f.Severity, text.Line(f.Reason, 4096))
	}
	if !r.asJSON {
		if err := write(out.String()); err != nil {
			return err
		}
	}
	remark("verdict: %s, with %d finding(s)", found.Verdict, len(found.Findings))
	if !found.Passes(r.failOn) {
		return notPassed
	}
	return nil
}
