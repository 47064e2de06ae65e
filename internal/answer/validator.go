package answer

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

// base is the schema's own address. Nothing can be loaded from it.
const base = "mem://caller/schema.json"

// validator is a compiled schema. Nothing here limits its work.
type validator struct {
	root node
	// size counts the subschemas and enum values, which one value may each have to meet.
	size           int
	names, formats []string

	mu     sync.Mutex // The memory and the ledger serve one validation at a time.
	memory memory
	ledger ledger
}

// compileError is a schema's fault, and whether another document could mend it.
type compileError struct {
	*fault.Error
	refersOutside bool
}

func newValidator(source jsontext.Value) (*validator, *compileError) {
	value, _ := decode(source, maxAnswerDepth)
	doc, isObject := value.(map[string]any)
	if !isObject {
		return nil, &compileError{Error: invalid("must be a JSON object, not %s", show(value))}
	}
	var outline outline
	if err := outline.add("", doc); err != nil {
		return nil, &compileError{Error: invalid("is too large: %v", err)}
	}
	v := &validator{}
	compiler, root, err := compileAs(doc, jsonschema.Draft2020, v.ledger.formats()...)
	if mistake := notASchema(source, root != nil && root.Format != nil); mistake != nil {
		return nil, &compileError{Error: mistake}
	}
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return nil, &compileError{invalid("refers to %s, which is outside it", relative(outside.URL)).
			WithHint("Nothing is loaded from the network, and only a schema file may refer to other files. " +
				"$schema must name draft 4, 6, 7, 2019-09 or 2020-12."), true}
	} else if err != nil {
		return nil, &compileError{Error: explainCompile(doc, err)}
	}
	v.root = root
	if err := v.patchLibrary(outline.settle(compiler)); err != nil {
		return nil, &compileError{Error: invalid("%v", err)}
	}
	return v, nil
}

// compileAs compiles the schema, as fallback if it names no draft itself.
func compileAs(
	doc map[string]any, fallback *jsonschema.Draft, formats ...*jsonschema.Format,
) (*jsonschema.Compiler, node, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(fallback)
	compiler.UseLoader(nil) // The default one reads local files.
	compiler.AssertFormat()
	for _, format := range formats {
		compiler.RegisterFormat(format)
	}
	compiler.UseRegexpEngine(patternEngine())
	if err := compiler.AddResource(base, doc); err != nil {
		return nil, nil, err
	}
	root, err := compiler.Compile(base)
	return compiler, root, err
}

func (v *validator) validate(value any, known map[Claim]string) (o outcome) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.memory.outcomes, v.ledger = map[visit]error{}, ledger{known, map[Claim]bool{}}
	defer func() { v.memory.outcomes, v.ledger = nil, ledger{} }()
	if err := v.root.Validate(value); err != nil {
		o.Violations, o.More = explain(err, value)
	}
	o.Assumed = v.ledger.sortedAssumptions()
	return o
}

// topNames lists the properties that the schema names for the whole value.
func topNames(root node) (names []string) {
	for n := range reach([]node{root}, inPlace) {
		names = append(slices.AppendSeq(names, maps.Keys(n.Properties)), n.Required...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func explainCompile(doc map[string]any, err error) *fault.Error {
	malformed, ok := errors.AsType[*jsonschema.SchemaValidationError](err)
	if !ok {
		return invalid("does not compile: %s", relative(err.Error()))
	}
	at := Fragment(malformed.URL)
	violations, _ := explain(malformed.Err, lookup(doc, slices.Collect(at.Tokens())))
	lines := make([]string, len(violations))
	for i, v := range violations {
		v.Path = string(at) + v.Path
		lines[i] = v.String()
	}
	failure := invalid("is malformed at %s", strings.Join(lines, "; "))
	if _, named := doc["$schema"]; !named {
		for _, older := range []*jsonschema.Draft{jsonschema.Draft7, jsonschema.Draft4} {
			if _, _, err := compileAs(doc, older); err == nil {
				return failure.WithHint(`This is an older draft's syntax, and the default is 2020-12. `+
					`Add "$schema": "%s#".`, older)
			}
		}
	}
	return failure
}

// relative hides our made-up base address, which would mean nothing to the caller.
func relative(s string) string {
	return text.Clip(strings.NewReplacer(base, "", "mem://caller/", "", "mem://caller", "").Replace(s), 1000)
}
