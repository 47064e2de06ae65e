package answer

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"unsafe"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// patchLibrary mends the few things that the library gets wrong, and makes recursive unions
// fast. The library still checks every keyword: we only add to its checks, or call them.
func (v *validator) patchLibrary(anchored []node) error {
	nodes := slices.Collect(maps.Keys(reach(append(anchored, v.root), subschemas)))
	var unevaluated []node
	dynamic := false
	for _, n := range nodes {
		if n.Ref != nil && n.DraftVersion < 2019 {
			// These drafts ignore a $ref's siblings, but the library compiles these ones.
			n.Const, n.Contains, n.PropertyNames, n.If, n.Then, n.Else = nil, nil, nil, nil, nil, nil
		}
		if n.UnevaluatedProperties != nil || n.UnevaluatedItems != nil {
			unevaluated = append(unevaluated, n)
		}
		v.size++
		if n.Enum != nil {
			v.size += len(n.Enum.Values)
		}
		if n.Format != nil && IsEvidence(n.Format.Name) {
			v.formats = append(v.formats, n.Format.Name)
		}
		dynamic = dynamic || n.DynamicRef != nil || n.RecursiveRef != nil
	}
	v.formats = slices.Compact(slices.Sorted(slices.Values(v.formats)))
	if !dynamic && loops(v.root) {
		return errors.New("refers back to itself without ever looking inside the value")
	}
	v.names = topNames(v.root)

	// A reference's outcome can be remembered unless it depends on how it was
	// reached, or an `unevaluated` keyword needs to know what it looked at.
	contextual, watched := dynamic || loops(nodes...), reach(unevaluated, inPlace)
	for _, n := range nodes {
		n.Format = strictFormat(n.Format)
		if n.Ref != nil && !contextual && !watched[n] {
			n.Ref, n.Extensions = nil, append(n.Extensions, rememberedRef{n.Ref, &v.memory})
		}
		if n.PropertyNames != nil {
			n.PropertyNames, n.Extensions = nil, append(n.Extensions, propertyNames{n.PropertyNames})
		}
	}
	return nil
}

// memory holds the outcomes of references during one validation.
type memory struct {
	followed int
	outcomes map[visit]error
}

// visit is one object or array, known by its address, meeting one subschema.
type visit struct {
	schema node
	value  unsafe.Pointer
}

// worthRemembering counts the references that an outcome took. To keep every cheap
// one would take more memory than the answer.
const worthRemembering = 8

// rememberedRef is $ref, but judges a large object or array once. Otherwise every branch
// of a recursive union judges the whole subtree again, which is exponential in depth.
type rememberedRef struct {
	target node
	memory *memory
}

func (r rememberedRef) Validate(ctx *jsonschema.ValidatorContext, value any) {
	m, v := r.memory, reflect.ValueOf(value)
	m.followed++
	if v.Kind() != reflect.Map && (v.Kind() != reflect.Slice || v.Len() == 0) {
		ctx.AddErr(ctx.Validate(r.target, value, nil))
		return
	}
	key := visit{r.target, v.UnsafePointer()}
	err, known := m.outcomes[key]
	if !known {
		before := m.followed
		err = ctx.Validate(r.target, value, nil)
		// Under `not` and `if` a failure comes without its reason, which we may need later.
		failure, failed := errors.AsType[*jsonschema.ValidationError](err)
		if m.followed-before > worthRemembering && (!failed || failure.ErrorKind != nil) {
			m.outcomes[key] = err
		}
	}
	ctx.AddErr(err)
}

// propertyNames reports the right path. The library's own keeps a slice that it later overwrites.
type propertyNames struct{ names node }

func (p propertyNames) Validate(ctx *jsonschema.ValidatorContext, value any) {
	properties, _ := value.(map[string]any)
	for name := range properties {
		if err, failed := errors.AsType[*jsonschema.ValidationError](ctx.Validate(p.names, name,
			[]string{name})); failed {
			ctx.AddErrors([]*jsonschema.ValidationError{err}, &kind.PropertyNames{Property: name})
		}
	}
}
