package answer

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"agy-bridge/internal/text"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// oversights finds what the validator's format checks let through, such as the
// "URI" `Note: none found`.
var oversights = map[string]func(string) error{
	"uri":           checkURI,
	"uri-reference": checkURI,
	"iri":           checkIRI,
	"iri-reference": checkIRI,
	"email": func(s string) error {
		if strings.HasPrefix(s, "@") {
			return errors.New("a name must come before the @")
		}
		return nil
	},
}

func outsideIRI(r rune) bool { return r <= ' ' || strings.ContainsRune("\"<>\\^`{|}", r) }

func checkIRI(s string) error { return checkCharacters(s, outsideIRI) }

func checkURI(s string) error {
	return checkCharacters(s, func(r rune) bool { return outsideIRI(r) || r > '~' })
}

func checkCharacters(s string, isOutside func(rune) bool) error {
	for _, r := range s {
		if isOutside(r) {
			return fmt.Errorf("%q must be percent-encoded", r)
		}
	}
	return nil
}

func strictFormat(format *jsonschema.Format) *jsonschema.Format {
	if format == nil || oversights[format.Name] == nil {
		return format
	}
	return &jsonschema.Format{Name: format.Name, Validate: func(value any) error {
		s, _ := value.(string)
		if err := oversights[format.Name](s); err != nil {
			return err
		}
		return format.Validate(value)
	}}
}

// forms say what a format wants, where the validator's reason leaves that to be guessed. Of a
// time with no zone, for one, it says only that the text is too short.
var forms = map[string]string{
	"date-time": "a day that exists, a T, and a time with seconds and a zone, as 2030-01-31T09:30:00Z or +01:00",
	"time":      "a time that exists, with seconds and a zone, as 09:30:00Z or 09:30:00+01:00",
	"date":      "a day that exists, as 2030-01-31",
	"period":    "with zones, as 2030-01-31T09:30:00Z/PT1H",
	"duration":  "in whole numbers, as P3D or PT1H30M",
	"ipv4":      "four numbers from 0 to 255 with no leading zeros, as 192.0.2.1",
	"ipv6":      "hexadecimal groups with no zone or prefix, as 2001:db8::1",
	"uuid":      "as 8-4-4-4-12 hexadecimal digits",
	"semver":    "as 1.2.3, with no v and no leading zeros",
}

// wantedOf says what a value that failed a format, for this reason, should have been.
func wantedOf(format string, reason error) string {
	if problem, ok := errors.AsType[*url.Error](reason); ok { // It repeats the value.
		reason = problem.Err
	}
	switch {
	case IsEvidence(format):
		return reason.Error()
	case format == "regex":
		return "a regular expression: " + reason.Error()
	case forms[format] != "":
		return "the format " + format + ": " + forms[format]
	case format == "uri" || format == "iri":
		return "the format " + format + ", with a scheme such as https: " + text.Clip(reason.Error(), 60)
	default:
		return "the format " + format + ": " + text.Clip(reason.Error(), 80)
	}
}
