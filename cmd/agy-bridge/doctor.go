package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"agy-bridge/internal/bridge"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/live"
)

func doctorCommand(o *options) *cobra.Command {
	var isLive bool
	var saveDir string
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the agent, its sign-in and its sandbox, spending no quota unless --live is given",
		Args:  maxArgs(0),
		RunE: o.action(func(config bridge.Config, _ []string) error {
			switch {
			case isLive:
				return doctorLive(o, saveDir)
			case saveDir != "":
				return errors.New("--save needs --live")
			}
			return withBridge(config, func(ctx context.Context, b *bridge.Bridge) error {
				report := b.Doctor(ctx)
				if err := write(withFlags(report.String())); err != nil || report.Healthy() {
					return err
				}
				return failure
			})
		}),
	}
	command.Flags().BoolVar(&isLive, "live", false, "try the agent for real, in about a dozen short turns")
	command.Flags().StringVar(&saveDir, "save", "", "with --live, keep the raw streams in `dir` for a bug report")
	return command
}

func doctorLive(o *options, saveDir string) (err error) {
	if o.config.ReadOnly {
		return errors.New("--live tries edits, which --read-only rules out")
	}
	if saveDir != "" {
		if saveDir, err = filepath.Abs(saveDir); err != nil {
			return err
		}
	}
	ctx, stop := untilSignal()
	defer stop()
	recorder, config := &live.Recorder{Dir: saveDir}, o.config
	counts := map[live.Outcome]int{}
	var writeErr error
	say := func(line string) { writeErr = cmp.Or(writeErr, write(line)) }
	for _, backend := range o.newBackends(recorder.Tap) {
		say(fmt.Sprintf("Trying %s in a scratch repository. This takes about a dozen short turns of your quota.",
			backend.Traits().Name))
		err := live.Run(ctx, config, backend, recorder, func(row live.Row) {
			counts[row.Outcome]++
			say(withFlags(fault.ForUser(row.String())))
		})
		if err != nil {
			remark("agy-bridge: %v", err)
			return failure
		}
	}
	if saveDir != "" {
		remark("The streams are in %s. Paths and ids are replaced, but read them before you share them.", saveDir)
	}
	switch {
	case counts[live.Failed] > 0 || writeErr != nil:
		return failure
	case counts[live.NotConfirmed] > 0:
		return notPassed
	default:
		return nil
	}
}
