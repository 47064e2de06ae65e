package bridge

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
)

// Doctor checks the set-up of each allowed back end, and then our own. It spends no quota.
func (b *Bridge) Doctor(ctx context.Context) (report agent.Report) {
	ctx, leave := b.enter(ctx)
	defer leave()
	b.diagnosing.Lock()
	defer b.diagnosing.Unlock()
	if agent.Nested() {
		return report.Add(agent.Broken, "bridge", "this bridge runs under an agent that a bridge started, so it refuses calls", "Use it from outside the agent, and take it out of the agent's own MCP servers.")
	}

	reports := make([]agent.Report, len(b.config.Backends))
	var diagnosing sync.WaitGroup
	for i, backend := range b.config.Backends {
		diagnosing.Go(func() {
			defer b.recoverPanic(func(err *fault.Error) { reports[i] = reports[i].Add(agent.Broken, "bridge", err.Message, err.Hint) })
			reports[i] = backend.Diagnose(ctx)
		})
	}
	diagnosing.Wait()
	report = slices.Concat(reports...)

	if err := tryTemporaryFolder(); err != nil {
		report = report.Add(agent.Broken, "temp", "the temporary folder cannot be written: "+err.Error(), "Point TMPDIR at a folder that can.")
	}
	if store, err := b.openStore(); err != nil {
		report = report.Add(agent.Caution, "state", err.Error(), "Point --state-dir at a folder that can be written.")
	} else {
		report = report.Add(agent.Fine, "state", store.Dir(), "")
	}
	if _, err := agent.LookPath("git"); err != nil {
		report = report.Add(agent.Caution, "git", "without git there is no patch, isolate or diff: "+err.Error(), "Install git.")
	}
	if dir, err := paths.ResolveDir("."); err == nil {
		p := &plan{backend: b.config.Backends[0], spec: agent.Spec{Dirs: []string{dir}}}
		if b.config.ReadOnly {
			p.spec.Access = agent.ReadOnly
		}
		if refused := b.guard(ctx, p, p.spec); refused != nil {
			report = report.Add(agent.Caution, "here", "calls in this directory are refused: "+refused.Message, refused.Hint)
		}
	}
	return report
}

func tryTemporaryFolder() error {
	file, err := os.CreateTemp("", "agy-bridge-doctor-")
	if err != nil {
		return err
	}
	_, err = file.WriteString("test")
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}
