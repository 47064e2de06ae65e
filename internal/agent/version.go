package agent

import "runtime/debug"

// Version is the bridge's own: the tag or the commit that the go command stamped into the binary.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "unknown"
}
