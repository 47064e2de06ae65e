package bridge

import (
	"context"
	"slices"
	"time"

	"agy-bridge/internal/fault"
)

const maxWaiting = 256

// What a call can be waiting for.
const (
	forConversation = "another turn of this conversation"
	forEditor       = "another call that is editing this working tree (readOnly and isolate calls never wait for an editor)"
	forSlot         = "other calls to finish"
)

// The keys of locks. An agent locks nothing itself: two turns of one conversation lose
// writes or hang, and two editors of one tree overwrite each other.
func conversationKey(id string) string { return "conversation " + id }
func treeKey(dir string) string        { return "tree " + dir }

// latestKey stands for whichever conversation --continue picks.
const latestKey = "latest conversation"

// treeKeys lists the locks that a call needs for its edits. They are sorted, so that
// two calls can never each hold one that the other wants.
func (p *plan) treeKeys() (keys []string) {
	for _, t := range p.trees {
		if p.mayEdit() && !p.isolate {
			keys = append(keys, treeKey(t.dir))
		}
	}
	slices.Sort(keys)
	return keys
}

// checkQueueLength refuses a call that would have to join too many others in waiting.
func (b *Bridge) checkQueueLength(p *plan, place *ticket) *fault.Error {
	mustWait := b.slots.isFull("") || place != nil && !place.isReady() || slices.ContainsFunc(p.treeKeys(), b.locks.isFull)
	if mustWait && b.waiting.Load() >= maxWaiting {
		return fault.New(fault.Busy, "%d calls are already waiting", maxWaiting).WithHint("Nothing ran. Try again when other calls have finished.")
	}
	return nil
}

// acquireLocks takes, always in this order, the conversation, the working trees and a slot.
func (c *call) acquireLocks(ctx context.Context) *fault.Error {
	b := c.bridge
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	defer c.markInLine()
	patience := ctx
	if c.request.Wait == nil { // A caller that passed wait can queue for as long as it takes.
		var cancel context.CancelFunc
		patience, cancel = context.WithTimeout(ctx, c.plan.spec.Timeout)
		defer cancel()
	}
	gaveUp := func(what string) *fault.Error {
		if ctx.Err() != nil {
			return fault.Stopped()
		}
		return fault.New(fault.Busy, "the call waited %s for %s", c.plan.spec.Timeout, what)
	}

	if c.place != nil {
		if !c.lock(patience, c.place, forConversation) {
			return gaveUp(forConversation)
		}
		if err := c.catchUp(ctx); err != nil {
			return err
		}
	}
	if c.plan.backend.Traits().JoinsLatest && !c.lock(patience, b.locks.join(latestKey), forConversation) {
		return gaveUp(forConversation)
	}
	for _, key := range c.plan.treeKeys() {
		if !c.lock(patience, b.locks.join(key), forEditor) {
			return gaveUp(forEditor)
		}
	}
	if !c.await(patience, b.slots.join(""), forSlot) {
		return gaveUp(forSlot)
	}
	return nil
}

// await waits for a ticket to come up, and reports whether it did. The call holds it either way.
func (c *call) await(ctx context.Context, t *ticket, what string) bool {
	c.hold(t.leave)
	if t.isReady() {
		return true
	}
	c.reportWaiting(what)
	select {
	case <-t.ready:
		return true
	case <-ctx.Done():
		return false
	}
}

// lock is await, followed by the lock of the same name that other processes see.
func (c *call) lock(ctx context.Context, t *ticket, what string) bool {
	if !c.await(ctx, t, what) {
		return false
	}
	lock, err := c.bridge.store().Lock(ctx, t.key, func() { c.reportWaiting(what) })
	c.hold(lock.Release)
	if err != nil && ctx.Err() == nil { // A full disk must not stop the call.
		c.warnings = append(c.warnings, "other servers were not locked out, because a lock could not be made: "+err.Error())
		return true
	}
	return err == nil
}

// lockNew locks a conversation that has just begun, before anyone can learn its id.
func (c *call) lockNew(conversation string) {
	t := c.bridge.locks.join(conversationKey(conversation))
	c.hold(t.leave)
	// Nobody else should have it, and the agent is at work already, so this does not wait long.
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	lock, _ := c.bridge.store().Lock(ctx, t.key, func() {})
	c.hold(lock.Release)
}

func (c *call) reportWaiting(what string) {
	c.run.setActivity("waiting for " + what)
	c.markInLine()
}
