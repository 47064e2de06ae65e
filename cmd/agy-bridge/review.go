package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/review"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/workspace"
)

// reviewOptions are the flags of `review`, which fails closed.
type reviewOptions struct {
	requestFlags
	displayFlags
	focus, failOn, format string
	isolate, staged       bool
}

func reviewCommand(o *options) *cobra.Command {
	r := &reviewOptions{}
	command := &cobra.Command{
		Use:   "review [flags] [REVISION]",
		Short: "Review a change, and exit with 3 if it should not pass",
		Long: `Review a change. REVISION is HEAD for the uncommitted work (the default), a branch
for everything since the merge base, or A..B or A...B as in git. Piped input is
context, such as a pull request's description.

The exit status is 0 for a pass, 3 for a finding at or above --fail-on, an
inconclusive review or a request for changes with no finding, 1 on failure, and
2 on misuse, which includes an empty diff.`,
		Example: `  agy-bridge review
  agy-bridge review --staged --allow-empty
  agy-bridge review origin/main --focus "error handling" --format github`,
		Args: maxArgs(1),
		RunE: o.action(r.run),
	}
	flags := command.Flags()
	r.addCwd(flags)
	flags.BoolVar(&r.staged, "staged", false, "review what would be committed")
	flags.StringArrayVar(&r.request.Files, "files", nil, "review only the paths that `pattern` matches (repeatable)")
	flags.BoolVar(&r.request.AllowEmpty, "allow-empty", false, "pass a change that has nothing to show")
	flags.StringVar(&r.focus, "focus", "", "`text` that says what to look at most")
	flags.StringVar(&r.failOn, "fail-on", review.DefaultFailOn,
		"the least `severity` that fails: critical, major or minor")
	flags.StringVar(&r.format, "format", "text", "print the findings in this `format`: text, github or sarif")
	flags.BoolVar(&r.isolate, "isolate", false, "review in a private copy, where the agent can search and run tests")
	r.addDisplay(flags)
	return command
}

func (r *reviewOptions) run(config bridge.Config, words []string) error {
	switch {
	case !slices.Contains(review.Severities, r.failOn):
		return errors.New("--fail-on takes critical, major or minor")
	case review.Formats[r.format] == nil:
		return errors.New("--format takes text, github or sarif")
	case r.asJSON && r.flags.Changed("format"):
		return errors.New("--format conflicts with --json")
	case slices.Contains(words, ""): // It is most likely an unset variable, and HEAD would be the wrong change.
		return errors.New("the revision is empty")
	case r.staged && len(words) > 0:
		return errors.New("--staged takes no revision")
	case r.staged:
		r.request.Diff = workspace.Staged
	case len(words) > 0:
		r.request.Diff = words[0]
	default:
		r.request.Diff = "HEAD"
	}
	r.request.Prompt, r.request.JSONSchemaFile = review.Prompt(r.focus, r.isolate), review.Schema
	r.request.Isolate, r.request.ReadOnly = &r.isolate, new(!r.isolate)
	request, err := r.build()
	if err != nil {
		return err
	}
	if request.Input, err = readPipedInput(); err != nil {
		return err
	}
	return withBridge(config, func(ctx context.Context, b *bridge.Bridge) error {
		report := r.reporter()
		result := b.Call(ctx, request, report.listener())
		if r.asJSON {
			if err := writeJSON(result.JSON()); err != nil {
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
	found, err := review.Parse(result.StructuredOutput)
	if err != nil {
		return err
	}
	if !r.asJSON {
		if err := write(review.Formats[r.format](found)); err != nil {
			return err
		}
	}
	remark("verdict: %s, with %d finding(s)", found.Verdict, len(found.Findings))
	if !found.Passes(r.failOn) {
		return notPassed
	}
	return nil
}
