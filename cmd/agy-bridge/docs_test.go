package main

import (
	"encoding/json"
	"maps"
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

func readGuide(c *client) string {
	guide, err := c.ReadResource(c.tb.Context(), &mcp.ReadResourceParams{URI: "agy://guide"})
	require.NoError(c.tb, err)
	return guide.Contents[0].Text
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
	assert.ElementsMatch(t, codes, documented(section(t, readGuide(newMachine(t).serve()), "Errors")))
}

func TestReferenceListsFlags(t *testing.T) {
	root, page := newCommand(), readFile(t, "../../docs/configuration.md")
	var serverFlags []string
	root.PersistentFlags().VisitAll(func(flag *pflag.Flag) {
		serverFlags = append(serverFlags, "--"+flag.Name)
		row := "| `--" + flag.Name + "` | `" + twin(flag.Name) + "` | "
		if flag.DefValue != "" && flag.DefValue != "[]" {
			row += "`" + strings.ToLower(flag.DefValue) + "`"
		}
		assert.Contains(t, page, row)
	})
	assert.ElementsMatch(t, serverFlags, documented(page))

	run, _, err := root.Find([]string{"run"})
	require.NoError(t, err)
	runFlags := []string{"--timeout"}
	run.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			runFlags = append(runFlags, "--"+flag.Name)
		}
	})
	assert.ElementsMatch(t, runFlags, documented(section(t, readFile(t, "../../docs/command-line.md"), "run")))
}

// TestExamplesRun makes every call that the manual and the guide show. Where the
// result is shown too, agy is scripted to give that answer, which must then pass.
func TestExamplesRun(t *testing.T) {
	m := newMachine(t)
	c := m.serve("--max-repairs=0")
	paths, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	pages := []string{readGuide(c)}
	for _, path := range append(paths, "../../README.md") {
		pages = append(pages, readFile(t, path))
	}

	examples := regexp.MustCompile("```json\n([^`]*)```(?:\\s*```json\n(\\{\"status\"[^`]*)```)?").FindAllStringSubmatch(strings.Join(pages, "\n"), -1)
	calls, lastRun := 0, ""
	for _, example := range examples {
		require.True(t, json.Valid([]byte(example[1])), example[1])
		if !regexp.MustCompile(`^\{"(prompt|runId)"`).MatchString(example[1]) {
			continue
		}
		var shown struct{ StructuredOutput json.RawMessage }
		_ = json.Unmarshal([]byte(example[2]), &shown) // not every example has a result
		w := m.playing(agytest.Says("Here it is:\n```\n" + string(shown.StructuredOutput) + "\n```"))
		m.write(filepath.Join(string(w), "types", "yes-or-no.json"), `{"type":"boolean"}`)
		var arguments args
		local := strings.NewReplacer("/repo", string(w), "/tmp/diffs", m.temp, "RUN", lastRun).Replace(example[1])
		require.NoError(t, json.Unmarshal([]byte(local), &arguments))

		got := c.call(arguments)
		calls, lastRun = calls+1, got.RunID
		if shown.StructuredOutput != nil {
			assert.JSONEq(t, string(shown.StructuredOutput), string(got.ok().StructuredOutput))
		} else if got.Error != nil {
			assert.Contains(t, []fault.Code{fault.SchemaViolation, fault.Cancelled}, got.Error.Code, got.text)
		}
	}
	assert.Greater(t, calls, 10)
}
