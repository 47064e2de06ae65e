package agy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"agy-bridge/internal/agent"
)

// mode goes in both --mode and agentMode, because the setting wins over the flag. In
// the empty mode agy refuses edits. Leaving the setting out would turn on Auto mode,
// where a model approves exits from the sandbox.
func mode(spec agent.Spec) string {
	if spec.Access == agent.ReadOnly {
		return ""
	}
	return cmp.Or(spec.Mode, agent.EditMode)
}

// folders are what agy gets as its workspace. A sandboxed agy could write to every one
// of them, so it reads the others through a rule instead.
func folders(spec agent.Spec) []string {
	if spec.Access == agent.ReadOnly {
		return slices.Concat(spec.Dirs, spec.Readable)
	}
	return spec.Dirs
}

// arguments builds the argv. Each flag is one word, so no value can become a flag.
func arguments(spec agent.Spec, settings, schemaFile string, extra []string) []string {
	args := []string{"--input-format=stream-json", "--output-format=stream-json"}
	set := func(flag, value string) {
		if value != "" {
			args = append(args, "--"+flag+"="+value)
		}
	}
	if spec.Access == agent.Unrestricted {
		// This never goes with --sandbox: the model could then approve its own way out.
		args = append(args, "--dangerously-skip-permissions")
	} else {
		args = append(args, "--sandbox")
	}
	set("settings", settings)
	set("mode", mode(spec))
	if spec.Mode != agent.PlanMode { // This flag would cancel plan mode.
		args = append(args, "--disable-slash-commands")
	}
	for _, dir := range folders(spec) {
		set("add-dir", dir)
	}
	set("model", spec.Model)
	set("effort", spec.Effort)
	set("agent", spec.Agent)
	set("conversation", spec.Conversation)
	set("json-schema", schemaFile)
	set("print-timeout", strconv.FormatFloat(spec.Timeout.Seconds(), 'f', -1, 64)+"s")
	// These go last, because agy stops reading flags at the first word that is not one.
	return append(args, extra...)
}

// continues reports whether the operator's flags make agy join the latest conversation.
func (o Options) continues() bool {
	return slices.ContainsFunc(o.Flags, func(word string) bool {
		return flagName(word) == "continue" || flagName(word) == "c"
	})
}

// reserved are the flags that a call's access and verdict depend on.
var reserved = strings.Fields(`conversation dangerously-skip-permissions disable-slash-commands input-format
	json-schema mode output-format p print print-timeout prompt sandbox settings`)

// CheckFlags refuses operator flags that would override ours.
func CheckFlags(words []string) error {
	for i, word := range words {
		switch name := flagName(word); {
		case slices.Contains(reserved, name):
			return fmt.Errorf("the agy flag %q cannot follow --: each call sets it, "+
				"and overriding it would void the sandbox or the verdict", "--"+name)
		case name == "" && i == 0:
			return fmt.Errorf("%q follows --, where only flags for agy belong", word)
		}
	}
	return nil
}

func flagName(word string) string {
	if !strings.HasPrefix(word, "-") {
		return ""
	}
	name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
	return name
}
