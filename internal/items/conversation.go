package items

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/answer"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/task"
	"agy-bridge/internal/text"
)

// conversation is one task about some entries.
type conversation struct {
	job   *Job
	asked []*entry
	ids   map[*entry]string
	// refused says what was wrong with each open entry's answer in the last turn, and unopened picks
	// those whose fault was that the agent had not opened their files.
	refused  map[*entry]answer.Verdict
	unopened map[*entry]bool
}

// errAnswersRefused ends a conversation that worked, but left some entries with answers that cannot stand.
var errAnswersRefused = errors.New("some answers were refused")

func (j *Job) newConversation(entries []*entry) *conversation {
	c := &conversation{job: j, asked: entries, ids: map[*entry]string{}}
	// The ids are even and in no order, so an agent that skips an item and counts on gives one that is not there.
	for taken := map[int]bool{}; len(c.ids) < len(entries); {
		if id := 10_000 + 2*rand.IntN(45_000); !taken[id] {
			taken[id] = true
			c.ids[entries[len(c.ids)]] = strconv.Itoa(id)
		}
	}
	return c
}

func (c *conversation) task() task.Task {
	return task.Task{
		Spec:       c.job.spec,
		Message:    agent.Message{Text: c.job.prompt, Data: c.encode(c.asked), HasInput: true},
		Conditions: []task.Condition{c.check},
	}
}

func (c *conversation) encode(entries []*entry) string {
	encoded := make([]jsontext.Value, len(entries))
	for i, e := range entries {
		encoded[i] = e.encode(c.ids[e])
	}
	return string(rawjson.Array(encoded...))
}

// check is the condition that every entry has its outcome. It asks again only about those that have none.
func (c *conversation) check(ctx context.Context, turns []agent.Turn) error {
	tools, open := agent.Tools(turns), stillOpen(c.asked)
	if err := task.CheckTools(c.withoutFailedItemReads(tools)); err != nil {
		return err
	}
	replies, whole := c.job.schema.Entries(turns[len(turns)-1].Reply)
	if whole.Value == nil && len(open) > 1 { // It was most likely cut off, and would be again.
		return whole.Failure(len(turns))
	}
	if id, found := c.strayID(replies, open); found {
		whole = answer.Refuse(whole.Value, fmt.Sprintf(
			"found the id %q, which was not asked for, so no answer of that turn was used", text.Clip(id, 40)))
	}

	c.refused, c.unopened = map[*entry]answer.Verdict{}, map[*entry]bool{}
	for i, verdict := range c.judge(ctx, open, replies, whole, tools) {
		switch e := open[i]; {
		case verdict.Valid():
			e.StructuredOutput = verdict.Value.Clone() // It must not hold on to the whole reply.
		case verdict.Repairable():
			c.refused[e] = verdict
		default:
			e.fail(verdict.Failure(len(turns)))
		}
	}
	c.job.settle(slices.DeleteFunc(open, (*entry).isOpen)) // The good answers must not depend on how a repair goes.
	if len(c.refused) == 0 {
		return nil
	}
	if whole.Value == nil { // An item that gets no JSON at all has failed alone.
		return &task.Repair{Message: c.repair(), Err: whole.Failure(len(turns))}
	}
	return &task.Repair{Message: c.repair(), Err: errAnswersRefused}
}

// withoutFailedItemReads leaves out each failed read of an item's own path, which says nothing of the other items.
func (c *conversation) withoutFailedItemReads(tools []agent.ToolCall) []agent.ToolCall {
	return slices.DeleteFunc(slices.Clone(tools), func(call agent.ToolCall) bool {
		path := c.job.scope.ReadPath(call)
		return call.DidNotWork() && path != "" &&
			slices.ContainsFunc(c.asked, func(e *entry) bool { return c.job.scope.Locate(e.name) == path })
	})
}

// strayID finds an id that was not asked for. The agent may have numbered
// the items itself, and then every answer may belong to another.
func (c *conversation) strayID(replies []answer.Entry, open []*entry) (id string, found bool) {
	given := map[string]bool{}
	for _, reply := range replies {
		given[reply.ID] = true
	}
	expected := c.asked // To repeat settled items beside all the open ones is harmless.
	if slices.ContainsFunc(open, func(e *entry) bool { return !given[c.ids[e]] }) {
		expected = open
	}
	for _, e := range expected {
		delete(given, c.ids[e])
	}
	for _, reply := range replies {
		if given[reply.ID] {
			return reply.ID, true
		}
	}
	return "", false
}

// judge returns a verdict for each of the open entries. whole is the verdict on the reply as a whole.
func (c *conversation) judge(
	ctx context.Context, open []*entry, replies []answer.Entry, whole answer.Verdict, tools []agent.ToolCall,
) []answer.Verdict {
	byID, reads := map[string][]answer.Entry{}, c.job.scope.Reads(tools)
	for _, reply := range replies {
		byID[reply.ID] = append(byID[reply.ID], reply)
	}
	verdicts := make([]answer.Verdict, len(open))
	var answered []*entry
	var values []jsontext.Value
	var places []int
	for i, e := range open {
		var read agent.ToolCall
		if len(reads) > 0 {
			read = reads[c.job.scope.Locate(e.name)]
		}
		switch own := byID[c.ids[e]]; {
		case read.DidNotWork():
			verdicts[i].Err = fault.New(fault.ToolsFailed, "the agent could not read %s: %s",
				read.Target, read.Problem).
				WithHint("Check the path.")
		case !whole.Valid():
			verdicts[i] = whole
		case len(own) == 1 && own[0].Error != "":
			verdicts[i].Err = fault.New(fault.NoAnswer, "the agent could not answer: %s", own[0].Error).
				WithHint("Check the item.")
		case len(own) != 1 || own[0].Answer == nil:
			verdicts[i] = answer.Refuse(nil,
				fmt.Sprintf(`found %d entries for this id, want one with one "answer"`, len(own)))
		case e.mustOpen && read.Outcome != agent.Succeeded:
			verdicts[i] = answer.Refuse(nil, "open the item's file before you answer")
			c.unopened[e] = true
		default:
			answered, values, places = append(answered, e), append(values, own[0].Answer), append(places, i)
		}
	}
	for n, verdict := range c.job.validate(ctx, answered, values) {
		verdicts[places[n]] = verdict
	}
	return verdicts
}

func (c *conversation) repair() agent.Message {
	const shownPerItem, leastRoom = 3, 1000
	var problems strings.Builder
	open := stillOpen(c.asked)
	for _, e := range open {
		violations := c.refused[e].Violations
		for _, v := range violations[:min(len(violations), shownPerItem)] {
			fmt.Fprintf(&problems, "- id %s, %s\n", c.ids[e], v)
		}
	}
	data := c.encode(open)
	return agent.Message{
		Text: "These answers were refused:\n" + text.Clip(problems.String(), max(c.job.room-len(data), leastRoom)) +
			"\nAnswer again for the items on the last line only, with the same ids and in the same form. " +
			answer.RepairRules,
		Data: data,
	}
}

// failRefused ends the entries whose last answers were refused.
func (c *conversation) failRefused(attempts int) {
	open := stillOpen(c.asked)
	for _, e := range open {
		if c.unopened[e] {
			e.fail(fault.New(fault.ToolsFailed,
				"the agent answered without opening the file, which is binary or ignored").
				WithHint("Check that the agent can read this kind of file."))
		} else {
			e.fail(c.refused[e].Failure(attempts))
		}
	}
	c.job.settle(open)
}
