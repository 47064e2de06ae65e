package task

import (
	"fmt"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/text"
)

// Spread returns the messages that give an agent a prompt and its input, when each may have room bytes. Input
// that does not fit beside the prompt goes ahead of it, cut at the ends of lines.
func Spread(prompt, input string, room int) (lead []agent.Message, last agent.Message) {
	const (
		ahead = "This is part %d of the input for a task, which comes in a later message. Keep it in mind, " +
			"use no tool, and reply in a word. If you must give an answer now, it will be ignored."
		final = "The input for this task began in the messages before this one, and ends here."
	)
	if len(prompt)+len(input) <= room {
		return nil, agent.Message{Text: prompt, Data: input, HasInput: input != ""}
	}
	for input != "" && len(prompt)+len(final)+len(input) > room {
		m := agent.Message{Text: fmt.Sprintf(ahead, len(lead)+1), HasInput: true}
		m.Data, input = text.Cut(input, room-len(m.Text))
		lead = append(lead, m)
	}
	if lead != nil {
		prompt = text.Paragraphs(prompt, final)
	}
	return lead, agent.Message{Text: prompt, Data: input, HasInput: lead != nil}
}
