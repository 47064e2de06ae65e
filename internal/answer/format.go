package answer

import (
	"errors"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// oversights finds what the validator's format checks let through, such as the
// "URI" `Note: none found`.
var oversights = map[string]func(string) bool{
	"uri":           outsideURI,
	"uri-reference": outsideURI,
	"iri":           outsideIRI,
	"iri-reference": outsideIRI,
	"email":         func(s string) bool { return strings.HasPrefix(s, "@") },
}

func outsideIRI(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || strings.ContainsRune("\"<>\\^`{|}", r) })
}

func outsideURI(s string) bool {
	return outsideIRI(s) || strings.ContainsFunc(s, func(r rune) bool { return r > '~' })
}

var errCharacter = errors.New("a character is out of place")

func strictFormat(format *jsonschema.Format) *jsonschema.Format {
	if format == nil || oversights[format.Name] == nil {
		return format
	}
	return &jsonschema.Format{Name: format.Name, Validate: func(value any) error {
		if s, ok := value.(string); ok && oversights[format.Name](s) {
			return errCharacter
		}
		return format.Validate(value)
	}}
}
