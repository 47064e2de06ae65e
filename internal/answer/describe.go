package answer

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"agy-bridge/internal/text"
)

// maxChoices is more than fit in one message.
const maxChoices = 50

// describe says what was found and what is wanted.
func (p problem) describe(found any) string {
	want := func(format string, args ...any) string {
		return "found " + show(found) + ", want " + fmt.Sprintf(format, args...)
	}
	count := func(got int, unit, limit string, wanted int) string {
		return fmt.Sprintf("found %d %s, want %s %d", got, unit, limit, wanted)
	}
	switch k := p.kind.(type) {
	case *kind.Type, *kind.Enum, *kind.Const:
		return want("%s", strings.Join(choices(append([]jsonschema.ErrorKind{k}, p.others...)), " or "))
	case *kind.FalseSchema:
		return want("nothing here")
	case *kind.Not:
		return want("a value that #%s/not does not match", Fragment(p.schema))
	case *kind.OneOf:
		return want(`a match for exactly one "oneOf" branch, but it matches %d and %d`,
			k.Subschemas[0], k.Subschemas[1])
	case *kind.Format:
		return want("%s", wantedOf(k.Want, k.Err))
	case *kind.Pattern:
		return want("a match for %s", k.Want)
	case *kind.MinLength:
		return count(k.Got, "characters", "at least", k.Want)
	case *kind.MaxLength:
		return count(k.Got, "characters", "at most", k.Want)
	case *kind.Minimum:
		return want("at least %s", decimal(k.Want))
	case *kind.Maximum:
		return want("at most %s", decimal(k.Want))
	case *kind.ExclusiveMinimum:
		return want("more than %s", decimal(k.Want))
	case *kind.ExclusiveMaximum:
		return want("less than %s", decimal(k.Want))
	case *kind.MultipleOf:
		return want("a multiple of %s", decimal(k.Want))
	case *kind.MinItems:
		return count(k.Got, "items", "at least", k.Want)
	case *kind.MaxItems:
		return count(k.Got, "items", "at most", k.Want)
	case *kind.AdditionalItems:
		return fmt.Sprintf("found %d items too many", k.Count)
	case *kind.UniqueItems:
		return fmt.Sprintf("found items %d and %d equal, want all different", k.Duplicates[0], k.Duplicates[1])
	case *kind.Contains:
		return count(0, `items that match "contains"`, "at least", 1)
	case *kind.MinContains:
		return count(len(k.Got), `items that match "contains"`, "at least", k.Want)
	case *kind.MaxContains:
		return count(len(k.Got), `items that match "contains"`, "at most", k.Want)
	case *kind.MinProperties:
		return count(k.Got, "properties", "at least", k.Want)
	case *kind.MaxProperties:
		return count(k.Got, "properties", "at most", k.Want)
	case *kind.Required:
		return "missing required " + quoteAll(k.Missing)
	case *kind.Dependency:
		return fmt.Sprintf("missing %s, required with %s", quoteAll(k.Missing), show(k.Prop))
	case *kind.DependentRequired:
		return fmt.Sprintf("missing %s, required with %s", quoteAll(k.Missing), show(k.Prop))
	case *kind.AdditionalProperties:
		return "found " + quoteAll(slices.Sorted(slices.Values(k.Properties))) + ", want only the schema's properties"
	case *kind.PropertyNames:
		return fmt.Sprintf("in the property name %s: %s", show(k.Property), p.cause.describe(k.Property))
	case *kind.RefCycle:
		return "cannot be checked: the schema loops at " + relative(k.URL)
	default:
		return want("a value that satisfies %s", relative(p.schema))
	}
}

// choices lists the types and values on offer, each once.
func choices(offers []jsonschema.ErrorKind) (names []string) {
	add := func(name string) {
		if len(names) < maxChoices && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	literal := func(value any) {
		var encoded strings.Builder
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // It came from JSON.
		add(text.Clip(strings.TrimSpace(encoded.String()), maxViolationBytes/2))
	}
	for _, offer := range offers {
		switch offer := offer.(type) {
		case *kind.Type:
			for _, name := range offer.Want {
				add(name)
			}
		case *kind.Const:
			literal(offer.Want)
		case *kind.Enum:
			for _, value := range offer.Want[:min(len(offer.Want), maxChoices)] {
				literal(value)
			}
		}
	}
	if names == nil {
		return []string{"nothing here"}
	}
	return names
}

// decimal writes a bound exactly, which is possible because it was read from a decimal.
func decimal(r *big.Rat) string {
	digits, _ := r.FloatPrec()
	return text.Clip(r.FloatString(digits), 48)
}
