package bridge

import (
	"agy-bridge/internal/agent"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/runs"
)

// handover is what a call leaves for its conversation's next. It is stored only once the call's message has been sent.
type handover struct {
	runs.Conversation
	// lastModel is the model that the conversation had before.
	lastModel string
	run       *runs.Run
	locks     *runs.Locks
	// id is the conversation's, or empty until then.
	id string
}

func (h *handover) wasSent() bool { return h.id != "" }

// observe takes in an event of the call's one conversation.
func (h *handover) observe(e agent.Event) {
	switch {
	case e.Kind == agent.Sent: // The conversation is this call's from now on, before anyone can learn its id.
		h.id = e.Text
		h.locks.TakeNewConversation(h.id)
		h.save()
	case e.Kind == agent.Replied && h.wasSent() && fault.CodeOf(e.Turn.Err) == fault.InvalidArgument:
		// An agent may refuse a model only once it has the message, and that model must not stick.
		h.Model = h.lastModel
		h.save()
	}
}

func (h *handover) save() {
	if err := h.run.SaveConversation(h.id, h.Conversation); err != nil {
		h.run.Warn("a follow-up through another server will not inherit this call's options: " + err.Error())
	}
}
