package agent

import (
	"path/filepath"
	"strings"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// Relocation says that an agent works in the folder To, which is a copy of From. The zero Relocation is none.
type Relocation struct{ From, To string }

// systemPlaces name what any program needs to run at all, and a copy would lack.
var systemPlaces = strings.Fields(`TMPDIR TMP TEMP XDG_* SSL_CERT_* *_CA_CERTS *_CA_BUNDLE`)

// Apply returns env with each path in the original changed to that in the copy. A PYTHONPATH would
// otherwise lead the agent's tests to code that it has not changed. The agent's own variables,
// which own names as Environment's keep does, stay as they are.
func (r Relocation) Apply(env, own []string) []string {
	if r.From == "" {
		return env
	}
	relocated := make([]string, len(env))
	for i, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if upper := strings.ToUpper(name); matchesAny(own, upper) || matchesAny(systemPlaces, upper) {
			relocated[i] = entry
			continue
		}
		parts := strings.Split(value, string(filepath.ListSeparator))
		for j, part := range parts {
			parts[j] = r.relocate(part)
		}
		relocated[i] = name + "=" + strings.Join(parts, string(filepath.ListSeparator))
	}
	return relocated
}

func (r Relocation) relocate(part string) string {
	// A part that starts with two slashes is a URL's host, after its colon.
	if moved := r.InText(part); moved != part || !filepath.IsAbs(part) || strings.HasPrefix(part, "//") {
		return moved
	}
	// It may get there by way of a link.
	if name, inside := paths.Relative(r.From, paths.Resolve(part)); inside {
		return filepath.Join(r.To, name)
	}
	return part
}

// Path returns the place in the copy of an absolute path in the original, and any other path as it is.
func (r Relocation) Path(path string) string {
	if r.From == "" {
		return path
	}
	if paths.Inside(r.From, r.To) && paths.Inside(r.To, path) { // The copy may lie inside its original.
		return path
	}
	if name, inside := paths.Relative(r.From, path); inside {
		return filepath.Join(r.To, name)
	}
	return path
}

// Reverse returns the relocation that leads back from the copy.
func (r Relocation) Reverse() Relocation { return Relocation{From: r.To, To: r.From} }

// InText changes the paths in a text, such as a compiler's flags or its output.
func (r Relocation) InText(s string) string {
	if r.From == "" {
		return s
	}
	var moved strings.Builder
	for {
		before, after, found := strings.Cut(s, r.From)
		moved.WriteString(before)
		if !found {
			return moved.String()
		}
		if endsBeforePath().MatchString(before[max(0, len(before)-2):]) && !goesOnWithName().MatchString(after) {
			moved.WriteString(r.To)
		} else {
			moved.WriteString(r.From)
		}
		s = after
	}
}

var (
	endsBeforePath = text.Pattern(`(^|[^\w./-]|-[IL]|//)$`)
	goesOnWithName = text.Pattern(`^\.?[\w-]`)
)
