// Package answer enforces a caller's JSON Schema: it compiles the schema, adapts
// a copy for agy, finds the answer in a turn, validates it and explains a refusal.
package answer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

const (
	maxSchemaBytes = 256 << 10
	maxSchemaDepth = 128
	// Compiling gets the budget of an answer of this size.
	compileAllowance = 1 << 20

	// base is the schema's own address. Nothing can be loaded from it.
	base = "mem://caller/schema.json"
)

// Schema is a compiled schema. It is safe for concurrent use.
type Schema struct {
	source jsontext.Value // as the caller wrote it, less white space
	doc    map[string]any
	root   node
	top    []node // the root, and all that it applies to the whole value
	budget *budget
}

// Compile checks a schema and prepares it for use.
func Compile(source []byte) (*Schema, *fault.Error) {
	s := &Schema{source: jsontext.Value(source).Clone(), budget: &budget{}}
	if err := s.source.Format(jsontext.PreserveRawStrings(true)); err != nil {
		return nil, invalid("is not JSON: %s", locate(source, err)).
			WithHint("Write strict JSON, with no comments or trailing commas. Save a file as UTF-8, or as UTF-16 with a byte order mark.")
	}
	if len(s.source) > maxSchemaBytes {
		return nil, invalid("is %d bytes without white space, and the limit is %d", len(s.source), maxSchemaBytes)
	}
	doc, problem := decode(s.source, maxSchemaDepth)
	if problem != nil {
		return nil, invalid("is over a limit at %s", problem)
	}
	if s.doc, _ = doc.(map[string]any); s.doc == nil {
		return nil, invalid("must be a JSON object, not %s", show(doc))
	}
	if names := slices.Sorted(maps.Keys(s.doc)); len(names) > 0 && !slices.ContainsFunc(names, isKeyword) {
		return nil, invalid("has no JSON Schema keyword among its keys (%s), so it would accept anything", quoteAll(names)).
			WithHint(`This looks like an example of the answer. Describe it instead: {"type":"object","properties":{%[1]s:{"type":"string"}},"required":[%[1]s]}`, show(names[0]))
	}
	var outline outline
	if err := outline.add("", s.doc); err != nil {
		return nil, invalid("is too large: %v", err)
	}

	// The compiler cannot be stopped. The outline's limits see to it that one we
	// walk away from ends within seconds.
	outcome := make(chan *fault.Error, 1)
	go func() {
		var failure *fault.Error
		if overrun := s.budget.spend(compileAllowance, func() { failure = s.compile(&outline) }); overrun != nil {
			failure = invalid("does not compile: %v", overrun)
		}
		outcome <- failure
	}()
	select {
	case failure := <-outcome:
		if failure != nil {
			return nil, failure
		}
		return s, nil
	case <-time.After(timeFor(compileAllowance)):
		return nil, invalid("does not compile: %v", errOutOfTime)
	}
}

func (s *Schema) compile(outline *outline) *fault.Error {
	compiler, root, err := s.compileAs(jsonschema.Draft2020)
	if err != nil {
		return s.explainCompile(err)
	}
	s.root, s.top = root, slices.Collect(maps.Keys(reach([]node{root}, inPlace)))
	if err := bound(root, outline.settle(compiler), s.budget); err != nil {
		return invalid("%v", err)
	}
	return nil
}

// compileAs compiles the schema, as fallback if it names no draft itself.
func (s *Schema) compileAs(fallback *jsonschema.Draft) (*jsonschema.Compiler, node, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(fallback)
	compiler.UseLoader(nil) // the default one reads local files
	compiler.AssertFormat()
	compiler.UseRegexpEngine(patternEngine(s.budget))
	if err := compiler.AddResource(base, s.doc); err != nil {
		return nil, nil, err
	}
	root, err := compiler.Compile(base)
	return compiler, root, err
}

func (s *Schema) explainCompile(err error) *fault.Error {
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return invalid("refers to %s, which is outside it", relative(outside.URL)).
			WithHint("Nothing is loaded from files or the network. Copy what it needs into $defs. $schema must name draft 4, 6, 7, 2019-09 or 2020-12.")
	}
	malformed, ok := errors.AsType[*jsonschema.SchemaValidationError](err)
	if !ok {
		return invalid("does not compile: %s", relative(err.Error()))
	}
	at := fragment(malformed.URL)
	violations, _ := explain(malformed.Err, lookup(s.doc, slices.Collect(at.Tokens())))
	lines := make([]string, len(violations))
	for i, v := range violations {
		v.Path = string(at) + v.Path
		lines[i] = v.String()
	}
	failure := invalid("is malformed at %s", strings.Join(lines, "; "))
	if _, named := s.doc["$schema"]; !named {
		for _, older := range []*jsonschema.Draft{jsonschema.Draft7, jsonschema.Draft4} {
			if _, _, err := s.compileAs(older); err == nil {
				return failure.WithHint(`This is an older draft's syntax, and the default is 2020-12. Add "$schema": "%s#".`, older)
			}
		}
	}
	return failure
}

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.InvalidSchema, "the schema "+format, args...)
}

// relative hides our made-up base address, which would mean nothing to the caller.
func relative(s string) string {
	return text.Clip(strings.NewReplacer(base, "", "mem://caller/", "").Replace(s), 1000)
}

// locate describes a JSON syntax error by its line and column.
func locate(source []byte, err error) string {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err.Error()
	}
	before := string(source[:min(int(syntax.ByteOffset), len(source))])
	column := len([]rune(before[strings.LastIndexByte(before, '\n')+1:])) + 1
	return fmt.Sprintf("line %d, column %d: %v", strings.Count(before, "\n")+1, column, syntax.Err)
}

// keywords are those of drafts 4 to 2020-12.
var keywords = strings.Fields(`
	$anchor $comment $defs $dynamicAnchor $dynamicRef $id $recursiveAnchor $recursiveRef $ref $schema
	$vocabulary additionalItems additionalProperties allOf anyOf const contains contentEncoding
	contentMediaType contentSchema default definitions dependencies dependentRequired dependentSchemas
	deprecated description else enum examples exclusiveMaximum exclusiveMinimum format id if items
	maxContains maxItems maxLength maxProperties maximum minContains minItems minLength minProperties
	minimum multipleOf not oneOf pattern patternProperties prefixItems properties propertyNames readOnly
	required then title type unevaluatedItems unevaluatedProperties uniqueItems writeOnly`)

func isKeyword(name string) bool { return slices.Contains(keywords, name) }
