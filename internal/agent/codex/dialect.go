package codex

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// The limits of the API's strict mode.
const (
	maxProperties = 5000
	maxDepth      = 10
	maxEnumValues = 1000
	maxBytes      = 120_000
	maxEnumBytes  = 15_000
)

var (
	// plainKeywords pass as they are. Those that hold subschemas are dealt with one by one.
	plainKeywords = strings.Fields(`type title description enum const required pattern format
		minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems`)
	// wordKeywords are refused, and move into the description.
	wordKeywords = strings.Fields(`minLength maxLength uniqueItems contains minContains maxContains
		propertyNames maxProperties not`)
	// wideningKeywords can call for further properties, so they can move only where an object is closed already.
	wideningKeywords = strings.Fields(`allOf if then else dependencies dependentRequired dependentSchemas
		minProperties unevaluatedProperties`)
	// With one of these, the schema cannot be strict at all.
	barredKeywords = strings.Fields(`patternProperties prefixItems additionalItems unevaluatedItems
		$dynamicRef $recursiveRef $anchor`)
	formats = strings.Fields(`date-time time date duration email hostname ipv4 ipv6 uuid`)

	lookAround = text.Pattern(`\(\?<?[=!]|\\[1-9]`)
	hugeNumber = text.Pattern(`(^|[\[,])-?\d{19}`) // An integer past 64 bits fails the whole request.
	strictRef  = text.Pattern(`^#(/(\$defs|definitions)/[^/]+)?$`)
)

// dialect returns a copy of a schema for the API's strict mode, or nil if that mode would
// force a different answer: it has no maps, no optional properties and no free-form values.
func dialect(schema *answer.Schema) (_ jsontext.Value, wrapped bool) {
	adapted, wrapped := schema.AsObject()
	if root := rawjson.Members(adapted.Source); root.Get("anyOf") != nil || root.Get("oneOf") != nil {
		adapted, wrapped = schema.Wrapped(), true
	}
	var s strictener
	strict := s.schema(adapted.Source, 0, true)
	if s.failed || s.properties > maxProperties || s.enumValues > maxEnumValues || len(strict) > maxBytes {
		return nil, false
	}
	return strict, wrapped
}

type strictener struct {
	failed                 bool
	properties, enumValues int
}

func (s *strictener) require(holds bool) { s.failed = s.failed || !holds }

// schema adapts a subschema that lies inside depth objects.
func (s *strictener) schema(source jsontext.Value, depth int, isRoot bool) jsontext.Value {
	original := rawjson.Members(source)
	isClosed := string(original.Get("additionalProperties")) == "false"
	var kept, moved rawjson.Object
	for _, m := range original {
		switch {
		case m.Name == "properties":
			kept = append(kept, rawjson.Member{Name: m.Name, Value: s.each(m.Value, depth+1)})
		case slices.Contains(answer.Definitions, m.Name) && isRoot:
			kept = append(kept, rawjson.Member{Name: m.Name, Value: s.each(m.Value, 0)})
		case m.Name == "items":
			kept = append(kept, rawjson.Member{Name: m.Name, Value: s.schema(m.Value, depth, false)})
		case m.Name == "anyOf" || m.Name == "oneOf":
			// Each branch is closed by itself, so none can share properties with what is beside it.
			s.require(kept.Get("anyOf") == nil && original.Get("properties") == nil)
			branches := rawjson.Elements(m.Value)
			for i, branch := range branches {
				branches[i] = s.schema(branch, depth, false)
			}
			kept = append(kept, rawjson.Member{Name: "anyOf", Value: rawjson.Array(branches...)})
		case m.Name == "additionalProperties" && isClosed:
			kept = append(kept, m)
		case m.Name == "$ref":
			s.require(strictRef().MatchString(rawjson.Unquote(m.Value)))
			kept = append(kept, m)
		case slices.Contains(wordKeywords, m.Name) || slices.Contains(plainKeywords, m.Name) && isRefused(m):
			moved = append(moved, m)
		case slices.Contains(plainKeywords, m.Name):
			kept = append(kept, m)
		case slices.Contains(wideningKeywords, m.Name):
			s.require(isClosed ||
				original.Get("type") != nil && !hasType(original, "object") && !hasType(original, "array"))
			moved = append(moved, m)
		default: // The rest are annotations, which strict mode does not know.
			s.require(!slices.Contains(barredKeywords, m.Name) && (m.Name != "$id" || isRoot))
		}
	}
	if reference := kept.Get("$ref"); reference != nil { // Nothing may stand beside it.
		s.require(moved == nil && len(kept.Without("title", "description")) == 1)
		return rawjson.Object{{Name: "$ref", Value: reference}}.JSON()
	}
	return answer.InWords(s.complete(kept, original, depth), moved).JSON()
}

// complete adds the type and the closing that strict mode demands, and checks that they change no answer.
func (s *strictener) complete(kept, original rawjson.Object, depth int) rawjson.Object {
	values := rawjson.Elements(kept.Get("enum"))
	s.enumValues += len(values)
	if kept.Get("const") != nil {
		values = append(values, kept.Get("const"))
	}
	if kept.Get("type") == nil && values != nil {
		kept = kept.With("type", typesOf(values))
	}
	s.require(kept.Get("type") != nil || kept.Get("anyOf") != nil)
	s.require(len(kept.Get("enum")) <= maxEnumBytes && (!hasType(kept, "array") || kept.Get("items") != nil))
	if !hasType(kept, "object") {
		return kept
	}
	properties, required := rawjson.Members(kept.Get("properties")), rawjson.Elements(kept.Get("required"))
	others := string(original.Get("additionalProperties"))
	s.properties += len(properties)
	s.require(depth < maxDepth && len(required) == len(properties) &&
		(others == "false" || others == "" && len(properties) > 0))
	for _, name := range required {
		s.require(properties.Get(rawjson.Unquote(name)) != nil)
	}
	return kept.With("properties", properties.JSON()).With("required", rawjson.Array(required...)).
		With("additionalProperties", jsontext.Value("false"))
}

func (s *strictener) each(named jsontext.Value, depth int) jsontext.Value {
	members := rawjson.Members(named)
	for i, m := range members {
		members[i].Value = s.schema(m.Value, depth, false)
	}
	return members.JSON()
}

func isRefused(m rawjson.Member) bool {
	switch m.Name {
	case "pattern":
		return lookAround().MatchString(rawjson.Unquote(m.Value))
	case "format":
		return !slices.Contains(formats, rawjson.Unquote(m.Value))
	case "exclusiveMinimum", "exclusiveMaximum": // In draft 4 they are booleans.
		return m.Value.Kind() != '0' || hugeNumber().Match(m.Value)
	}
	return hugeNumber().Match(m.Value)
}

func hasType(schema rawjson.Object, name string) bool {
	return strings.Contains(string(schema.Get("type")), `"`+name+`"`)
}

// typesOf returns a "type" that covers these values.
func typesOf(values []jsontext.Value) jsontext.Value {
	names := map[jsontext.Kind]string{'"': "string", '0': "number", 't': "boolean", 'f': "boolean",
		'n': "null", '{': "object", '[': "array"}
	var types []jsontext.Value
	for _, value := range values {
		if name := rawjson.Quote(names[value.Kind()]); !slices.ContainsFunc(types,
			func(t jsontext.Value) bool { return string(t) == string(name) }) {
			types = append(types, name)
		}
	}
	if len(types) == 1 {
		return types[0]
	}
	return rawjson.Array(types...)
}
