package paths

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// BuildCaches lists the caches that builds need to write: those of Go, pip, uv and ccache that exist.
func BuildCaches() (dirs []string) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil
	}
	user, _ := os.UserHomeDir()
	goCache := cmp.Or(GoSetting("GOCACHE"), filepath.Join(cache, "go-build"))
	if filepath.IsAbs(goCache) {
		_ = os.MkdirAll(goCache, 0o700) // Go cannot build without it, and a sandbox could not make it.
	}
	for _, dir := range []string{
		goCache, cmp.Or(os.Getenv("PIP_CACHE_DIR"), filepath.Join(cache, "pip")),
		cmp.Or(os.Getenv("UV_CACHE_DIR"), filepath.Join(cache, "uv")),
		cmp.Or(os.Getenv("CCACHE_DIR"), filepath.Join(cache, "ccache")), filepath.Join(user, ".ccache"),
	} {
		resolved, err := ResolveDir(dir)
		if filepath.IsAbs(dir) && err == nil && !HoldsHome(resolved) && !Holds(resolved, Resolve(cache)) {
			dirs = append(dirs, resolved)
		}
	}
	return dirs
}

// GoSettingsFile is where `go env -w` writes.
func GoSettingsFile() string {
	config, _ := os.UserConfigDir() // Without one, the path leads nowhere.
	return cmp.Or(os.Getenv("GOENV"), filepath.Join(config, "go", "env"))
}

// GoSetting returns what the user has set one of Go's variables to, or "".
func GoSetting(name string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	settings, _ := os.ReadFile(GoSettingsFile()) // Most users have none.
	for line := range strings.Lines(string(settings)) {
		if value, found := strings.CutPrefix(line, name+"="); found {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
