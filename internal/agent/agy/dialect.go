package agy

import (
	"regexp/syntax"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// extraKeys are arguments that agy adds to every tool, its finish tool included.
var extraKeys = []string{"toolAction", "toolSummary"}

// inverting keywords can turn a looser subschema into a stricter whole: without its
// pattern, {"not": {"pattern": ...}} refuses everything. Once any rule moves, so do they.
var inverting = []string{"not", "if", "then", "else", "oneOf", "maxContains", "unevaluatedItems",
	"unevaluatedProperties"}

// dialect returns a copy of a schema that agy accepts. Rules that agy refuses move into
// descriptions, so the copy accepts whatever the original does. It never judges an answer.
func dialect(schema *answer.Schema) (_ jsontext.Value, wrapped bool) {
	schema, wrapped = schema.AsObject()
	adapted, moved := adapt(schema.Source, false)
	if moved {
		adapted, _ = adapt(schema.Source, true)
	}
	return adapted, wrapped
}

// adapt moves the refused rules, and the inverting ones too if loosening is set.
func adapt(source jsontext.Value, loosening bool) (adapted jsontext.Value, movedAny bool) {
	adapted = answer.Rewrite(source, func(_ jsontext.Pointer, original rawjson.Object) (rawjson.Object, bool) {
		var kept, moved rawjson.Object
		for _, m := range original {
			switch {
			case m.Name == "oneOf" && loosening && original.Get("anyOf") == nil:
				kept = append(kept, rawjson.Member{Name: "anyOf", Value: m.Value})
				moved = append(moved, rawjson.Member{Name: "oneOf", Value: rawjson.Quote("exactly one of anyOf")})
			case isRefused(m, original) || loosening && dependsOnMoved(m):
				moved = append(moved, m)
			default:
				kept = append(kept, m)
			}
		}
		movedAny = movedAny || moved != nil
		return answer.InWords(kept, moved), true
	})
	return adapted, movedAny
}

func isRefused(m rawjson.Member, siblings rawjson.Object) bool {
	switch m.Name {
	case "pattern":
		return !isRE2(rawjson.Unquote(m.Value))
	case "patternProperties", "additionalProperties": // The second depends on the first.
		return slices.ContainsFunc(rawjson.Members(siblings.Get("patternProperties")), func(p rawjson.Member) bool {
			return !isRE2(p.Name)
		})
	case "enum": // The model's API takes only strings that are not empty.
		return slices.ContainsFunc(rawjson.Elements(m.Value), func(v jsontext.Value) bool {
			return rawjson.Unquote(v) == ""
		})
	case "format": // These are our own.
		return answer.IsEvidence(rawjson.Unquote(m.Value))
	case "$recursiveRef": // It can only point at the root, which may now be a wrapper.
		return true
	case "if": // Nobody has seen agy take one, and the built-in review schema must not be refused.
		return true
	}
	return false
}

// dependsOnMoved reports whether a keyword is an inverting one, or refers to a part that may have moved.
func dependsOnMoved(m rawjson.Member) bool {
	if !answer.IsReference(m) {
		return slices.Contains(inverting, m.Name)
	}
	return slices.ContainsFunc(slices.Collect(answer.Fragment(rawjson.Unquote(m.Value)).Tokens()),
		func(token string) bool {
			return slices.Contains(inverting, token) || token == "patternProperties" || token == "additionalProperties"
		})
}

// differsInRE2 matches syntax that RE2 accepts with a narrower meaning than ECMA-262 gives it.
var differsInRE2 = text.Pattern(`\\[sSAzQ]|\[:|\[\^?\]`)

func isRE2(pattern string) bool {
	_, err := syntax.Parse(pattern, syntax.Perl) // To compile it would spell out every repetition.
	return err == nil && !differsInRE2().MatchString(pattern)
}
