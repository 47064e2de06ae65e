package agy

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Route is how agy signs in, as far as the environment and the settings show.
// We never read the sign-in itself, so Enterprise's own login looks like any other.
type Route string

// The routes.
const (
	APIKey     Route = "Gemini API key"
	Enterprise Route = "Application Default Credentials"
	UnusedKey  Route = "GEMINI_API_KEY is set, but agy's settings do not select it"
	MissingKey Route = "agy's settings select an API key, but GEMINI_API_KEY is not set"
	Login      Route = "no API key or Enterprise set-up seen"
)

// SignInRoute works out the route.
func SignInRoute(settings Settings) Route {
	hasKey, wantsKey := os.Getenv("GEMINI_API_KEY") != "", settings.ModelProvider == "gemini"
	switch {
	case hasKey && wantsKey:
		return APIKey
	case os.Getenv("AGY_ADC_AUTH") == "true":
		return Enterprise
	case hasKey:
		return UnusedKey
	case wantsKey:
		return MissingKey
	default:
		return Login
	}
}

// Weakness is something on this machine that makes agy's sandbox do less.
type Weakness struct{ What, Fix string }

// Weaknesses looks for the known ones. No event says whether the sandbox is active.
func Weaknesses(settings Settings) (found []Weakness) {
	for _, rule := range settings.Permissions.Allow {
		if kind, _, _ := strings.Cut(rule, "("); kind == "command" || kind == "unsandboxed" {
			found = append(found, Weakness{fmt.Sprintf("the allow rule %s lets that command leave the sandbox", rule), "Remove it from permissions.allow in agy's settings."})
		}
	}
	if settings.ToolPermission == "always-proceed" {
		found = append(found, Weakness{"the saved toolPermission is always-proceed, which an agy before 1.4.10 cannot override", "Change it in agy's settings."})
	}
	switch runtime.GOOS {
	case "linux":
		if sysctl("user/max_user_namespaces") == "0" || sysctl("kernel/unprivileged_userns_clone") == "0" {
			found = append(found, Weakness{"user namespaces are off, so the sandbox cannot start and commands are refused", "Enable unprivileged user namespaces."})
		}
		if sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1" {
			found = append(found, Weakness{"AppArmor restricts user namespaces, and agy has been reported to run commands unconfined under that rule", "Give agy an AppArmor profile that allows userns, or use readOnly."})
		}
	case "darwin":
		if shell := os.Getenv("SHELL"); shell != "" && filepath.Dir(shell) != "/bin" && filepath.Dir(shell) != "/usr/bin" {
			found = append(found, Weakness{"the sandbox cannot start the shell " + shell, "Set SHELL=/bin/zsh for the server."})
		}
	case "windows":
		found = append(found, Weakness{"older versions of Windows have no sandbox, and agy then refuses every command", "If commands are refused, update Windows or use WSL."})
	}
	return found
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name)
	return strings.TrimSpace(string(value))
}
