package answer

import (
	"bytes"
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/text"
)

// document is one schema file.
type document struct {
	path string
	top  rawjson.Object
	// parts remembers what each pointer leads to, so that a large file is split once.
	parts map[jsontext.Pointer]jsontext.Value
}

func newDocument(path string, source jsontext.Value) *document {
	return &document{paths.Resolve(path), rawjson.Members(source), map[jsontext.Pointer]jsontext.Value{"": source}}
}

// find returns what a fragment names, a JSON pointer or an anchor, or nil.
func (d *document) find(fragment string) jsontext.Value {
	if fragment != "" && fragment[0] != '/' {
		var found jsontext.Value
		Rewrite(d.parts[""], func(_ jsontext.Pointer, schema rawjson.Object) (rawjson.Object, bool) {
			if rawjson.Unquote(schema.Get("$anchor")) == fragment ||
				rawjson.Unquote(schema.Get("$id")) == "#"+fragment {
				found = schema.JSON()
			}
			return schema, found == nil
		})
		return found
	}
	at := jsontext.Pointer(fragment)
	if d.parts[at] == nil {
		container := d.find(string(at.Parent()))
		for _, m := range rawjson.Members(container) {
			d.parts[at.Parent().AppendToken(m.Name)] = m.Value
		}
		if d.parts[at] == nil {
			d.parts[at] = rawjson.Child(container, at.LastToken())
		}
	}
	return d.parts[at]
}

// drafts are in order of age, and spelt as they appear in $schema.
var drafts = []string{"draft-04", "draft-06", "draft-07", "2019-09", "2020-12"}

// draft ranks the draft that a file names, or gives -1.
func (d *document) draft() int {
	return slices.IndexFunc(drafts, func(name string) bool {
		return strings.Contains(rawjson.Unquote(d.top.Get("$schema")), name)
	})
}

// target is a place that a reference leads to.
type target struct {
	*document
	fragment string
}

func (t target) String() string { return text.Clip(filepath.Base(t.path)+"#"+t.fragment, 200) }

// bundler copies each target into the root's $defs, and points the references there.
type bundler struct {
	allowed   Files
	documents map[string]*document
	targets   []target          // The first is the root.
	names     map[target]string // These are the keys in $defs.
	taken     map[string]bool
	// forwards holds the targets that are themselves a reference.
	forwards map[target]target
	err      error
}

// bundle returns one self-contained schema, for an agent that can open no other file.
func bundle(root *document, fragment string, allowed Files) (jsontext.Value, error) {
	if unescaped, err := url.PathUnescape(fragment); err == nil {
		fragment = unescaped
	}
	b := &bundler{
		allowed: allowed, documents: map[string]*document{root.path: root}, targets: []target{{root, fragment}},
		names: map[target]string{}, taken: map[string]bool{}, forwards: map[target]target{},
	}
	whole := b.copy(b.targets[0])
	var defs rawjson.Object
	for i, size := 1, len(whole); i < len(b.targets) && b.err == nil; i++ {
		defs = append(defs, rawjson.Member{Name: b.names[b.targets[i]], Value: b.copy(b.targets[i])})
		size += len(defs[i-1].Value)
		if size > maxSchemaBytes {
			return nil, invalid("is over %d bytes once all that it refers to is copied in", maxSchemaBytes)
		}
	}
	if b.err == nil {
		b.err = b.checkForwards()
	}
	if b.err != nil || whole.Kind() != '{' {
		return whole, b.err
	}
	schema := rawjson.Members(whole)
	if dialect := root.top.Get("$schema"); dialect != nil {
		schema = append(rawjson.Object{{Name: "$schema", Value: dialect}}, schema...)
	}
	if defs != nil {
		schema = append(schema, rawjson.Member{Name: "$defs", Value: defs.JSON()})
	}
	return schema.JSON(), nil
}

// checkForwards refuses references that go round in a circle, and a root that only leads
// to something that is no schema.
func (b *bundler) checkForwards() error {
	for _, start := range b.targets {
		for at, steps := b.forwards[start], 0; at.document != nil &&
			steps < len(b.forwards); at, steps = b.forwards[at], steps+1 {
			if at == start {
				return invalid("has a cycle of references that never reaches a rule, through %s", start)
			}
		}
	}
	for at := b.targets[0]; ; at = b.forwards[at] {
		source := at.find(at.fragment)
		if b.forwards[at].document == nil {
			if err := notASchema(source, rawjson.Members(source).Get("format") != nil); err != nil {
				return err
			}
			return nil
		}
		if slices.ContainsFunc(rawjson.Members(source),
			func(m rawjson.Member) bool { return m.Name != "$ref" && slices.Contains(asserting, m.Name) }) {
			return nil
		}
	}
}

// newerKeywords came after draft 7.
var newerKeywords = []string{"prefixItems", "unevaluatedItems", "unevaluatedProperties",
	"dependentRequired", "dependentSchemas", "minContains", "maxContains"}

func isAPIDescription(top rawjson.Object) bool {
	return top.Get("openapi") != nil || top.Get("swagger") != nil
}

