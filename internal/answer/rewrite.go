package answer

import (
	"slices"
	"strconv"
	"strings"

	"agy-bridge/internal/rawjson"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	// Definitions are the keywords under which schemas keep the parts that they refer to.
	Definitions = []string{"$defs", "definitions"}
	// The values of data keywords are never schemas.
	dataKeywords = []string{"const", "default", "enum", "example", "examples"}
	// The keys inside these keywords are names, whatever they are called.
	nameMaps = []string{"$defs", "definitions", "dependencies", "dependentRequired",
		"dependentSchemas", "patternProperties", "properties"}
)

// Edit changes one subschema, which is at a place in the whole. It says whether to
// go on into the subschemas of what it returns.
type Edit func(at jsontext.Pointer, schema rawjson.Object) (_ rawjson.Object, goOn bool)

// Rewrite applies edit to a schema and then to its subschemas. The value of an unknown
// keyword counts as one, since a $ref can point into it.
func Rewrite(source jsontext.Value, edit Edit) jsontext.Value { return rewrite(source, "", edit) }

func rewrite(source jsontext.Value, at jsontext.Pointer, edit Edit) jsontext.Value {
	if source.Kind() == '[' {
		items := rawjson.Elements(source)
		for i, item := range items {
			items[i] = rewrite(item, at.AppendToken(strconv.Itoa(i)), edit)
		}
		return rawjson.Array(items...)
	}
	if source.Kind() != '{' {
		return source
	}
	schema, goOn := edit(at, rawjson.Members(source))
	for i, m := range schema {
		switch inside := at.AppendToken(m.Name); {
		case !goOn || slices.Contains(dataKeywords, m.Name):
		case slices.Contains(nameMaps, m.Name) && m.Value.Kind() == '{':
			named := rawjson.Members(m.Value)
			for j, entry := range named {
				named[j].Value = rewrite(entry.Value, inside.AppendToken(entry.Name), edit)
			}
			schema[i].Value = named.JSON()
		default:
			schema[i].Value = rewrite(m.Value, inside, edit)
		}
	}
	return schema.JSON()
}

// InWords returns schema with rules added to its description, where a model still reads them.
func InWords(schema, rules rawjson.Object) rawjson.Object {
	if len(rules) == 0 {
		return schema
	}
	description := strings.TrimSpace(rawjson.Unquote(schema.Get("description")) + " Must also satisfy: " +
		string(rules.JSON()))
	return append(schema.Without("description"), rawjson.Member{Name: "description", Value: rawjson.Quote(description)})
}

// IsReference reports whether m is a keyword that points to another subschema.
func IsReference(m rawjson.Member) bool {
	return (m.Name == "$ref" || m.Name == "$dynamicRef") && m.Value.Kind() == '"'
}

// nest returns a schema for a larger value, which has the answer in it. build makes
// that schema's keywords, and must put inner at the pointer at.
func (s *Schema) nest(at string, build func(inner jsontext.Value) rawjson.Object) *Schema {
	// A root with an id of its own is still what "#" means afterwards.
	keepsRoot := s.startsResource(rawjson.Members(s.Source))
	inner := rawjson.Members(Rewrite(s.Source, func(_ jsontext.Pointer, schema rawjson.Object) (rawjson.Object, bool) {
		if s.startsResource(schema) {
			return schema, false
		}
		for i, m := range schema {
			reference := rawjson.Unquote(m.Value)
			first, _, _ := strings.Cut(strings.TrimPrefix(string(Fragment(reference)), "/"), "/")
			if IsReference(m) && (reference == "" || reference == "#" ||
				strings.HasPrefix(reference, "#/") && !slices.Contains(Definitions, first)) {
				schema[i].Value = rawjson.Quote("#" + at + strings.TrimPrefix(reference, "#"))
			}
		}
		return schema, true
	}))

	// Definitions move up to the new root, where model back ends look for them.
	var dialect, hoisted rawjson.Object
	for _, m := range inner {
		if m.Name == "$schema" {
			dialect, inner = rawjson.Object{m}, inner.Without(m.Name)
		} else if slices.Contains(Definitions, m.Name) && !keepsRoot {
			hoisted, inner = append(hoisted, m), inner.Without(m.Name)
		}
	}
	return &Schema{Source: slices.Concat(dialect, build(inner.JSON()), hoisted).JSON(), draft: s.draft}
}

// startsResource reports whether a subschema has an id, inside which "#" means itself.
func (s *Schema) startsResource(schema rawjson.Object) bool {
	name := "$id"
	if s.draft == 4 {
		name = "id"
	}
	id, _, _ := strings.Cut(rawjson.Unquote(schema.Get(name)), "#")
	return id != "" && (s.draft >= 2019 || schema.Get("$ref") == nil)
}

// wrapperKey holds the answer in a wrapped schema.
const wrapperKey = "value"

// AsObject returns a schema whose root says "type": "object", as agents demand. If
// this one's does not, it is wrapped: the answer becomes the property "value".
func (s *Schema) AsObject() (_ *Schema, wrapped bool) {
	if rawjson.Unquote(rawjson.Members(s.Source).Get("type")) == "object" {
		return s, false
	}
	return s.Wrapped(), true
}

// Wrapped returns a schema for an object whose one property, "value", is the answer.
func (s *Schema) Wrapped() *Schema {
	return s.nest("/properties/"+wrapperKey, func(inner jsontext.Value) rawjson.Object {
		return record(rawjson.Object{{Name: wrapperKey, Value: inner}})
	})
}

// record returns the schema of an object that has exactly these properties.
func record(properties rawjson.Object) rawjson.Object {
	var names []jsontext.Value
	for _, m := range properties {
		names = append(names, rawjson.Quote(m.Name))
	}
	return rawjson.Object{{Name: "type", Value: rawjson.Quote("object")},
		{Name: "properties", Value: properties.JSON()}, {Name: "required",
			Value: rawjson.Array(names...)}, {Name: "additionalProperties", Value: jsontext.Value("false")}}
}

// applyNullable adds null to the type and enum beside "nullable": true, as OpenAPI 3.0
// and Gemini mean it. No draft has that keyword, so a schema that names one is left alone.
func applyNullable(source jsontext.Value) jsontext.Value {
	if !strings.Contains(string(source), `"nullable"`) || rawjson.Members(source).Get("$schema") != nil {
		return source
	}
	return Rewrite(source, func(_ jsontext.Pointer, schema rawjson.Object) (rawjson.Object, bool) {
		if schema.Get("nullable").Kind() != 't' {
			return schema, true
		}
		for keyword, null := range map[string]string{"type": `"null"`, "enum": "null"} {
			choices := rawjson.Elements(schema.Get(keyword))
			if keyword == "type" && schema.Get(keyword).Kind() == '"' {
				choices = []jsontext.Value{schema.Get(keyword)}
			}
			if choices != nil &&
				!slices.ContainsFunc(choices, func(choice jsontext.Value) bool { return string(choice) == null }) {
				schema = schema.With(keyword, rawjson.Array(append(choices, jsontext.Value(null))...))
			}
		}
		return schema.Without("nullable"), true
	})
}
