package answer

import (
	"errors"
	"strings"

	"agy-bridge/internal/text"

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

// forms show what a format wants, where the validator's reason leaves that to be guessed. Of a
// time with no zone, for one, it says only that the text is too short.
var forms = map[string]string{
	"date-time":     "with seconds and a zone, as 2030-01-31T09:30:00Z or 2030-01-31T09:30:00+01:00",
	"time":          "with seconds and a zone, as 09:30:00Z or 09:30:00+01:00",
	"date":          "a day that exists, as 2030-01-31",
	"period":        "with zones, as 2030-01-31T09:30:00Z/PT1H",
	"duration":      "as P3D or PT1H30M",
	"uri":           "with a scheme and no spaces, as https://example.com/a%20b",
	"iri":           "with a scheme and no spaces, as https://example.com/a%20b",
	"uri-reference": "with no spaces, as ../a%20b",
	"iri-reference": "with no spaces, as ../a%20b",
	"uuid":          "as 8-4-4-4-12 hexadecimal digits",
	"semver":        "as 1.2.3, with no v",
}

// wantedOf says what a value that failed a format, for this reason, should have been.
func wantedOf(format string, reason error) string {
	switch {
	case IsEvidence(format):
		return reason.Error()
	case format == "regex":
		return "a regular expression: " + reason.Error()
	case forms[format] != "":
		return "the format " + format + ": " + forms[format]
	default:
		return "the format " + format + ": " + text.Clip(reason.Error(), 80)
	}
}
