package answer

import (
	"cmp"
	"context"
	"strings"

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

// ValidateAll judges many values in one trip to a worker. lookUp returns what judges the claims of the value
// at an index.
func (s *Schema) ValidateAll(ctx context.Context, values []jsontext.Value, lookUp func(int) LookUp) []Verdict {
	if len(values) == 0 {
		return nil
	}
	outcomes := askWorker(ctx, job{Schema: s.Source, Value: rawjson.Array(values...), IsList: true}).Each
	verdicts := make([]Verdict, len(values))
	for i, value := range values {
		// One value can spoil the trip for all, and a false claim can change its value's verdict.
		if outcomes == nil || outcomes[i].Assumed != nil && len(lookUp(i)(ctx, outcomes[i].Assumed)) > 0 {
			verdicts[i] = s.With(lookUp(i)).Validate(ctx, value)
		} else {
			verdicts[i] = Verdict{Value: value, Violations: outcomes[i].Violations, More: outcomes[i].More}
		}
	}
	return verdicts
}

// Properties lists the names in the root's `properties`, in order. It follows a root that is only a reference.
func (s *Schema) Properties() (names []string) {
	const maxReferences = 8
	schema := rawjson.Members(s.Source)
	for range maxReferences {
		reference := rawjson.Unquote(schema.Get("$ref"))
		if schema.Get("properties") != nil || !strings.HasPrefix(reference, "#/") {
			break
		}
		schema = rawjson.Members(s.Source)
		for token := range Fragment(reference).Tokens() {
			schema = rawjson.Members(schema.Get(token))
		}
	}
	for _, property := range rawjson.Members(schema.Get("properties")) {
		names = append(names, property.Name)
	}
	return names
}
