package agent

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"agy-bridge/internal/workspace"
)

// NestingMarker is the variable that tells a bridge that an agent started it, as one
// of the user's MCP servers.
const NestingMarker = "AGY_BRIDGE_NESTED"

// Nested reports whether this process runs under an agent that a bridge started.
func Nested() bool { return os.Getenv(NestingMarker) != "" }

// Pattern compiles a regular expression on its first use, to keep start-up short.
func Pattern(source string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
}

var (
	// Short words must stand alone (not MONKEY, PATH or AUTHOR). Long ones may end a word (PGPASSWORD).
	secretName = Pattern(`((^|[^A-Z])((API|ACCESS|PRIVATE|SECRET)?KEYS?|PATS?|(DB|PG|SSH)?PASS(ES)?|O?AUTH|AUTHORIZATION|CREDS)|` +
		`(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?|_PWD)([^A-Z]|$)`)
	// A password is in a URL's user part, in Go's form of a MySQL address, or in a parameter.
	holdsPassword = Pattern(`(?i)://[^/\s:@]*:[^\s/]+@|://[^/\s:@]*:\D[^\s@]*@|:[^\s/]+@tcp\(|(^|[?&; ])(password|pwd)=[^&; ]`)
	gitConfig     = Pattern(`^GIT_CONFIG_(COUNT|PARAMETERS|(KEY|VALUE)_\d+)$`)
)

// IsSecret reports whether an entry of the environment looks like a secret.
func IsSecret(entry string) bool {
	name, value, _ := strings.Cut(entry, "=")
	name = strings.ToUpper(name)
	return secretName().MatchString(name) || !strings.HasSuffix(name, "_PROXY") && holdsPassword().MatchString(value)
}

// Environment returns env for an agent. Secrets are left out, except those named in
// keep and those that start with one of the vendor's own prefixes.
func Environment(env, keep []string, ownPrefixes ...string) []string {
	nameOf := func(entry string) string { name, _, _ := strings.Cut(strings.ToUpper(entry), "="); return name }
	kept := func(name string) bool {
		return slices.ContainsFunc(keep, func(k string) bool { return strings.EqualFold(k, name) }) ||
			slices.ContainsFunc(ownPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	// git stops working if it gets only part of this family, so the members share one fate.
	dropGitConfig := !kept("GIT_CONFIG_COUNT") && slices.ContainsFunc(env, func(entry string) bool {
		lower := strings.ToLower(entry)
		return gitConfig().MatchString(nameOf(entry)) &&
			(strings.Contains(lower, "extraheader") || strings.Contains(lower, "password") || holdsPassword().MatchString(entry))
	})
	env = slices.DeleteFunc(workspace.Unlocated(env), func(entry string) bool {
		if gitConfig().MatchString(nameOf(entry)) {
			return dropGitConfig
		}
		return IsSecret(entry) && !kept(nameOf(entry))
	})
	return append(env, NestingMarker+"=1")
}
