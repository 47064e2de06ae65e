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

// bound rewires a compiled schema so that validating with it is bounded, and fast
// for ordinary recursive schemas. What the schema accepts does not change.
func bound(root node, anchored []node, b *budget) error {
	nodes := slices.Collect(maps.Keys(reach(append(anchored, root), subschemas)))
	var unevaluated []node
	dynamic := false
	for _, n := range nodes {
		if n.Ref != nil && n.DraftVersion < 2019 {
			// These drafts ignore a $ref's siblings; the validator compiles these all the same.
			n.Const, n.Contains, n.PropertyNames, n.If, n.Then, n.Else = nil, nil, nil, nil, nil, nil
		}
		if n.UnevaluatedProperties != nil || n.UnevaluatedItems != nil {
			unevaluated = append(unevaluated, n)
		}
		dynamic = dynamic || n.DynamicRef != nil || n.RecursiveRef != nil
	}
	if !dynamic && loops(root) {
		return errors.New("refers back to itself without ever looking inside the value")
	}

	// A reference's outcome can be remembered unless it depends on how it was
	// reached, or an `unevaluated` keyword needs to know what it looked at.
	contextual, watched := dynamic || loops(nodes...), reach(unevaluated, inPlace)
	for _, n := range nodes {
		meter(n, b)
		if n.Ref != nil && !contextual && !watched[n] {
			extend(n, remembered(n.Ref, b))
			n.Ref = nil
		}
		if n.UniqueItems {
			extend(n, uniqueItems)
			n.UniqueItems = false
		}
		if n.PropertyNames != nil {
			extend(n, propertyNames(n.PropertyNames))
			n.PropertyNames = nil
		}
	}
	return nil
}

// mismatch carries another keyword's failure out through the format hook.
type mismatch struct{ kind jsonschema.ErrorKind }

func (mismatch) Error() string { return "mismatch" }

// meter charges the budget each time n is applied. The earliest hook is the format
// check, so the keywords that the validator tries before it move into the hook too.
func meter(n node, b *budget) {
	var checks []func(any) error
	require := func(holds func(any) bool, otherwise jsonschema.ErrorKind) {
		var failure error = mismatch{otherwise}
		checks = append(checks, func(value any) error {
			if holds(value) {
				return nil
			}
			return failure
		})
	}
	if n.Bool != nil && !*n.Bool {
		require(oneOf(), &kind.FalseSchema{})
	}
	if n.Types != nil {
		names := n.Types.ToStrings()
		require(func(value any) bool {
			return slices.ContainsFunc(names, func(name string) bool { return hasType(value, name) })
		}, &kind.Type{Want: names})
	}
	if n.Const != nil {
		require(oneOf(*n.Const), &kind.Const{Want: *n.Const})
	}
	if n.Enum != nil {
		require(oneOf(n.Enum.Values...), &kind.Enum{Want: n.Enum.Values})
	}
	hook := &jsonschema.Format{}
	if n.Format != nil {
		checks = append(checks, strictFormat(n.Format))
		hook.Name = n.Format.Name
	}
	hook.Validate = func(value any) error {
		b.step()
		for _, check := range checks {
			if err := check(value); err != nil {
				return err
			}
		}
		return nil
	}
	n.Bool, n.Types, n.Const, n.Enum, n.Format = nil, nil, nil, nil, hook
}

func oneOf(allowed ...any) func(any) bool {
	keys := make(map[string]bool, len(allowed))
	for _, value := range allowed {
		keys[string(appendKey(nil, value))] = true
	}
	return func(value any) bool { return keys[string(appendKey(nil, value))] }
}

// extension is a keyword of our own.
type extension func(ctx *jsonschema.ValidatorContext, value any)

func (e extension) Validate(ctx *jsonschema.ValidatorContext, value any) { e(ctx, value) }

func extend(n node, e extension) { n.Extensions = append(n.Extensions, e) }

// visit is one object or array, known by its address, meeting one subschema.
type visit struct {
	schema node
	value  unsafe.Pointer
}

// worthRemembering is in steps. To keep every cheap outcome would take more memory than the answer.
const worthRemembering = 64

// remembered is $ref, but judges a large object or array once. Otherwise every branch
// of a recursive union judges the whole subtree again, which is exponential in depth.
func remembered(target node, b *budget) extension {
	return func(ctx *jsonschema.ValidatorContext, value any) {
		v := reflect.ValueOf(value)
		if v.Kind() != reflect.Map && (v.Kind() != reflect.Slice || v.Len() == 0) {
			ctx.AddErr(ctx.Validate(target, value, nil))
			return
		}
		key := visit{target, v.UnsafePointer()}
		err, known := b.outcomes[key]
		if !known {
			before := b.steps
			err = ctx.Validate(target, value, nil)
			// Under `not` and `if` a failure comes without its reason, which we may need later.
			failure, failed := errors.AsType[*jsonschema.ValidationError](err)
			if b.steps-before > worthRemembering && (!failed || failure.ErrorKind != nil) {
				b.outcomes[key] = err
			}
		}
		ctx.AddErr(err)
	}
}

// uniqueItems is linear. The validator's hash ignores signs and nesting, so its own can be quadratic.
func uniqueItems(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	seen := make(map[string]int, len(items))
	for i, item := range items {
		key := string(appendKey(nil, item))
		if first, again := seen[key]; again {
			ctx.AddError(&kind.UniqueItems{Duplicates: [2]int{first, i}})
			return
		}
		seen[key] = i
	}
}

// propertyNames reports the right path. The validator's own keeps a slice that it later overwrites.
func propertyNames(names node) extension {
	return func(ctx *jsonschema.ValidatorContext, value any) {
		properties, _ := value.(map[string]any)
		for name := range properties {
			if err, failed := errors.AsType[*jsonschema.ValidationError](ctx.Validate(names, name, []string{name})); failed {
				ctx.AddErrors([]*jsonschema.ValidationError{err}, &kind.PropertyNames{Property: name})
			}
		}
	}
}
