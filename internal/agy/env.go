package agy

import (
	"os"
	"regexp"
	"slices"
	"strings"
)

// marker tells a bridge that agy started it, as one of the user's MCP servers.
const marker = "AGY_BRIDGE_NESTED"

// Nested reports whether this process runs under an agy that a bridge started.
func Nested() bool { return os.Getenv(marker) != "" }

var (
	// KEY must stand alone (not MONKEY); the others may end a word (PGPASSWORD).
	secretName = regexp.MustCompile(`((^|[^A-Z]|API)KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS)([^A-Z]|$)`)
	agysOwn    = regexp.MustCompile(`^(GEMINI|GOOGLE|AGY|ANTIGRAVITY)_`)
)

// Environment returns env for agy: without secrets, except its own and those in keep.
func Environment(env, keep []string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		kept := slices.ContainsFunc(keep, func(k string) bool { return strings.EqualFold(k, name) })
		return secretName.MatchString(name) && !agysOwn.MatchString(name) && !kept
	})
	// We would kill the updater halfway. Only "true" turns it off, not "1".
	return append(env, "AGY_CLI_DISABLE_AUTO_UPDATE=true", marker+"=1")
}
