package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// callFlags are the operator's flags that bear on any call.
const callFlags = "backend agy codex model effort timeout max-timeout max-repairs keep-env allow-workspace-hooks " +
	"state-dir keep-runs "

// flagsThatMatter lists, for each subcommand, the operator's flags that its help shows. It accepts the
// others too, so that one set of flags or variables can serve every command.
var flagsThatMatter = map[string]string{
	"run":    callFlags + "check-read",
	"review": callFlags + "max-concurrent",
	"each":   callFlags + "max-concurrent items-per-turn",
	"apply":  "state-dir timeout",
	"undo":   "state-dir timeout",
	"runs":   "state-dir",
	"doctor": "backend agy codex model effort keep-env allow-workspace-hooks root read-only state-dir",
}

// narrowHelp has the help of root's subcommands leave out the flags that do not matter to them.
func narrowHelp(root *cobra.Command) {
	help := root.HelpFunc()
	root.SetHelpFunc(func(command *cobra.Command, args []string) {
		shown := strings.Fields(flagsThatMatter[command.Name()])
		root.PersistentFlags().VisitAll(func(flag *pflag.Flag) {
			flag.Hidden = command != root && !slices.Contains(shown, flag.Name)
		})
		if command.Name() == "apply" || command.Name() == "undo" {
			root.PersistentFlags().Lookup("timeout").Usage = "how long to wait for a run that is editing this tree"
		}
		help(command, args)
	})
}
