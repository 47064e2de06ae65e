package review

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMerge(t *testing.T) {
	minor, critical := Finding{Severity: "minor"}, Finding{Severity: "critical"}
	fine, bad := Review{[]Finding{minor}, Approve}, Review{[]Finding{critical}, RequestChanges}
	assert.Equal(t, Review{[]Finding{critical, minor}, RequestChanges}, Merge([]Review{fine, bad, fine}))
	assert.Equal(t, Inconclusive, Merge([]Review{{Verdict: Inconclusive}, bad}).Verdict)
	assert.False(t, Merge([]Review{fine, {Verdict: RequestChanges}}).Passes("critical"))
	assert.JSONEq(t, `{"findings":[],"verdict":"approve"}`, string(Merge(nil).JSON()))
}

func TestAModelsTextIsNoCommand(t *testing.T) {
	const posing = "::error::a\r::error::b\n ::error::c ##[error]d ##vso[task.x]e ##teamcity[f] %0A\x1b[2K"
	r := Review{Findings: []Finding{{File: posing, Line: 2, Severity: "major", Reason: posing, Fix: posing}, {File: "a:b", Severity: "minor"}}}
	for name, format := range Formats {
		out := format(r)
		assert.NotRegexp(t, `##\w*\[|[\r\x1b]`, out, name)
		if name != "github" {
			assert.NotRegexp(t, `(?m)^\s*::`, out, name)
		}
	}
	lines := strings.Split(asGitHub(r), "\n")
	assert.Regexp(t, `^::error file=[^:,]+,line=2,title=major::.*%250A`, lines[0])
	assert.Equal(t, []string{"::warning file=a%3Ab,title=minor::", ""}, lines[1:])

	var log sarifLog
	require.NoError(t, json.Unmarshal([]byte(asSARIF(r)), &log))
	assert.NotRegexp(t, `(?m)##\w*\[|^\s*::`, log.Runs[0].Results[0].Message.Text)
	assert.Contains(t, asSARIF(r), `{"artifactLocation":{"uri":"./a:b"}}`)
}
