package answer

import (
	"cmp"

	"agy-bridge/internal/rawjson"

	"github.com/go-json-experiment/json/jsontext"
)

// List returns the schema of a reply about many items, each with an answer that
// satisfies s or with a reason why there is none.
func (s *Schema) List() *Schema {
	text := jsontext.Value(`{"type":"string"}`)
	return s.nest("/properties/answers/items/anyOf/0/properties/answer", func(inner jsontext.Value) rawjson.Object {
		entry := rawjson.Object{{Name: "anyOf",
			Value: rawjson.Array(record(rawjson.Object{{Name: "id", Value: text},
				{Name: "answer", Value: inner}}).JSON(),
				record(rawjson.Object{{Name: "id", Value: text}, {Name: "error", Value: text}}).JSON())}}
		return record(rawjson.Object{{Name: "answers", Value: rawjson.Object{{Name: "type",
			Value: rawjson.Quote("array")}, {Name: "items", Value: entry.JSON()}}.JSON()}})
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
		outer := rawjson.Members(value)
		if _, repeats := outer.Repeated(); repeats || outer.Get("answers").Kind() != '[' {
			return Refuse(value, `want an object with one array "answers"`)
		}
		return Verdict{Value: value}
	})
	if !verdict.Valid() {
		return nil, verdict
	}
	for _, element := range rawjson.Elements(rawjson.Members(verdict.Value).Get("answers")) {
		members := rawjson.Members(element)
		entry := Entry{ID: cmp.Or(rawjson.Unquote(members.Get("id")), string(members.Get("id"))),
			Answer: members.Get("answer")}
		if why := members.Get("error"); why != nil && why.Kind() != 'n' && string(why) != `""` {
			entry.Error = cmp.Or(rawjson.Unquote(why), string(why))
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
