package bridge

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
)

// call is one accepted request, from its place in the queue to its result. Only the
// goroutine that executes it uses it.
type call struct {
	bridge  *Bridge
	request Request
	run     *run
	plan    *plan
	brief   brief

	// place is its ticket for the conversation that it continues, and note is what that conversation's last call left.
	place *ticket
	note  runs.Conversation
	// conversations are those that it has locked and made its own.
	conversations []string

	// inLine is closed once it is waiting or working, so that a later call cannot overtake it.
	inLine     chan struct{}
	markInLine func()

	releases []func()
	warnings []string
}

// accept makes every check that needs no agent, and records the run. It takes over place.
func (b *Bridge) accept(ctx context.Context, request Request, place *ticket) (_ *call, err *fault.Error) {
	c := &call{bridge: b, request: request, place: place, inLine: make(chan struct{})}
	c.markInLine = sync.OnceFunc(func() { close(c.inLine) })
	claim := b.store().NewClaim()
	c.hold(claim.Release)
	c.hold(place.leave)
	defer func() {
		if c.run == nil {
			c.release()
		}
	}()
	c.readNote()
	if err := c.prepare(ctx, claim.Scratch()); err != nil {
		return nil, err
	}
	if err := b.checkQueueLength(c.plan, place); err != nil {
		return nil, err
	}
	c.run = newRun(b.lifetime, claim, c.plan)
	return c, nil
}

func (c *call) readNote() {
	if c.request.ConversationID == "" {
		return
	}
	var err error
	if c.note, err = c.bridge.store().Conversation(c.request.ConversationID); err != nil {
		c.note.ReadOnly = true
		c.warnings = append(c.warnings, "the conversation is taken to be read-only unless the call says otherwise: "+err.Error())
	}
}

func (c *call) prepare(ctx context.Context, scratch string) *fault.Error {
	p, err := c.bridge.plan(ctx, c.request, c.note.Inherited)
	switch {
	case err != nil:
		return err
	case p.request.Items != nil:
		c.plan = p
		return checkItems(p)
	}
	c.plan = p
	c.brief, err = writeBrief(ctx, p, scratch)
	return err
}

// catchUp takes in the turns that the conversation had while this call waited for it.
func (c *call) catchUp(ctx context.Context) *fault.Error {
	planned := c.note.Inherited
	c.readNote()
	if c.note.LastRun != "" && c.note.Copy != "" { // If its server died, its patch must be made before the copy moves on.
		c.bridge.awaitRecovery(ctx, c.note.LastRun)
	}
	if ctx.Err() != nil {
		return fault.Stopped()
	}
	if c.note.Inherited == planned {
		return nil
	}
	_ = os.RemoveAll(c.run.claim.Scratch()) // If this fails, so does what is written there next.
	err := c.prepare(ctx, c.run.claim.Scratch())
	c.run.saveSummary(func(s *runs.Run) { s.Options = c.plan.options() })
	return err
}

// hold notes something to release once the result is out.
func (c *call) hold(release func()) { c.releases = append(c.releases, release) }

func (c *call) release() {
	for _, release := range slices.Backward(c.releases) {
		release()
	}
}

// execute runs the call to its result.
func (c *call) execute() (result Result) {
	defer c.markInLine()
	defer c.bridge.recoverPanic(func(err *fault.Error) { result = c.run.snapshot().failed(err) })
	ctx := c.run.ctx
	if c.request.Items != nil {
		c.markInLine()
		result = c.askItems(ctx)
	} else if err := c.acquireLocks(ctx); err != nil {
		result = c.resultOf(nil).failedAfter(err, false, false)
	} else {
		result = c.ask(ctx)
	}
	result.warn(slices.Concat(c.plan.warnings, c.brief.warnings, c.warnings)...)
	return result
}

