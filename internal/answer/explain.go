package answer

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"agy-bridge/internal/fault"
	"agy-bridge/internal/text"
)

const (
	maxViolations     = 20
	maxViolationBytes = 200
)

func violation(path, message string) fault.Violation {
	return fault.Violation{Path: text.Clip(path, maxViolationBytes), Message: text.Clip(message, maxViolationBytes)}
}

// explain turns the validator's tree of errors into a short list in document
// order. The list is never empty. more says that it had to be cut.
func explain(err error, value any) (violations []fault.Violation, more bool) {
	var problems []problem
	if tree, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		problems = flattener{}.flatten(tree)
	}
	for _, p := range problems[:min(len(problems), maxViolations)] {
		var pointer jsontext.Pointer
		for _, token := range p.path {
			pointer = pointer.AppendToken(token)
		}
		violations = append(violations, violation(string(pointer), p.describe(lookup(value, p.path))))
	}
	if violations == nil {
		return []fault.Violation{violation("", "does not satisfy the schema")}, false
	}
	return slices.Compact(violations), len(problems) > maxViolations
}

// problem is one keyword's failure. Words come later, for the few that are shown.
type problem struct {
	path   []string
	schema string
	kind   jsonschema.ErrorKind
	// others are the same choice as offered by other branches of a union.
	others []jsonschema.ErrorKind
	// cause says what is wrong with a property's name.
	cause *problem
}

// flattener remembers its results, because remembered references share subtrees.
type flattener map[*jsonschema.ValidationError][]problem

func (f flattener) flatten(err *jsonschema.ValidationError) []problem {
	self := problem{path: err.InstanceLocation, schema: err.SchemaURL, kind: err.ErrorKind}
	if len(err.Causes) == 0 {
		return []problem{self}
	}
	if known, ok := f[err]; ok {
		return known
	}
	var problems []problem
	switch self.kind.(type) {
	case *kind.Contains, *kind.MinContains: // No one item is at fault.
		problems = []problem{self}
	case *kind.PropertyNames:
		self.cause = &f.flatten(err.Causes[0])[0]
		problems = []problem{self}
	case *kind.AnyOf, *kind.OneOf:
		branches := make([][]problem, len(err.Causes))
		for i, cause := range err.Causes {
			branches[i] = f.flatten(cause)
		}
		problems = closest(branches, len(self.path))
	default:
		for _, cause := range err.Causes {
			problems = append(problems, f.flatten(cause)...)
			if len(problems) > 10*maxViolations {
				problems = earliest(problems)
			}
		}
		problems = slices.Clone(earliest(problems))
	}
	f[err] = problems
	return problems
}

// earliest keeps one problem more than is shown, to tell that there are more.
func earliest(problems []problem) []problem {
	slices.SortFunc(problems, compareProblems)
	problems = slices.CompactFunc(problems, func(a, b problem) bool { return compareProblems(a, b) == 0 })
	return problems[:min(len(problems), maxViolations+1)]
}

// closest picks the branch of a union that the value, at depth, most likely meant.
// Where all branches of its kind offer choices at one place, it lists them together.
func closest(branches [][]problem, depth int) []problem {
	best := slices.MinFunc(branches, func(a, b []problem) int {
		return slices.Compare(distance(a, depth), distance(b, depth))
	})
	best = slices.Clone(best)
	for i := range best {
		p := &best[i]
		if !isChoice(p.kind) || len(p.path) > depth+1 {
			continue
		}
		var offers []jsonschema.ErrorKind
		for _, branch := range branches {
			if j := slices.IndexFunc(branch,
				func(q problem) bool { return isChoice(q.kind) && slices.Equal(q.path, p.path) }); j >= 0 {
				offers = append(append(offers, branch[j].kind), branch[j].others...)
			} else if distance(branch, depth)[0] == 0 {
				offers = nil
				break
			}
		}
		if offers != nil {
			p.kind, p.others = offers[0], offers[1:min(len(offers), maxChoices)]
		}
	}
	return best
}

// distance ranks a failed branch, smaller being closer. Worst is to be the wrong
// sort of value, then to have the wrong tag, then the wrong set of properties.
func distance(branch []problem, depth int) []int {
	var wrongSort, wrongTag, wrongShape int
	for _, p := range branch {
		switch _, forbidden := p.kind.(*kind.FalseSchema); {
		case len(p.path) == depth && (isChoice(p.kind) || forbidden):
			wrongSort = 1
		case len(p.path) == depth:
			wrongShape += weight(p.kind)
		case len(p.path) == depth+1 && isTag(p.kind):
			wrongTag = 1
		}
	}
	return []int{wrongSort, wrongTag, wrongShape, len(branch), -len(branch[0].path)}
}

func weight(k jsonschema.ErrorKind) int {
	switch k := k.(type) {
	case *kind.Required:
		return len(k.Missing)
	case *kind.AdditionalProperties:
		return len(k.Properties)
	}
	return 1
}

func isTag(k jsonschema.ErrorKind) bool {
	enum, isEnum := k.(*kind.Enum)
	_, isConst := k.(*kind.Const)
	return isConst || isEnum && len(enum.Want) == 1
}

func isChoice(k jsonschema.ErrorKind) bool {
	switch k.(type) {
	case *kind.Type, *kind.Enum, *kind.Const:
		return true
	}
	return false
}

func compareProblems(a, b problem) int {
	if order := slices.CompareFunc(a.path, b.path, compareTokens); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(a.schema, b.schema), slices.Compare(a.keyword(), b.keyword()))
}

// keyword tells apart the problems that one subschema has with one value.
func (p problem) keyword() []string {
	if name, ok := p.kind.(*kind.PropertyNames); ok {
		return []string{"propertyNames", name.Property}
	}
	return p.kind.KeywordPath()
}

// compareTokens puts item 9 before item 10, and both before names.
func compareTokens(a, b string) int {
	width := func(token string) int {
		if strings.Trim(token, "0123456789") == "" {
			return len(token)
		}
		return 1 << 30
	}
	if a == b {
		return 0
	}
	return cmp.Or(cmp.Compare(width(a), width(b)), strings.Compare(a, b))
}
