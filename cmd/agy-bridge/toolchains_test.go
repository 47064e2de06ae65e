//go:build toolchains

package main

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests run real toolchains in a confined check, from the real home directory with no set-up.

// editableBackend lets pip make an editable install with no package from outside.
const editableBackend = `import os, zipfile
def build_editable(directory, config_settings=None, metadata_directory=None):
    name = "sums-1-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(directory, name), "w") as wheel:
        wheel.writestr("sums.pth", os.path.abspath("src") + "\n")
        wheel.writestr("sums-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: sums\nVersion: 1\n")
        wheel.writestr("sums-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("sums-1.dist-info/RECORD", "")
    return name
`

// projects each have a source file with a %s for an operator, and a test that wants a plus.
var projects = map[string]struct {
	files                 map[string]string
	source, code          string
	setup, check, protect string
}{
	"go": {
		files: map[string]string{
			"go.mod": "module sums\ngo 1.26\nrequire github.com/spf13/pflag v1.0.9\n",
			"sum_test.go": `package sums
import ("fmt"; "io"; "net/http"; "net/http/httptest"; "testing"; _ "github.com/spf13/pflag")
func TestSum(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, Sum(2, 3)) }))
	defer server.Close()
	reply, err := http.Get(server.URL)
	if err != nil { t.Fatal(err) }
	if body, _ := io.ReadAll(reply.Body); string(body) != "5" { t.Fatalf("got %s", body) }
}`,
		},
		source: "sum.go", code: "package sums\nfunc Sum(a, b int) int { return a %s b }\n",
		setup: "go mod tidy", check: "go test ./...", protect: "*_test.go",
	},
	"vitest": {
		files: map[string]string{
			".gitignore":                 "node_modules/\n",
			"package.json":               `{"private":true,"workspaces":["packages/*"],"scripts":{"test":"vitest"},"devDependencies":{"vitest":"3.2.4"}}`,
			"packages/sums/package.json": `{"name":"sums","version":"1.0.0","type":"module","main":"index.js"}`,
			"packages/app/package.json":  `{"name":"app","type":"module","dependencies":{"sums":"1.0.0"}}`,
			"packages/app/sum.test.js":   "import {test, expect} from 'vitest'\nimport {sum} from 'sums'\ntest('sum', () => expect(sum(2, 3), `got ${sum(2, 3)}`).toBe(5))\n",
		},
		source: "packages/sums/index.js", code: "export const sum = (a, b) => a %s b\n",
		setup: "npm install --ignore-scripts --no-audit --no-fund", check: "npm test", protect: "*.test.js",
	},
	"python": {
		files: map[string]string{
			".gitignore":        ".venv/\n__pycache__/\n",
			"pyproject.toml":    "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
			"backend.py":        editableBackend,
			"tests/test_sum.py": "import ssl, unittest, sums\nclass Test(unittest.TestCase):\n    def test(self):\n        assert sums.add(2, 3) == 5, f'got {sums.add(2, 3)}'\n",
		},
		source: "src/sums.py", code: "def add(a, b):\n    return a %s b\n",
		setup: "python3 -m venv .venv && .venv/bin/pip install --no-index -e .",
		check: ".venv/bin/python -m unittest discover tests", protect: "tests",
	},
}

func TestToolchains(t *testing.T) {
	for name, project := range projects {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			wrong, right := fmt.Sprintf(project.code, "*"), fmt.Sprintf(project.code, "+ 0 +")
			w := m.repository(does(project.source, wrong), does(project.source, right), does(project.source, wrong), does(project.source, right))
			for name, content := range project.files {
				m.write(inside(w, name), content)
			}
			m.write(inside(w, project.source), fmt.Sprintf(project.code, "- 0 - 0 -"))
			setup := exec.Command("sh", "-c", project.setup)
			setup.Dir = string(w)
			out, err := setup.CombinedOutput()
			require.NoError(t, err, string(out))

			m.withRealEnvironment(w)
			c := m.serve()
			for _, isolate := range []bool{true, false} {
				got := c.call(in(w, args{"check": project.check, "protect": []string{project.protect}, "isolate": isolate, "timeout": 600})).ok()
				assert.Equal(t, 2, got.Attempts)
				assert.Contains(t, readFile(t, got.Log), "got 6", "the check saw the agent's first try, and not the original")
				assert.Equal(t, []string{inside(w, project.source)}, got.EditedFiles)
				assert.Empty(t, got.Warnings)
			}
		})
	}
}
