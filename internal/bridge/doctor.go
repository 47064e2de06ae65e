package bridge

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/confine"
	"agy-bridge/internal/fault"
)

// Doctor checks the set-up of each allowed back end, and then our own. It spends no quota.
func (b *Bridge) Doctor(ctx context.Context) (report agent.Report) {
	ctx, leave := b.enter(ctx)
	defer leave()
	b.diagnosing.Lock()
	defer b.diagnosing.Unlock()
	if agent.Nested() {
		return report.Add(agent.Broken, "bridge", "this bridge runs under an agent that a bridge started, "+
			"so it refuses calls", "Use it from outside the agent, and take it out of the agent's own MCP servers.")
	}

	reports := make([]agent.Report, len(b.config.Backends))
	var diagnosing sync.WaitGroup
	for i, backend := range b.config.Backends {
		diagnosing.Go(func() {
			var err error
			if reports[i], err = diagnose(ctx, backend); err != nil {
				reports[i] = reports[i].AddError(agent.Broken, "bridge", err)
			}
		})
	}
	diagnosing.Wait()
	report = slices.Concat(reports...)

	if err := tryTemporaryFolder(); err != nil {
		report = report.Add(agent.Broken, "temp", "the temporary folder cannot be written: "+err.Error(),
			"Point TMPDIR at a folder that can.")
	}
	if store, err := b.openStore(); err != nil {
		report = report.Add(agent.Caution, "state", err.Error(), "Point --state-dir at a folder that can be written.")
	} else {
		report = report.Add(agent.Fine, "state", store.Dir(), "")
	}
	if _, err := agent.LookPath("git"); err != nil {
		report = report.Add(agent.Caution, "git", "without git there is no undo, isolate or diff: "+err.Error(),
			"Install git.")
	}
	if err := tryConfinement(ctx); err != nil {
		report = report.AddError(agent.Caution, "check", unconfinable(err))
	} else {
		report = report.Add(agent.Fine, "check", "a check runs confined", "")
	}
	if err := b.guardHere(ctx); err != nil {
		refused := fault.From(err)
		report = report.Add(agent.Caution, "here", "calls in this directory are refused: "+refused.Message,
			fault.ForUser(refused.Hint))
	}
	return report
}

func diagnose(ctx context.Context, backend agent.Backend) (_ agent.Report, err error) {
	defer fault.Recover(&err)
	return backend.Diagnose(ctx), nil
}

// guardHere says why a plain call in the current directory would be refused.
func (b *Bridge) guardHere(ctx context.Context) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if dir, err = b.config.resolveDir("cwd", dir); err != nil {
		return err
	}
	spec := agent.Spec{Dirs: []string{dir}, Protected: []string{b.store().Dir()}}
	if b.config.ReadOnly {
		spec.Access = agent.ReadOnly
	}
	return b.config.guard(b.config.Backends[0], spec.Dirs, false)(ctx, spec)
}

func tryConfinement(ctx context.Context) error {
	scratch, err := os.MkdirTemp("", "agy-bridge-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	_, err = confine.Open(ctx, confine.Policy{Dir: "/", Scratch: scratch})
	return err
}

func tryTemporaryFolder() error {
	file, err := os.CreateTemp("", "agy-bridge-doctor-")
	if err != nil {
		return err
	}
	_, err = file.WriteString("test")
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}
