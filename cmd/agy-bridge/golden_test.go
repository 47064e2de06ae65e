package main

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agy-bridge/internal/agytest"
)

var update = flag.Bool("update", false, "rewrite the golden results")

// varying matches what differs from run to run.
var varying = regexp.MustCompile(`(conversation-)\d+|("durationSeconds":)[\d.]+`)

// TestGolden plays each golden/NAME.run.json and compares the result with NAME.want.json.
func TestGolden(t *testing.T) {
	runs, err := filepath.Glob("../../golden/*.run.json")
	require.NoError(t, err)
	require.NotEmpty(t, runs)
	for _, path := range runs {
		name := strings.TrimSuffix(path, ".run.json")
		t.Run(filepath.Base(name), func(t *testing.T) {
			var run struct {
				About     string
				Arguments args
				Agy       agytest.Script
			}
			file, err := os.Open(path)
			require.NoError(t, err)
			defer file.Close()
			decoder := json.NewDecoder(file)
			decoder.DisallowUnknownFields()
			require.NoError(t, decoder.Decode(&run))

			m := newMachine(t)
			w := m.workspace(run.Agy)
			got := jsontext.Value(varying.ReplaceAllString(m.serve().call(in(w, run.Arguments)).text, "${1}${2}0"))
			require.NoError(t, got.Indent(jsontext.WithIndent("  ")))
			got = append(got, '\n')
			if *update {
				require.NoError(t, os.WriteFile(name+".want.json", got, 0o644))
			}
			assert.Equal(t, readFile(t, name+".want.json"), string(got), run.About)
		})
	}
}
