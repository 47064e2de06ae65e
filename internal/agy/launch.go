// Package agy holds all that we know of the Antigravity CLI: where it lives, its
// flags and settings, its event stream, and how to tell what became of a turn.
package agy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// MaxMessageBytes keeps a message short of about 192,000 bytes, where agy cuts it
// and carries on without a word.
const MaxMessageBytes = 190_000

// PlanMode is the one mode in which agy obeys a leading "/" in a prompt.
const PlanMode = "plan"

// Access is how much a run may do.
type Access int

// The levels of access.
const (
	Sandboxed Access = iota
	ReadOnly
	Unrestricted
)

// Launch is everything that is fixed when an agy process starts.
type Launch struct {
	Path string
	Env  []string
	// Dirs are the workspace. The first is the working directory.
	Dirs []string

	Access Access
	// UserDeny is the user's own deny list, which the ReadOnly one would replace.
	UserDeny []string
	// NoSettings is for an agy that has no --settings flag.
	NoSettings bool

	Model, Effort, Agent, Mode string

	Conversation string
	Timeout      time.Duration
	Schema       []byte
	// Extra are the operator's own flags.
	Extra []string
}

// args builds the argv. Each flag is one word, so no value can become a flag.
func (l Launch) args(schemaFile string) []string {
	args := []string{"--input-format=stream-json", "--output-format=stream-json"}
	set := func(flag, value string) {
		if value != "" {
			args = append(args, "--"+flag+"="+value)
		}
	}
	if l.Access == Unrestricted {
		// Never with --sandbox: the model could then approve its own way out.
		args = append(args, "--dangerously-skip-permissions")
	} else {
		args = append(args, "--sandbox")
		if !l.NoSettings {
			set("settings", l.settings())
		}
	}
	if l.Mode == "" && l.Access == Sandboxed {
		l.Mode = "accept-edits"
	}
	set("mode", l.Mode)
	if l.Mode != PlanMode { // this flag would cancel plan mode
		args = append(args, "--disable-slash-commands")
	}
	for _, dir := range l.Dirs {
		set("add-dir", dir)
	}
	set("model", l.Model)
	set("effort", l.Effort)
	set("agent", l.Agent)
	set("conversation", l.Conversation)
	set("json-schema", schemaFile)
	set("print-timeout", strconv.FormatFloat(l.Timeout.Seconds(), 'f', -1, 64)+"s")
	// Last, because agy stops reading flags at the first word that is not one.
	return append(args, l.Extra...)
}

// settings makes agy run sandboxed commands unasked and refuse to leave the
// sandbox. The empty agentMode turns off Auto mode, where a model approves exits.
func (l Launch) settings() string {
	settings := struct {
		AgentMode               string      `json:"agentMode"`
		ToolPermission          string      `json:"toolPermission"`
		AllowNonWorkspaceAccess bool        `json:"allowNonWorkspaceAccess"`
		Permissions             Permissions `json:"permissions,omitzero"`
	}{ToolPermission: "proceed-in-sandbox"}
	if l.Access == ReadOnly {
		settings.Permissions.Deny = slices.Concat(l.UserDeny, []string{"write_file(*)", "command(*)", "mcp(*)", "execute_url(*)"})
	}
	encoded, _ := json.Marshal(settings) // plain strings, read from JSON
	return string(encoded)
}

// Continues reports whether the operator's flags make a run with no conversation
// of its own join the latest one.
func (l Launch) Continues() bool {
	return slices.ContainsFunc(l.Extra, func(word string) bool { return flagName(word) == "continue" || flagName(word) == "c" })
}

// reserved are the flags that a call's access and verdict depend on.
var reserved = strings.Fields(`conversation dangerously-skip-permissions disable-slash-commands input-format
	json-schema mode output-format p print print-timeout prompt sandbox settings`)

// CheckExtra refuses operator flags that would override ours.
func CheckExtra(words []string) error {
	for i, word := range words {
		switch name := flagName(word); {
		case slices.Contains(reserved, name):
			return fmt.Errorf("the agy flag %q cannot follow --: each call sets it, and overriding it would void the sandbox or the verdict", "--"+name)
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
