package answer

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"
)

// List returns the schema of a reply about many items, each with an answer that
// satisfies s or with a reason why there is none.
func (s *Schema) List() *Schema {
	text := jsontext.Value(`{"type":"string"}`)
	return s.Nest("/properties/answers/items/anyOf/0/properties/answer", func(inner jsontext.Value) Object {
		entry := Object{{"anyOf", Array(record(Object{{"id", text}, {"answer", inner}}).JSON(), record(Object{{"id", text}, {"error", text}}).JSON())}}
		return record(Object{{"answers", Object{{"type", Quote("array")}, {"items", entry.JSON()}}.JSON()}})
	})
}

// Entry is what a reply says about one item.
type Entry struct {
	ID string
	// Answer is not yet validated. It is nil if the entry has none, or has two.
	Answer jsontext.Value
	// Error is the agent's reason for giving no answer.
	Error string
}

// Entries takes apart a reply to a List schema. It checks only the outer form, so that
// one bad answer costs no other. The verdict says what is wrong with that form.
func (s *Schema) Entries(reply Reply) (entries []Entry, _ Verdict) {
	verdict := s.judge(reply, func(value jsontext.Value) Verdict {
		outer := Members(value)
		if _, repeats := outer.Repeated(); repeats || outer.Get("answers").Kind() != '[' {
			return Refuse(value, `want an object with one array "answers"`)
		}
		return Verdict{Value: value}
	})
	if !verdict.Valid() {
		return nil, verdict
	}
	for _, element := range Elements(Members(verdict.Value).Get("answers")) {
		members := Members(element)
		entry := Entry{ID: cmp.Or(Unquote(members.Get("id")), string(members.Get("id"))), Answer: members.Get("answer")}
		if why := members.Get("error"); why != nil && why.Kind() != 'n' && string(why) != `""` {
			entry.Error = cmp.Or(Unquote(why), string(why))
		}
		if name, repeats := members.Repeated(); repeats && name == "id" {
			entry.ID = ""
		} else if repeats {
			entry.Answer = nil
		}
		entries = append(entries, entry)
	}
	return entries, verdict
}
