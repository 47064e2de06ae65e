package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
	"agy-bridge/internal/fault"
	"agy-bridge/internal/paths"
	"agy-bridge/internal/runs"
	"agy-bridge/schemas"
)

// section returns the text under a heading, up to the next one.
func section(t *testing.T, page, heading string) string {
	_, after, found := strings.Cut(page, "# "+heading+"\n")
	require.True(t, found, heading)
	text, _, _ := strings.Cut(after, "\n#")
	return text
}

// documented lists the names in the first column of the tables in text.
func documented(text string) (names []string) {
	for _, cell := range regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(text, -1) {
		for _, name := range regexp.MustCompile("`([^`]*)`").FindAllStringSubmatch(cell, -1) {
			names = append(names, name[1])
		}
	}
	return names
}

func readResource(c *client, uri string) string {
	resource, err := c.ReadResource(c.tb.Context(), &mcp.ReadResourceParams{URI: uri})
	require.NoError(c.tb, err)
	return resource.Contents[0].Text
}

func TestReferenceListsArgumentsFieldsAndCodes(t *testing.T) {
	page := readFile(t, "../../docs/tool.md")
	for heading, source := range map[string][]byte{"Arguments": schemas.Input, "The result": schemas.Result} {
		var schema struct{ Properties map[string]json.RawMessage }
		require.NoError(t, json.Unmarshal(source, &schema))
		assert.ElementsMatch(t, slices.Collect(maps.Keys(schema.Properties)), documented(section(t, page, heading)))
	}
	var codes []string
	for _, code := range fault.Codes() {
		codes = append(codes, string(code))
	}
	assert.ElementsMatch(t, codes, documented(section(t, page, "Errors")))
	assert.ElementsMatch(t, codes, documented(section(t, readResource(newMachine(t).serve(), "agy://guide"), "Errors")))
}

func TestReferenceListsFlags(t *testing.T) {
	root, page := newCommand(), readFile(t, "../../docs/configuration.md")
	var serverFlags []string
	root.PersistentFlags().VisitAll(func(flag *pflag.Flag) {
		serverFlags = append(serverFlags, "--"+flag.Name)
		row := "| `--" + flag.Name + "` | `" + envName(flag.Name) + "` | "
		if flag.DefValue != "" && flag.DefValue != "[]" {
			row += "`" + strings.ToLower(strings.Trim(flag.DefValue, "[]")) + "`"
		}
		assert.Contains(t, page, row)
	})
	assert.ElementsMatch(t, serverFlags, documented(page))

	for _, name := range []string{"run", "review", "each", "apply", "undo", "runs", "doctor"} {
		command, _, err := root.Find([]string{name})
		require.NoError(t, err)
		var flags []string
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				flags = append(flags, "--"+flag.Name)
			}
		})
		assert.ElementsMatch(t, flags, documented(section(t, readFile(t, "../../docs/command-line.md"), name)), name)
	}
}

// TestExamplesRun makes every call that the manual and the guide show. Where the
// result is shown too, agy is scripted to give that answer, which must then pass.
func TestExamplesRun(t *testing.T) {
	m := newMachine(t)
	w := m.repository()
	m.write(inside(w, "page.go"), strings.Repeat("a line\n", 11)+"\tfor i := 0; i <= n; i++ {\n")
	m.write(inside(w, "tickets.csv"), "id,text\n1,The site is down\n")
	m.write(inside(w, "types/yes-or-no.json"), `{"type":"boolean"}`)
	require.NoError(t, os.Chmod(m.write(filepath.Join(m.home, "bin", "go"), "#!/bin/sh\n"), 0o700)) // Every check passes.
	m.env[0] += string(filepath.ListSeparator) + filepath.Join(m.home, "bin")
	c := m.serve("--max-repairs=0", "--idle=0")
	manual, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	skills, err := filepath.Glob("../../plugin/skills/*/SKILL.md")
	require.NoError(t, err)
	pages := []string{readResource(c, "agy://guide")}
	for _, path := range slices.Concat(manual, skills, []string{"../../README.md"}) {
		pages = append(pages, readFile(t, path))
	}

	examples := regexp.MustCompile("```json\n([^`]*)```(?:\\s*```json\n(\\{\"status\"[^`]*)```)?").FindAllStringSubmatch(strings.Join(pages, "\n"), -1)
	calls, lastRun := 0, ""
	for _, example := range examples {
		require.True(t, json.Valid([]byte(example[1])), example[1])
		if !regexp.MustCompile(`^\{"(prompt|cwd|runId)"`).MatchString(example[1]) {
			continue
		}
		var shown runs.Result
		_ = json.Unmarshal([]byte(example[2]), &shown) // Not every example has a result.
		answer, entries := string(shown.StructuredOutput), []string(nil)
		for i, item := range shown.Items {
			entries = append(entries, fmt.Sprintf(`{"id":"$ID%d","answer":%s}`, i+1, item.StructuredOutput))
			answer = `{"answers":[` + strings.Join(entries, ",") + `]}`
		}
		require.NoError(t, w.Save(agytest.Turns(agytest.Says("Here it is:\n```\n"+answer+"\n```"))))
		var arguments args
		local := strings.NewReplacer("/repo", filepath.ToSlash(string(w)), "RUN", lastRun).Replace(example[1])
		require.NoError(t, json.Unmarshal([]byte(local), &arguments))

		if arguments["check"] != nil {
			arguments["sandbox"] = false // The machine need not have one.
		}
		got := c.call(arguments)
		calls, lastRun = calls+1, cmp.Or(got.RunID, lastRun)
		if got.Status == runs.Running {
			got = c.call(args{"runId": lastRun})
		}
		switch {
		case shown.Items != nil:
			assert.Equal(t, shown.Items, got.ok().Items)
		case shown.StructuredOutput != nil:
			assert.JSONEq(t, string(shown.StructuredOutput), string(got.ok().StructuredOutput))
		case got.Error != nil:
			assert.Equal(t, fault.SchemaViolation, got.Error.Code, got.text)
		}
	}
	assert.Greater(t, calls, 10)
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "../../README.md") {
		for _, link := range regexp.MustCompile(`\]\(([^:)#]*)#?([^:)]*)\)`).FindAllStringSubmatch(readFile(t, page), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			require.True(t, paths.Exists(target), "%s: %s", page, link[0])
			if link[2] == "" {
				continue
			}
			var anchors []string
			for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(readFile(t, target), -1) {
				anchors = append(anchors, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
			}
			assert.Contains(t, anchors, link[2], page)
		}
	}
}
