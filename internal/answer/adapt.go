package answer

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// wrapperKey holds the answer when the schema's root is not an object, as agy demands.
const wrapperKey = "value"

func (s *Schema) wrapped() bool { return s.doc["type"] != "object" }

// ForAgy returns a copy of the schema that agy accepts. Rules that agy refuses move
// into descriptions, where the model still reads them, so the copy accepts
// whatever the original does. Only the original ever judges an answer.
func (s *Schema) ForAgy() []byte {
	a := adapter{draft: s.root.DraftVersion, wrapping: s.wrapped()}
	// A root with an id of its own is still what "#" means after wrapping.
	rebase := a.wrapping && !a.hasID(members(s.source))
	adapted := a.schema(s.source, rebase)
	if a.moved {
		a.loosening = true
		adapted = a.schema(s.source, rebase)
	}
	if !a.wrapping {
		return adapted
	}

	inner := members(adapted)
	var wrapper object
	if dialect := inner.get("$schema"); dialect != nil {
		wrapper = append(wrapper, member{"$schema", dialect})
		inner = inner.without("$schema")
	}
	var hoisted object
	for _, name := range definitions {
		if defs := inner.get(name); defs != nil && rebase {
			hoisted = append(hoisted, member{name, defs})
			inner = inner.without(name)
		}
	}
	return slices.Concat(wrapper, object{
		{"type", quote("object")},
		{"properties", object{{wrapperKey, inner.join()}}.join()},
		{"required", enclose('[', [][]byte{quote(wrapperKey)}, ']')},
		{"additionalProperties", jsontext.Value("false")},
	}, hoisted).join()
}

var (
	// definitions move up to the wrapper, where model backends look for them.
	definitions = []string{"$defs", "definitions"}
	// The values of data keywords are never schemas.
	dataKeywords = []string{"const", "default", "enum", "examples"}
	// The keys inside these keywords are names, whatever they are called.
	nameMaps = []string{"$defs", "definitions", "dependencies", "dependentRequired", "dependentSchemas", "patternProperties", "properties"}
	// These can turn a looser subschema into a stricter whole: without its pattern,
	// {"not": {"pattern": ...}} refuses everything. Once any rule moves, so do they.
	inverting = []string{"not", "if", "then", "else", "oneOf", "maxContains", "unevaluatedItems", "unevaluatedProperties"}
)

type adapter struct {
	draft     int
	wrapping  bool
	moved     bool // some rule has moved into a description
	loosening bool // the inverting keywords move too
}

// schema adapts a subschema, or an array of them. Unknown keywords are treated as
// schemas, since a $ref can point into one. rebase says that "#" now means the wrapper.
func (a *adapter) schema(source jsontext.Value, rebase bool) jsontext.Value {
	if source.Kind() == '[' {
		var items [][]byte
		for _, item := range elements(source) {
			items = append(items, a.schema(item, rebase))
		}
		return enclose('[', items, ']')
	}
	if source.Kind() != '{' {
		return source
	}
	original := members(source)
	rebase = rebase && !a.hasID(original)
	var kept, moved object
	for _, m := range original {
		switch {
		case m.name == "oneOf" && a.loosening && original.get("anyOf") == nil:
			kept = append(kept, member{"anyOf", a.schema(m.value, rebase)})
			moved = append(moved, member{"oneOf", quote("exactly one of anyOf")})
		case a.refused(m, original):
			moved = append(moved, m)
		default:
			kept = append(kept, member{m.name, a.keyword(m, rebase)})
		}
	}
	if moved != nil {
		a.moved = true
		description := strings.TrimSpace(unquote(kept.get("description")) + " Must also satisfy: " + string(moved.join()))
		kept = append(kept.without("description"), member{"description", quote(description)})
	}
	return kept.join()
}

func (a *adapter) keyword(m member, rebase bool) jsontext.Value {
	switch {
	case slices.Contains(dataKeywords, m.name):
		return m.value
	case slices.Contains(nameMaps, m.name) && m.value.Kind() == '{':
		named := members(m.value)
		for i := range named {
			named[i].value = a.schema(named[i].value, rebase)
		}
		return named.join()
	case rebase && isReference(m):
		reference := unquote(m.value)
		first, _, _ := strings.Cut(strings.TrimPrefix(string(fragment(reference)), "/"), "/")
		if reference == "" || reference == "#" || strings.HasPrefix(reference, "#/") && !slices.Contains(definitions, first) {
			return quote("#/properties/" + wrapperKey + strings.TrimPrefix(reference, "#"))
		}
		return m.value
	default:
		return a.schema(m.value, rebase)
	}
}

// refused reports whether a keyword must move into the description.
func (a *adapter) refused(m member, siblings object) bool {
	switch m.name {
	case "pattern":
		return !isRE2(unquote(m.value))
	case "patternProperties", "additionalProperties": // the second depends on the first
		return slices.ContainsFunc(members(siblings.get("patternProperties")), func(p member) bool { return !isRE2(p.name) })
	case "enum": // the backend takes only strings that are not empty
		return m.value.Kind() == '[' && slices.ContainsFunc(elements(m.value), func(v jsontext.Value) bool { return unquote(v) == "" })
	case "$recursiveRef": // it can only point at the root
		return a.wrapping
	}
	if a.loosening && isReference(m) { // its target may have moved
		return slices.ContainsFunc(slices.Collect(fragment(unquote(m.value)).Tokens()), func(token string) bool {
			return slices.Contains(inverting, token) || token == "patternProperties" || token == "additionalProperties"
		})
	}
	return a.loosening && slices.Contains(inverting, m.name)
}

func isReference(m member) bool {
	return (m.name == "$ref" || m.name == "$dynamicRef") && m.value.Kind() == '"'
}

// hasID reports whether a subschema starts a resource, inside which "#" means itself.
func (a *adapter) hasID(schema object) bool {
	name := "$id"
	if a.draft == 4 {
		name = "id"
	}
	id, _, _ := strings.Cut(unquote(schema.get(name)), "#")
	return id != "" && (a.draft >= 2019 || schema.get("$ref") == nil)
}

// differsInRE2 matches syntax that RE2 accepts with a narrower meaning than ECMA-262 gives it.
var differsInRE2 = regexp.MustCompile(`\\[sSAzQ]|\[:|\[\^?\]`)

func isRE2(pattern string) bool {
	_, err := syntax.Parse(pattern, syntax.Perl) // compiling would spell out every repetition
	return err == nil && !differsInRE2.MatchString(pattern)
}
