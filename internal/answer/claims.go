package answer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Three formats make a string a claim about the world, which a worker cannot see. So the worker takes each
// claim for true and reports it. The parent looks those up, and has the value judged again if one is false.

// The formats of evidence.
const (
	PathFormat     = "existing-path"
	CitationFormat = "citation"
	QuoteFormat    = "quote"
)

var meanings = map[string]string{
	PathFormat: "a file or folder that exists in the workspace, named from your working directory",
	CitationFormat: "PATH:LINE: TEXT, where PATH names a file from your working directory, " +
		"and TEXT is copied from the one line with that number",
	QuoteFormat: "words that are copied exactly from the text that you are given, with none left out between them",
}

// IsEvidence reports whether a format is one of evidence.
func IsEvidence(format string) bool { return meanings[format] != "" }

// A Claim is a string of an answer that has a format of evidence.
type Claim struct{ Format, Text string }

// A LookUp is given claims in sorted order. For each that is false, it says what was wanted in its place.
type LookUp func(context.Context, []Claim) map[Claim]string

// With returns a schema whose claims lookUp judges. A schema without that takes every claim for false.
func (s *Schema) With(lookUp LookUp) *Schema {
	if s == nil {
		return nil
	}
	bound := *s
	bound.lookUp = lookUp
	return &bound
}

// Uses reports whether the schema, which may be nil, has this format of evidence.
func (s *Schema) Uses(format string) bool { return s != nil && slices.Contains(s.formats, format) }

// EvidenceNote tells an agent what the formats of evidence in the schema mean. It is empty if there are none.
func (s *Schema) EvidenceNote() string {
	if s == nil || s.formats == nil {
		return ""
	}
	lines := []string{"These formats in the schema are looked up, and an answer that misses is refused:"}
	for _, format := range s.formats {
		lines = append(lines, "- "+format+": "+meanings[format]+".")
	}
	return strings.Join(lines, "\n")
}

// validate has a worker judge values, until it has taken no false claim for true.
func (s *Schema) validate(ctx context.Context, value []byte) outcome {
	j := job{Schema: s.Source, Value: value, Known: map[Claim]string{}}
	for {
		reply := askWorker(ctx, j)
		if reply.Assumed == nil {
			return reply
		}
		problems := s.judgeClaims(ctx, reply.Assumed)
		if len(problems) == 0 {
			return reply
		}
		for _, claim := range reply.Assumed { // The next pass may take other branches, and meet new claims there.
			j.Known[claim] = problems[claim]
		}
	}
}

func (s *Schema) judgeClaims(ctx context.Context, claims []Claim) map[Claim]string {
	if s.lookUp != nil {
		return s.lookUp(ctx, claims)
	}
	problems := map[Claim]string{}
	for _, claim := range claims {
		problems[claim] = "evidence that can be looked up"
	}
	return problems
}

// ledger is a worker's account of the claims in one value.
type ledger struct {
	// known says what is wrong with each claim that has been looked up, and is empty for a true one.
	known   map[Claim]string
	assumed map[Claim]bool
}

// formats returns the formats of evidence, for a compiler.
func (l *ledger) formats() (all []*jsonschema.Format) {
	for name := range meanings {
		all = append(all, &jsonschema.Format{Name: name, Validate: func(value any) error {
			if s, isString := value.(string); isString {
				return l.judge(Claim{name, s})
			}
			return nil
		}})
	}
	return all
}

func (l *ledger) judge(claim Claim) error {
	problem, isKnown := l.known[claim]
	if !isKnown {
		l.assumed[claim] = true
	}
	if problem != "" {
		return errors.New(problem)
	}
	return nil
}

func (l *ledger) sortedAssumptions() []Claim {
	return slices.SortedFunc(maps.Keys(l.assumed), func(a, b Claim) int {
		return cmp.Or(cmp.Compare(a.Format, b.Format), cmp.Compare(a.Text, b.Text))
	})
}
