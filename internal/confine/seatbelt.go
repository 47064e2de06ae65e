package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"agy-bridge/internal/paths"
)

// baseProfile lets a program run, and reach nothing that could act for it outside: no
// service that starts programs, no keychain, and no address but this machine's own.
const baseProfile = `(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read* pseudo-tty ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper")
	(global-name "com.apple.system.notification_center") (global-name "com.apple.system.logger")
	(global-name "com.apple.FSEvents"))
(allow file-write* file-ioctl (regex #"^/dev/(null|zero|ptmx|stdout|stderr|dtracehelper|fd/[0-9]+)$"))
(allow system-socket)
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
`

// The words of a rule, by its access. Of two that match, the later counts. Names stay visible
// in a hidden folder's parents, since a program must find its way to what is shown inside.
var seatbeltRules = map[access][]string{
	hidden:   {"deny file-read-data file-write*"},
	readable: {"allow file-read-data", "deny file-write*"},
	writable: {"allow file-read-data file-write*"},
}

// seatbelt returns the arguments of macOS's sandbox-exec, and the command's environment.
func seatbelt(p Policy) (args, env []string, _ error) {
	// There are no mounts here, so the command's own temporary folder is a new one.
	tmp := filepath.Join(paths.Resolve(p.Scratch), "tmp")
	identity := filepath.Join(tmp, "gitconfig")
	err := errors.Join(paths.RemoveAll(tmp), os.Mkdir(tmp, 0o700), os.WriteFile(identity, []byte(gitIdentity), 0o600))
	env = append(p.environment(tmp), "GIT_CONFIG_GLOBAL="+identity)

	var profile strings.Builder
	profile.WriteString(baseProfile)
	for i, r := range append(p.rules(), rule{writable, tmp, tmp}) {
		args = append(args, fmt.Sprintf("-DPATH%d=%s", i, r.source)) // As a parameter, a path stays text.
		for _, words := range seatbeltRules[r.access] {
			fmt.Fprintf(&profile, "(%s (subpath (param \"PATH%d\")))\n", words, i)
		}
		if r.source == tmp {
			fmt.Fprintf(&profile, "(allow network-bind network-outbound (subpath (param \"PATH%d\")))\n", i)
		}
	}
	return append(args, "-p", profile.String(), "--"), env, err
}
