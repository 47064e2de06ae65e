package agent

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"agy-bridge/internal/paths"
	"agy-bridge/internal/text"
)

// NestingMarker is the variable that tells a bridge that an agent started it, as one
// of the user's MCP servers.
const NestingMarker = "AGY_BRIDGE_NESTED"

// Nested reports whether this process runs under an agent that a bridge started.
func Nested() bool { return os.Getenv(NestingMarker) != "" }

// wellKnown names the variables of systems and toolchains, whose values can be long and are no secrets.
var wellKnown = strings.Fields(`
	PATH PATHEXT HOME USER USERNAME USERDOMAIN* LOGNAME HOSTNAME COMPUTERNAME SHELL TERM TERM_PROGRAM*
	TERMINFO* COLORTERM TZ LANG LANGUAGE LC_* XDG_* DISPLAY WAYLAND_DISPLAY DBUS_* SSH_CONNECTION SSH_CLIENT
	SSH_TTY EDITOR VISUAL PAGER BROWSER LS_COLORS MANPATH INFOPATH LD_LIBRARY_PATH LD_PRELOAD DYLD_*
	__CF_USER_TEXT_ENCODING PROCESSOR_* PSMODULEPATH WSLENV WSL_DISTRO_NAME HOMEPATH LOGONSERVER *_PROXY
	NIX_PATH NIX_PROFILES NIX_CFLAGS_* NIX_LDFLAGS*

	GIT_AUTHOR_* GIT_COMMITTER_* GIT_EDITOR GIT_PAGER GIT_SSH_COMMAND CC CXX CPP AR LD CFLAGS CXXFLAGS CPPFLAGS
	LDFLAGS LDLIBS MAKEFLAGS CPATH LIBRARY_PATH *_INCLUDE_PATH PKG_CONFIG_* CMAKE_* ASAN_OPTIONS UBSAN_OPTIONS
	TSAN_OPTIONS CUDA_VISIBLE_DEVICES DOCKER_HOST GOFLAGS GOPROXY GOPRIVATE GONOPROXY GOSUMDB GONOSUMDB
	GOINSECURE GOVCS GOTOOLCHAIN GOEXPERIMENT GODEBUG GORACE CGO_* RUSTFLAGS RUSTDOCFLAGS RUST_LOG
	RUSTUP_TOOLCHAIN RUSTUP_DIST_SERVER CARGO_BUILD_* CARGO_TARGET_* CARGO_PROFILE_* NODE_OPTIONS NODE_PATH
	NPM_CONFIG_REGISTRY NPM_CONFIG_USER_AGENT YARN_REGISTRY COREPACK_NPM_REGISTRY PYTHONPATH PYTHONWARNINGS
	PYTEST_ADDOPTS PYENV_VERSION VIRTUAL_ENV_PROMPT CONDA_DEFAULT_ENV DJANGO_SETTINGS_MODULE PIP_INDEX_URL
	PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL CLASSPATH JAVA_OPTS
	JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS MAVEN_OPTS MAVEN_ARGS GRADLE_OPTS SBT_OPTS RUBYOPT RUBYLIB
	BUNDLE_PATH BUNDLE_GEMFILE PERL5LIB PERL5OPT`)

var (
	// Short words must stand alone (not MONKEY, PATH or AUTHOR). Long ones may end a word (PGPASSWORD).
	secretName = text.Pattern(`((^|[^A-Z])((API|ACCESS|PRIVATE|SECRET)?KEYS?|PATS?|` +
		`(DB|PG|SSH)?PASS(ES)?|O?AUTH|AUTHORIZATION|CREDS)|` +
		`(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?|_PWD)([^A-Z]|$)`)
	// A URL's user part may be a token by itself. A password is also in Go's form of a
	// MySQL address, or in a parameter.
	credentials = text.Pattern(`(?i)://[^/\s@]+@|://[^/\s:@]*:\D[^\s@]*@|:[^\s/]+@tcp\(|` +
		`(password|secret|token|[?&; ]pwd|^pwd)=[^&; ]`)
	sshUser       = text.Pattern(`(?i)\bssh://[^/\s:@]+@`)
	hostAndPort   = text.Pattern(`^[a-z][a-z0-9+.-]*://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?/?$`)
	base64Key     = text.Pattern(`^[A-Za-z0-9+/]{32,}=*$`)
	secretSetting = text.Pattern(`(?i)extraheader|password|token|secret|apikey`)
	gitConfig     = text.Pattern(`^GIT_CONFIG_(COUNT|PARAMETERS|(KEY|VALUE)_\d+)$`)
)

// minOpaqueBytes is the length from which a value of no known form could be a key.
const minOpaqueBytes = 16

// IsSecret reports whether an entry of the environment is a secret, or cannot be told from one.
func IsSecret(entry string) bool {
	name, value := splitEntry(entry)
	if secretName().MatchString(name) || holdsCredentials(value) && !strings.HasSuffix(name, "_PROXY") {
		return true
	}
	return !isPlain(value) && !matchesAny(wellKnown, name)
}

func holdsCredentials(value string) bool {
	return credentials().MatchString(sshUser().ReplaceAllString(value, ""))
}

// isPlain reports whether a value is short, is only a server's address, or lists absolute paths.
func isPlain(value string) bool {
	if len(value) < minOpaqueBytes || hostAndPort().MatchString(sshUser().ReplaceAllString(value, "ssh://")) {
		return true
	}
	return !slices.ContainsFunc(filepath.SplitList(value), func(path string) bool {
		return path != "" && !isPath(path)
	})
}

// isPath tells an absolute path from a command line, and from a key in base64 that starts with a slash.
func isPath(value string) bool {
	if !filepath.IsAbs(value) || strings.Contains(value, " --") {
		return false
	}
	top, _, _ := strings.Cut(value[1:], "/")
	return !base64Key().MatchString(value) || value == strings.ToLower(value) || top != "" && paths.Exists("/"+top)
}

// splitEntry returns an entry's name in upper case, and its value.
func splitEntry(entry string) (name, value string) {
	name, value, _ = strings.Cut(entry, "=")
	return strings.ToUpper(name), value
}

// matchesAny reports whether a name in upper case is among names, in which * stands for any text.
func matchesAny(names []string, name string) bool {
	return slices.ContainsFunc(names, func(pattern string) bool {
		matches, _ := path.Match(strings.ToUpper(pattern), name) // A malformed pattern matches nothing.
		return matches
	})
}

// Environment returns env for an agent. Secrets are left out, except those that keep
// names. A * in a name stands for any text.
func Environment(env, keep []string) []string {
	// git stops working if it gets only part of this family, so the members share one fate.
	dropGitConfig := !matchesAny(keep, "GIT_CONFIG_COUNT") && slices.ContainsFunc(env, func(entry string) bool {
		name, value := splitEntry(entry)
		return gitConfig().MatchString(name) && (secretSetting().MatchString(value) || holdsCredentials(value))
	})
	env = slices.DeleteFunc(paths.WithoutGitLocation(env), func(entry string) bool {
		name, _ := splitEntry(entry)
		if gitConfig().MatchString(name) {
			return dropGitConfig
		}
		return IsSecret(entry) && !matchesAny(keep, name)
	})
	return append(env, NestingMarker+"=1")
}
