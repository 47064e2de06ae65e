package answer

import (
	"fmt"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxPatternBytes = 32 << 10
	// The default backtracking stack is too small for `^(a|b)*$` on a long string.
	backtrackingSlots = 8 << 20
)

// pattern is an ECMA-262 regular expression. Go's own lacks look-around, which Zod emits.
type pattern struct{ *regexp2.Regexp }

// patternEngine remembers what it compiles, because the validator asks for each pattern twice.
func patternEngine() jsonschema.RegexpEngine {
	known := map[string]jsonschema.Regexp{}
	return func(source string) (_ jsonschema.Regexp, err error) {
		if known[source] == nil {
			known[source], err = compilePattern(source)
		}
		return known[source], err
	}
}

func compilePattern(source string) (jsonschema.Regexp, error) {
	if len(source) > maxPatternBytes {
		return nil, fmt.Errorf("longer than %d bytes", maxPatternBytes)
	}
	stack := regexp2.OptionMaxBacktrackingStackSize(backtrackingSlots)
	compiled, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode, stack)
	if err != nil {
		// Unicode mode refuses needless escapes such as `\_`, which are common.
		compiled, err = regexp2.Compile(source, regexp2.ECMAScript, stack)
	}
	if err != nil {
		return nil, err
	}
	return pattern{compiled}, nil
}

// MatchString ends the whole validation when it cannot decide. To answer "no
// match" would let a bad value through under `not`.
func (p pattern) MatchString(s string) bool {
	matched, err := p.Regexp.MatchString(s)
	if err != nil {
		panic(overrun(fmt.Sprintf("the pattern %s backtracks too much", show(p.String()))))
	}
	return matched
}