func (b *bundler) fail(format string, args ...any) {
	if b.err == nil {
		b.err = invalid(format, args...)
	}
}

// copy returns a target with its references rewritten, and without what served only to find its parts.
func (b *bundler) copy(t target) jsontext.Value {
	source := t.find(t.fragment)
	if source == nil {
		b.fail("refers to %s, where there is nothing", t)
	}
	if t.top.Get("$schema") == nil { // The root's may name a draft, and then this would not be done later.
		source = applyNullable(source)
	}
	return Rewrite(source, func(at jsontext.Pointer, schema rawjson.Object) (rawjson.Object, bool) {
		id, _, _ := strings.Cut(rawjson.Unquote(schema.Get("$id")), "#")
		nestedID := id != "" && (at != "" || t.fragment != "") && bytes.Contains(schema.JSON(), []byte(`"$ref":"#`))
		if nestedID || schema.Get("$dynamicRef") != nil || schema.Get("$recursiveRef") != nil {
			b.fail("cannot be put together from files, because %s%s has a dynamic reference, "+
				"or references inside a nested $id", t, at)
		}
		schema = schema.Without("$schema", "$id", "$anchor", "$defs", "definitions")
		if schema.Get("id").Kind() == '"' {
			schema = schema.Without("id")
		}
		if t.top.Get("$schema") != nil { // No draft has it, and the root may name none.
			schema = schema.Without("nullable")
		}
		root := b.targets[0]
		if isAPIDescription(t.top) || isAPIDescription(root.top) {
			schema = withNumericBounds(schema)
		}
		if isOld := root.draft() >= 0 && root.draft() < slices.Index(drafts, "2019-09"); isOld &&
			t.draft() < 0 && len(schema.Without(newerKeywords...)) < len(schema) {
			b.fail("refers to %s, which uses keywords of a newer draft than its own", t)
		}
		if reference := schema.Get("$ref"); reference.Kind() == '"' && b.err == nil {
			if to, ours := b.follow(t.document, rawjson.Unquote(reference)); ours {
				schema = schema.With("$ref", rawjson.Quote(b.address(to)))
				if at == "" {
					b.forwards[t] = to
				}
			}
		}
		return schema, true
	})
}

// withNumericBounds rewrites OpenAPI 3.0's "exclusiveMinimum": true as later drafts spell it.
func withNumericBounds(schema rawjson.Object) rawjson.Object {
	for flag, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if kind := schema.Get(flag).Kind(); kind == 't' && schema.Get(bound) != nil {
			schema = schema.With(flag, schema.Get(bound)).Without(bound)
		} else if kind == 't' || kind == 'f' {
			schema = schema.Without(flag)
		}
	}
	return schema
}

// follow finds a reference's target. A URL is not ours, and is left for the compiler to
// refuse, unless it lies beside the file's own $id, as the files then do on disk.
func (b *bundler) follow(from *document, reference string) (_ target, ours bool) {
	id := rawjson.Unquote(from.top.Get("$id"))
	if self, _, _ := strings.Cut(id, "#"); self != "" && strings.HasPrefix(reference+"#", self+"#") {
		reference = reference[len(self):]
	}
	address, err := url.Parse(strings.TrimPrefix(reference, id[:strings.LastIndex(id, "/")+1]))
	switch {
	case err != nil || address.Scheme != "" || address.Host != "":
		return target{}, false
	case address.Path == "":
		return target{from, address.Fragment}, true
	}
	path := filepath.FromSlash(address.Path)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(from.path), path)
	}
	path = paths.Resolve(path)
	if b.documents[path] == nil {
		content, err := b.allowed.read(path)
		if err != nil {
			b.err = unreadable(path, err)
			return target{}, false
		}
		source, problem := parseFile(path, content)
		if problem != nil {
			b.err = problem
			return target{}, false
		}
		b.documents[path] = newDocument(path, source)
		// An older draft would ignore the newer one's keywords, and so accept too much.
		if root := b.targets[0]; root.draft() >= 0 && b.documents[path].draft() > root.draft() {
			b.fail("refers to %q, whose $schema is a newer draft than its own", filepath.Base(path))
		}
	}
	return target{b.documents[path], address.Fragment}, true
}

var unsafeInName = text.Pattern(`[^\w-]+`)

// address returns the reference to a target in the bundle, which it adds if it is new.
func (b *bundler) address(t target) string {
	if t == b.targets[0] {
		return "#"
	}
	if b.names[t] == "" {
		stem := cmp.Or(t.fragment[strings.LastIndex(t.fragment, "/")+1:],
			strings.TrimSuffix(filepath.Base(t.path), filepath.Ext(t.path)))
		name := unsafeInName().ReplaceAllString(stem, "_")
		for name == "" || b.taken[name] {
			name += fmt.Sprintf("_%d", len(b.targets))
		}
		b.names[t], b.taken[name], b.targets = name, true, append(b.targets, t)
	}
	return "#/$defs/" + b.names[t]
}
