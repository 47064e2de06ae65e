package answer

import (
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Compiling takes time quadratic in the number of subschemas and stores each
// one's pointer, and 256 KiB of `{},` or one long name is far too much of either.
const (
	maxSubschemas   = 12_000
	maxPointerBytes = 4 << 20
)

// outline is what one pass over a schema document learns before it is compiled.
// A $ref can point anywhere, so every object and boolean counts as a subschema.
type outline struct {
	subschemas, pointerBytes int

	dynamicAnchors []jsontext.Pointer
	hugeCounts     []jsontext.Pointer
}

// counts are the keywords that the validator keeps in an int, where 2^64 would wrap to 0.
var counts = map[string]func(node) *int{
	"minLength":     func(s node) *int { return s.MinLength },
	"maxLength":     func(s node) *int { return s.MaxLength },
	"minItems":      func(s node) *int { return s.MinItems },
	"maxItems":      func(s node) *int { return s.MaxItems },
	"minContains":   func(s node) *int { return s.MinContains },
	"maxContains":   func(s node) *int { return s.MaxContains },
	"minProperties": func(s node) *int { return s.MinProperties },
	"maxProperties": func(s node) *int { return s.MaxProperties },
}

func (o *outline) add(at jsontext.Pointer, value any) error {
	o.pointerBytes += len(at)
	if o.pointerBytes > maxPointerBytes {
		return fmt.Errorf("the JSON pointers to its parts add up to over %d bytes", maxPointerBytes)
	}
	switch value := value.(type) {
	case bool:
		o.subschemas++
	case string:
		if strings.HasSuffix(string(at), "/$dynamicAnchor") {
			o.dynamicAnchors = append(o.dynamicAnchors, at)
		}
	case json.Number:
		if n, _ := value.Float64(); n > math.MaxInt32 && counts[at.LastToken()] != nil {
			o.hugeCounts = append(o.hugeCounts, at)
		}
	case []any:
		for i, item := range value {
			if err := o.add(at.AppendToken(strconv.Itoa(i)), item); err != nil {
				return err
			}
		}
	case map[string]any:
		o.subschemas++
		for name, member := range value {
			if err := o.add(at.AppendToken(name), member); err != nil {
				return err
			}
		}
	}
	if o.subschemas > maxSubschemas {
		return fmt.Errorf("it has over %d objects and booleans", maxSubschemas)
	}
	return nil
}

// settle corrects the huge counts in the compiled schema. It returns the targets
// of dynamic references, which cannot be reached by walking from the root.
func (o *outline) settle(compiler *jsonschema.Compiler) (anchored []node) {
	owner := func(keyword jsontext.Pointer) (node, bool) {
		s, err := compiler.Compile(base + "#" + url.PathEscape(string(keyword.Parent())))
		return s, err == nil // If it does not compile, it was data and not a schema.
	}
	for _, at := range o.hugeCounts {
		if s, ok := owner(at); ok {
			if count := counts[at.LastToken()](s); count != nil {
				*count = math.MaxInt32 // That is still more than any answer can hold.
			}
		}
	}
	for _, at := range o.dynamicAnchors {
		if s, ok := owner(at); ok {
			anchored = append(anchored, s)
		}
	}
	return anchored
}

// Fragment returns the JSON pointer in a schema's address.
func Fragment(address string) jsontext.Pointer {
	_, escaped, _ := strings.Cut(address, "#")
	pointer, _ := url.PathUnescape(escaped)
	return jsontext.Pointer(pointer)
}
