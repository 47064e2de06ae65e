// Package evidence looks up what an answer claims: that a path exists, that a line
// says something, or that words were in what the agent was sent.
package evidence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"agy-bridge/internal/answer"
	"agy-bridge/internal/files"
	"agy-bridge/internal/text"
)

// Sources are what one answer may draw on.
type Sources struct {
	workspace files.Scope
	sent      []passage
}

// NewSources returns the sources of an answer about a workspace, to an agent that was sent these texts.
func NewSources(workspace files.Scope, sent ...string) *Sources {
	s := &Sources{workspace: workspace}
	for _, text := range sent {
		s.sent = append(s.sent, newPassage(text))
	}
	return s
}

// LookUp is an answer.LookUp. It reads the workspace as it is now.
func (s *Sources) LookUp(ctx context.Context, claims []answer.Claim) map[answer.Claim]string {
	problems, cited := map[answer.Claim]string{}, &citedFile{}
	for _, claim := range claims { // They are sorted, so the citations of one file come together.
		var err error
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case claim.Format == answer.PathFormat:
			err = s.findPath(claim.Text)
		case claim.Format == answer.CitationFormat:
			err = s.findCitation(claim.Text, cited)
		default:
			err = s.findQuote(claim.Text)
		}
		if err != nil {
			problems[claim] = err.Error()
		}
	}
	return problems
}

func (s *Sources) findPath(name string) error {
	// The user's rules hide what a file says, and not that it is there.
	if _, err := s.workspace.Resolve(name); err != nil && !errors.Is(err, files.ErrDenied) {
		return errors.New("a file or folder that exists in the workspace")
	}
	return nil
}

func (s *Sources) findQuote(quote string) error {
	if !slices.ContainsFunc(s.sent, func(p passage) bool { return p.has(quote) }) {
		return errors.New("words that are copied exactly from what you were given")
	}
	return nil
}

// lineNumber matches the middle of a citation. A path may have one too, so each is tried.
var lineNumber = text.Pattern(`:(\d+):`)

// citedFile is the file that was last read for a citation.
type citedFile struct {
	name   string
	isText bool
	lines  Lines
}

func (s *Sources) findCitation(citation string, cited *citedFile) error {
	const maxTries, maxFileBytes = 4, 64 << 20
	for _, at := range lineNumber().FindAllStringSubmatchIndex(citation, maxTries) {
		name, digits, quoted := citation[:at[0]], citation[at[2]:at[3]], citation[at[1]:]
		if name != cited.name {
			file, err := s.workspace.Read(name, maxFileBytes)
			*cited = citedFile{name, err == nil && !file.IsBinary, NewLines(file.Text)}
		}
		if !cited.isText {
			continue
		}
		number, _ := strconv.Atoi(digits) // One that is too large is the number of no line.
		sawDiff := slices.ContainsFunc(s.sent, func(p passage) bool { return p.isDiff })
		quote := NewQuote(strings.TrimSpace(quoted), sawDiff)
		if cited.lines.Has(number, quote) {
			return nil
		}
		if found := cited.lines.Find(quote); len(found) == 1 {
			return fmt.Errorf("the number of the line that has this text, which is %d", found[0])
		}
		return fmt.Errorf("text that line %s of that file has", text.Clip(digits, 20))
	}
	return errors.New("PATH:LINE: TEXT, where PATH is a text file in the workspace")
}
