package answer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/rawjson"
)

// The keywords of drafts 4 to 2020-12: those that can refuse a value by themselves, and the rest.
var (
	asserting = strings.Fields(`
		$dynamicRef $recursiveRef $ref additionalProperties allOf anyOf const contains dependencies
		dependentRequired dependentSchemas enum exclusiveMaximum exclusiveMinimum if items maxItems maxLength
		maxProperties maximum minItems minLength minProperties minimum multipleOf not oneOf pattern
		patternProperties prefixItems properties propertyNames required type unevaluatedItems
		unevaluatedProperties uniqueItems`)
	keywords = append(strings.Fields(`
		$anchor $comment $defs $dynamicAnchor $id $recursiveAnchor $schema $vocabulary additionalItems contentEncoding
		contentMediaType contentSchema default definitions deprecated description else examples format id maxContains
		minContains readOnly then title writeOnly`), asserting...)
)

// notASchema refuses a document that only looks like a schema, and so would accept
// anything: an example of the answer, or a provider's envelope.
func notASchema(source jsontext.Value, hasKnownFormat bool) *fault.Error {
	doc := rawjson.Members(source)
	var unknown []string
	asserts := hasKnownFormat
	for _, m := range doc {
		asserts = asserts || slices.Contains(asserting, m.Name) && !saysNothing(m)
		// Draft 4's id is an address. Anything else there is the id in an example.
		if !isKeyword(m) || m.Name == "id" && !strings.ContainsAny(rawjson.Unquote(m.Value), "/:#.") {
			unknown = append(unknown, m.Name)
		}
	}
	inside := schemaInside(doc, 3)
	switch {
	case doc.Get("$schema") != nil || unknown == nil:
		return nil
	case isAPIDescription(doc):
		return invalid("is a whole API description, which would accept anything").
			WithHint("Name one of its schemas, as in openapi.yaml#/components/schemas/Ticket.")
	case inside != "" && (!asserts || isEnvelopeType(doc)):
		return invalid("is an envelope, or lacks a level: its keys (%s) are no JSON Schema keywords, "+
			"but %q holds a schema", quoteAll(unknown), inside).
			WithHint(`Pass only the value of %q. If that is a property of the answer, put it under "properties".`,
				inside)
	case !asserts:
		return invalid("has keys that are no JSON Schema keywords (%s) and asserts nothing, "+
			"so it would accept anything", quoteAll(unknown)).
			WithHint(`This looks like an example of the answer. Describe it instead: `+
				`{"type":"object","properties":{%[1]s:{"type":"string"}},"required":[%[1]s]}`, show(unknown[0]))
	}
	return nil
}

func isKeyword(m rawjson.Member) bool { return slices.Contains(keywords, m.Name) }

// saysNothing reports whether a keyword that could refuse a value has been given nothing to refuse it by.
func saysNothing(m rawjson.Member) bool {
	switch m.Name {
	case "const", "enum", "not", "contains":
		return false
	case "items", "additionalProperties":
		if m.Value.Kind() == 't' || m.Value.Kind() == '{' && !slices.ContainsFunc(rawjson.Members(m.Value), isKeyword) {
			return true
		}
	}
	return string(m.Value) == "{}" || string(m.Value) == "[]"
}

func isEnvelopeType(doc rawjson.Object) bool {
	return slices.Contains([]string{"function", "json_schema", "custom"}, rawjson.Unquote(doc.Get("type")))
}

// schemaInside returns the dotted path of an unknown key that holds a schema, or "".
func schemaInside(doc rawjson.Object, depth int) string {
	for _, m := range doc {
		inner := rawjson.Members(m.Value)
		if depth == 0 || inner == nil || isKeyword(m) && m.Name != "format" {
			continue
		}
		if !isEnvelopeType(inner) && (inner.Get("type") != nil || inner.Get("properties") != nil) {
			return m.Name
		}
		if deeper := schemaInside(inner, depth-1); deeper != "" {
			return m.Name + "." + deeper
		}
	}
	return ""
}

// misspellings warns of unknown keys that are nearly keywords, since their rules are not enforced.
func misspellings(source jsontext.Value) (warnings []string) {
	const maxWarnings = 5
	foreign := map[jsontext.Pointer]bool{}
	Rewrite(source, func(at jsontext.Pointer, schema rawjson.Object) (rawjson.Object, bool) {
		if foreign[at] || foreign[at.Parent()] {
			return schema, false
		}
		for _, m := range schema {
			if isKeyword(m) {
				continue
			}
			foreign[at.AppendToken(m.Name)] = true // What it holds need not be a schema.
			if meant := nearestKeyword(m.Name); meant != "" && len(warnings) < maxWarnings {
				warnings = append(warnings, fmt.Sprintf("the schema's %s at #%s is no keyword, "+
					"so it is not enforced; did you mean %q?", show(m.Name), relative(string(at)), meant))
			}
		}
		return schema, true
	})
	return warnings
}

var dropPunctuation = strings.NewReplacer("_", "", "-", "", " ", "", "$", "")

func nearestKeyword(name string) string {
	if len(name) > 30 || strings.HasPrefix(name, "x-") || name == "example" { // OpenAPI has the last two.
		return ""
	}
	plain := func(s string) string { return strings.ToLower(dropPunctuation.Replace(s)) }
	letters := func(s string) []byte { return slices.Sorted(slices.Values([]byte(s))) }
	name = plain(name)
	nearest, least := "", 3
	for _, keyword := range keywords {
		word := plain(keyword)
		// A short word is near many others, so it is allowed fewer edits. A swap counts as two.
		allowed := min(len(word)/4, 2)
		if len(word) >= 4 && slices.Equal(letters(name), letters(word)) {
			allowed = 2
		}
		if distance := levenshtein.ComputeDistance(name, word); distance <= allowed && distance < least {
			nearest, least = keyword, distance
		}
	}
	return nearest
}
