package answer

import (
	"fmt"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxPatternBytes = 32 << 10
	// The default backtracking stack is too small for `^(a|b)*$` on a long string.
	backtrackingSlots = 8 << 20
)

// pattern is an ECMA-262 regular expression. Go's own lacks look-around, which Zod emits.
type pattern struct {
	regexp *regexp2.Regexp
	budget *budget
}

// patternEngine remembers what it compiles, because the validator asks for each pattern twice.
func patternEngine(b *budget) jsonschema.RegexpEngine {
	known := map[string]jsonschema.Regexp{}
	return func(source string) (_ jsonschema.Regexp, err error) {
		if known[source] == nil {
			known[source], err = compilePattern(source, b)
		}
		return known[source], err
	}
}

func compilePattern(source string, b *budget) (jsonschema.Regexp, error) {
	if len(source) > maxPatternBytes {
		return nil, fmt.Errorf("longer than %d bytes", maxPatternBytes)
	}
	b.step()
	stack := regexp2.OptionMaxBacktrackingStackSize(backtrackingSlots)
	compiled, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode, stack)
	if err != nil {
		// Unicode mode refuses needless escapes such as `\_`, which are common.
		compiled, err = regexp2.Compile(source, regexp2.ECMAScript, stack)
	}
	if err != nil {
		return nil, err
	}
	return &pattern{compiled, b}, nil
}

func (p *pattern) String() string { return p.regexp.String() }

// MatchString ends the whole validation when it cannot decide. To answer "no
// match" would let a bad value through under `not`.
func (p *pattern) MatchString(s string) bool {
	p.budget.step()
	p.regexp.MatchTimeout = max(time.Until(p.budget.deadline), time.Millisecond)
	matched, err := p.regexp.MatchString(s)
	if err != nil {
		panic(fmt.Errorf("the pattern %s backtracks too much", show(p.String())))
	}
	return matched
}
