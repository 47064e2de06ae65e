package agy

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
)

const (
	// initWait limits the wait for init on a resume. A result can come without one.
	initWait = 30 * time.Second
	// clockSlack allows for agy's clock starting a little before we hear of it.
	clockSlack = 100 * time.Millisecond
)

// Watcher hears of a turn as it happens, on the goroutine that called Ask.
type Watcher interface {
	// Ready is called when agy has started up.
	Ready(conversation string)
	// Doing is called when agy starts a tool.
	Doing(activity string)
}

// Ask sends one message, adds what agy does to work, and judges the turn.
// After anything but a clean answer the process is closed.
func (p *Process) Ask(ctx context.Context, message string, work *Work, watcher Watcher) Turn {
	r := &record{
		work: work, wanted: p.conversation, silentTools: map[string]bool{}, initialised: p.turns > 0,
		opening: p.turns == 0 && p.conversation == "" && !p.launch.Continues(),
		typed:   p.launch.Schema != nil,
	}
	p.exchange(ctx, message, r, watcher)
	p.tree.SyncStderr()
	r.addSigns(p.stderr.snapshot())
	if !r.clean() {
		p.finish(ctx, r)
	}
	r.addUsage()

	turn := r.judge()
	if p.closed && p.turns > 0 && r.abandoned == nil && !p.tree.Delivered() {
		turn.NotRun = Undelivered
	}
	p.stderr.nextTurn(r.stderr)
	p.conversation = turn.Conversation
	p.turns++
	return turn
}

// exchange runs the turn until it has a result, agy ends, or we give up.
func (p *Process) exchange(ctx context.Context, message string, r *record, watcher Watcher) {
	var began time.Time
	send := func() {
		if began.IsZero() {
			p.tree.Send(userLine(message))
			began = time.Now()
		}
	}
	var patience <-chan time.Time
	switch {
	case r.initialised:
		send()
	case p.launch.NoSettings: // only init can show that the sandbox will hold
	case r.wanted != "": // init shows whether agy knows the conversation
		patience = time.After(initWait)
	default:
		send()
	}

	for r.result == nil && r.abandoned == nil && !r.misplaced() {
		select {
		case <-ctx.Done():
			r.abandon(fault.Stopped(ctx))
		case <-patience:
			send()
		case e, open := <-p.events:
			if !open {
				return
			}
			isInit := e.Init != nil && !r.initialised
			if activity := r.add(e); activity != "" {
				watcher.Doing(activity)
			}
			if isInit && p.mayProceed(e.Init, r) {
				watcher.Ready(r.conversation)
				send()
				began = time.Now() // agy's clock does not count its start-up
			}
		}
	}
	r.overran = !began.IsZero() && time.Since(began) >= p.launch.Timeout-clockSlack
}

func (p *Process) mayProceed(init *started, r *record) bool {
	if p.launch.NoSettings && init.PermissionMode == "always-proceed" {
		r.abandon(fault.New(fault.NotAllowed, "this agy is too old to override its saved always-proceed setting, which would approve leaving the sandbox").
			WithHint("Ask the user to update agy to 1.4.10 or later, or to change toolPermission in its settings."))
	}
	return r.abandoned == nil && !r.misplaced()
}

// finish closes the process and gathers what else it has to say about the turn.
func (p *Process) finish(ctx context.Context, r *record) {
	patient, stop := context.WithCancel(ctx)
	defer stop()
	if r.misplaced() || r.abandoned != nil {
		stop()
	}
	r.exit, r.hung = p.hearOut(patient, func(e event) {
		if r.result == nil {
			r.add(e)
		}
	})
	r.addSigns(p.stderr.snapshot())
	if ctx.Err() != nil && r.failure() == nil { // we did not hear it out
		r.abandon(fault.Stopped(ctx))
	}
}

func userLine(content string) []byte {
	type message struct {
		Content string `json:"content"`
	}
	line, _ := json.Marshal(struct { // only a string, and any string is allowed
		Event   string  `json:"event"`
		Message message `json:"message"`
	}{"user", message{content}}, jsontext.AllowInvalidUTF8(true))
	return append(line, '\n')
}
