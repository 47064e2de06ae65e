package answer

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// node is a compiled subschema.
type node = *jsonschema.Schema

// inPlace lists the subschemas that n applies to the value itself.
func inPlace(n node) []node {
	found := slices.Concat([]node{n.Ref, n.RecursiveRef, n.Not, n.If, n.Then, n.Else}, n.AllOf, n.AnyOf, n.OneOf)
	if n.DynamicRef != nil {
		found = append(found, n.DynamicRef.Ref)
	}
	found = slices.AppendSeq(found, maps.Values(n.DependentSchemas))
	return withSchemas(found, slices.Collect(maps.Values(n.Dependencies))...)
}

// subschemas lists all that n applies, to the value or to its parts.
func subschemas(n node) []node {
	found := append(inPlace(n), n.PropertyNames, n.UnevaluatedProperties, n.Contains, n.Items2020, n.UnevaluatedItems)
	found = append(found, n.PrefixItems...)
	found = slices.AppendSeq(found, maps.Values(n.Properties))
	found = slices.AppendSeq(found, maps.Values(n.PatternProperties))
	return withSchemas(found, n.AdditionalProperties, n.Items, n.AdditionalItems)
}

// withSchemas adds those fields that hold schemas, and drops absent ones.
func withSchemas(found []node, fields ...any) []node {
	for _, field := range fields {
		switch field := field.(type) {
		case node:
			found = append(found, field)
		case []node:
			found = append(found, field...)
		}
	}
	return slices.DeleteFunc(found, func(n node) bool { return n == nil })
}

// reach returns the nodes that edges lead to from start, with start itself.
func reach(start []node, edges func(node) []node) map[node]bool {
	seen := map[node]bool{}
	for pending := slices.Clone(start); len(pending) > 0; {
		n := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if !seen[n] {
			seen[n] = true
			pending = append(pending, edges(n)...)
		}
	}
	return seen
}

// loops reports whether one of start leads back to a node without going into the value.
func loops(start ...node) bool {
	open := map[node]bool{} // A node is true while it is being visited, and false afterwards.
	var visit func(node) bool
	visit = func(n node) bool {
		if again, seen := open[n]; seen {
			return again
		}
		open[n] = true
		defer func() { open[n] = false }()
		return slices.ContainsFunc(inPlace(n), visit)
	}
	return slices.ContainsFunc(start, visit)
}
