package review

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/text"
)

// Formats are the ways to print a review, by name. In none of them can a model's text be a command to a CI runner.
var Formats = map[string]func(Review) string{"text": asText, "github": asGitHub, "sarif": asSARIF}

const maxShownBytes = 4096

func asText(r Review) string {
	var s strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&s, "%s:%.0f: %s: %s\n",
			text.Line(f.File, maxShownBytes), f.Line, f.Severity, text.Line(f.Reason, maxShownBytes))
	}
	return text.Inert(s.String())
}

// level is a finding's weight, in the word that GitHub and SARIF both use.
func (f Finding) level() string {
	if f.isAtLeast("major") {
		return "error"
	}
	return "warning"
}

func (f Finding) message() string {
	if strings.TrimSpace(f.Fix) == "" {
		return f.Reason
	}
	return f.Reason + "\nFix: " + f.Fix
}

var (
	escapeMessage  = strings.NewReplacer("%", "%25", "\n", "%0A")
	escapeProperty = strings.NewReplacer("%", "%25", "\n", "%0A", ":", "%3A", ",", "%2C")
)

// asGitHub writes a workflow command for each finding, which GitHub Actions shows beside its line.
func asGitHub(r Review) string {
	shown := func(s string) string { return text.Inert(text.Printable(text.Clip(s, maxShownBytes))) }
	var s strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&s, "::%s file=%s,", f.level(), escapeProperty.Replace(shown(f.File)))
		if f.Line > 0 {
			fmt.Fprintf(&s, "line=%.0f,", f.Line)
		}
		fmt.Fprintf(&s, "title=%s::%s\n", f.Severity, escapeMessage.Replace(shown(f.message())))
	}
	return s.String()
}

// These are the parts of SARIF 2.1.0 that we write.
type (
	sarifLog struct {
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name    string `json:"name"`
				Version string `json:"version"`
			} `json:"driver"`
		} `json:"tool"`
		Results []sarifResult `json:"results"`
	}
	sarifResult struct {
		RuleID  string `json:"ruleId"`
		Level   string `json:"level"`
		Message struct {
			Text string `json:"text"`
		} `json:"message"`
		Locations [1]struct {
			PhysicalLocation sarifLocation `json:"physicalLocation"`
		} `json:"locations"`
	}
	sarifLocation struct {
		ArtifactLocation struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region,omitzero"`
	}
)

func asSARIF(r Review) string {
	var run sarifRun
	run.Tool.Driver.Name, run.Tool.Driver.Version = "agy-bridge", agent.Version()
	for _, f := range r.Findings {
		result := sarifResult{RuleID: f.Severity, Level: f.level()}
		result.Message.Text = text.Inert(text.Printable(f.message())) // Tools print it as it is, perhaps in a CI log.
		place := &result.Locations[0].PhysicalLocation
		place.ArtifactLocation.URI, place.Region.StartLine = (&url.URL{Path: f.File}).String(), int(f.Line)
		run.Results = append(run.Results, result)
	}
	encoded, _ := json.Marshal(sarifLog{"2.1.0", []sarifRun{run}}) // It is plain data.
	return text.Inert(string(encoded)) + "\n"
}