// ask puts the call's one question to the agent, and reports what changed.
func (c *call) ask(ctx context.Context) Result {
	spec := c.plan.spec
	if c.brief.attachment != "" {
		spec.Readable = append(slices.Clip(spec.Readable), filepath.Dir(c.brief.attachment))
	}
	var edits edits
	if c.plan.isolate {
		var err *fault.Error
		if edits, spec, err = c.isolate(ctx, spec); err != nil {
			return c.resultOf(nil).failedAfter(err, false, false)
		}
	} else if c.note.Copy != "" {
		c.warnings = append(c.warnings, "this call saw the workspace, and not the private copy that its conversation worked in before; isolate would carry on there")
	}

	q := &question{schema: spec.Schema, brief: c.brief, isReview: c.request.JSONSchemaFile == ReviewSchema, mayEdit: c.plan.mayEdit()}
	turns, err := c.takeTurns(ctx, spec, q, &edits)
	result := c.resultOf(turns)
	cleanUp := edits.addChanges(ctx, &result, c.run.claim.PatchPath(), turns)
	c.hold(cleanUp)
	if err != nil {
		result = result.failedAfter(err, mayHaveActed(turns), c.plan.mayEdit())
	}
	q.addAnswer(&result)
	if failed := failedEdits(toolsOf(turns)); failed != nil && c.plan.mayEdit() {
		result.warn("an edit failed, and no later one is known to have made it good: " + text.List(failed))
	}
	if c.request.Diff+c.request.Input != "" && slices.ContainsFunc(turns, wasCompacted) {
		result.warn(compactedWarning)
	}
	return result
}

// takeTurns has the conversation, and starts tracking edits to the workspace. When it
// returns, the agent is gone or idle, so the changes can be read.
func (c *call) takeTurns(ctx context.Context, spec agent.Spec, q *question, edits *edits) (turns []agent.Turn, err *fault.Error) {
	session, err := c.bridge.open(ctx, c.plan, spec, c.note.LastRun, c.run)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil || len(turns) == 0 || !c.keep(spec, session, turns) { // After a panic there are no turns.
			session.Close(ctx)
		}
	}()
	if c.plan.mayEdit() && !c.plan.isolate {
		*edits = c.track(ctx) // The agent is starting up meanwhile, and has been sent nothing.
	}
	c.recordConversation(spec.Conversation)
	message := c.brief.message
	message.Text += whereabouts(c.plan, *edits)
	began := func(conversation string) {
		c.recordConversation(conversation)
		c.run.setActivity(c.plan.backend.Traits().Name + " is working")
	}
	return c.bridge.converse(ctx, c.plan, spec, session, message, q, observer{c.run, edits.inWorkspace, began})
}

// open returns a session for spec: an idle one if that changes nothing, or else a new one.
func (b *Bridge) open(ctx context.Context, p *plan, spec agent.Spec, lastRun string, r *run) (agent.Session, *fault.Error) {
	if ctx.Err() != nil {
		return nil, fault.Stopped()
	}
	if err := b.guard(ctx, p, spec); err != nil {
		return nil, err
	}
	if session := b.pool.take(launch{p.backend, spec}, lastRun); session != nil {
		return session, nil
	}
	if p.request.Items == nil {
		r.setActivity("starting " + p.backend.Traits().Name)
	}
	return p.backend.Start(ctx, spec)
}

// keep hands a session that has succeeded to the pool, if a follow-up could use it.
func (c *call) keep(spec agent.Spec, session agent.Session, turns []agent.Turn) bool {
	traits := c.plan.backend.Traits()
	spec.Conversation = turns[len(turns)-1].Conversation
	// A copy and an attachment are removed when the call ends.
	// Whether a refusal carries over to a process's next turn is unknown.
	if !traits.SlowToStart || traits.JoinsLatest || spec.Conversation == "" || c.plan.isolate || c.brief.attachment != "" || agent.Refusals(toolsOf(turns)) != nil {
		return false
	}
	c.bridge.pool.keep(launch{c.plan.backend, spec}, c.run.claim.ID, session)
	return true
}

// recordConversation makes this call a conversation's last, and then publishes its id.
func (c *call) recordConversation(conversation string) {
	if conversation == "" || slices.Contains(c.conversations, conversation) {
		return
	}
	c.conversations = append(c.conversations, conversation)
	if conversation != c.request.ConversationID {
		c.lockNew(conversation)
	}
	note := runs.Conversation{Inherited: c.plan.inherited()}
	if c.plan.isolate || !c.plan.mayEdit() { // After an edit of the workspace itself, the old copy is out of date.
		note.Copy, note.Root = c.note.Copy, c.note.Root
	}
	if err := c.run.claim.SaveConversation(conversation, note); err != nil {
		c.warnings = append(c.warnings, "a follow-up through another server will not inherit this call's options: "+err.Error())
	}
	c.run.setConversation(conversation)
}

// resultOf describes the call's turns, as if it had succeeded.
func (c *call) resultOf(turns []agent.Turn) Result {
	result := summarize(turns)
	result.setConversation(c.request.ConversationID)
	if len(turns) > 0 {
		last := turns[len(turns)-1].Conversation
		c.recordConversation(last) // A result can come with no init before it.
		result.setConversation(last)
	}
	return result
}
