package answer

import (
	"bufio"
	"encoding/gob"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"agy-bridge/internal/fault"
)

const workerName = "agy-validator"

// The worker takes over in init rather than in main, so that it works in any binary
// that imports this package, test binaries included.
func init() {
	if len(os.Args) == 1 && os.Args[0] == workerName {
		work()
		syscall.Exit(0) // os.Exit sleeps for a second under the race detector.
	}
}

// job asks a worker to compile a schema, and to validate a value if there is one.
type job struct {
	Schema, Value []byte
	// Known has the claims that have been looked up, as in a ledger.
	Known map[Claim]string
	// IsList says that Value is an array of values, each to be judged alone.
	IsList bool
}

// outcome is a worker's reply.
type outcome struct {
	// Overrun says which limit the job reached. The worker then exits.
	Overrun string

	Err           *fault.Error
	RefersOutside bool

	Draft          int
	Names, Formats []string

	Violations []fault.Violation
	More       bool
	// Assumed are the claims that were taken for true without being known.
	Assumed []Claim
	// Each has an outcome for each value of a list, unless the list as a whole could not be judged.
	Each []outcome
}

// overrun is a panic that means a limit was reached. Any other is a bug.
type overrun string

// The limits of one job. They measure the worker's own CPU time and live memory, so
// other calls, a busy machine and a suspend change nothing.
const (
	compileTime = 2 * time.Second
	baseTime    = time.Second
	timePerByte = 2 * time.Second / (1 << 20)
	// timePerPair is for each value that may have to meet each subschema, as under a wide oneOf.
	timePerPair = 3 * time.Microsecond
	maxTime     = 2 * time.Minute
	// baseMemory comes on top of twice what the decoded answer takes.
	baseMemory = 128 << 20
)

// work serves jobs until its input ends, which also happens when the parent dies.
func work() {
	signal.Ignore(os.Interrupt) // Ctrl-C reaches us too, but it is for the parent to act on.
	runtime.GOMAXPROCS(2)       // On more cores, idle collectors would be charged as CPU time.
	debug.SetGCPercent(400)
	jobs := make(chan job)
	go func() {
		for decoder := gob.NewDecoder(bufio.NewReader(os.Stdin)); ; {
			var next job
			if decoder.Decode(&next) != nil {
				syscall.Exit(0)
			}
			jobs <- next
		}
	}()
	replies, compiled := gob.NewEncoder(os.Stdout), map[string]*validator{}
	for next := range jobs {
		if len(compiled) > 8 {
			clear(compiled)
		}
		if reply := do(next, compiled); replies.Encode(reply) != nil || reply.Overrun != "" {
			return
		}
	}
}

func do(j job, compiled map[string]*validator) outcome {
	v := compiled[string(j.Schema)]
	if v == nil {
		failure := within(compileTime, baseMemory, func() outcome {
			var err *compileError
			if v, err = newValidator(j.Schema); err != nil {
				return outcome{Err: err.Error, RefersOutside: err.refersOutside}
			}
			return outcome{}
		})
		if failure.Err != nil || failure.Overrun != "" {
			return failure
		}
		compiled[string(j.Schema)] = v
	}
	if j.Value == nil {
		return outcome{Draft: v.root.DraftVersion, Names: v.names, Formats: v.formats}
	}

	debug.SetMemoryLimit(1 << 62)
	before := measure("/gc/heap/allocs:bytes")
	value, problem := decode(j.Value, maxAnswerDepth)
	if problem != nil {
		return outcome{Violations: []fault.Violation{*problem}}
	}
	cpu := baseTime + time.Duration(len(j.Value))*timePerByte +
		time.Duration(v.size)*time.Duration(countValues(value))*timePerPair
	return within(min(cpu, maxTime), baseMemory+2*(measure("/gc/heap/allocs:bytes")-before), func() (o outcome) {
		if !j.IsList {
			return v.validate(value, j.Known)
		}
		for _, element := range value.([]any) {
			o.Each = append(o.Each, v.validate(element, nil))
		}
		return o
	})
}

// within returns task's outcome, or gives up on it at a limit. Only an exit stops it then.
func within(cpu time.Duration, memory uint64, task func() outcome) outcome {
	debug.SetMemoryLimit(int64(memory) * 5 / 4) // This makes the collector measure live memory in time.
	done, started := make(chan outcome, 1), cpuTime()
	go func() {
		defer func() {
			switch reason := recover().(type) {
			case nil:
			case overrun:
				done <- outcome{Overrun: string(reason)}
			default:
				done <- outcome{Err: fault.Bug("the validator panicked: %v", reason)}
			}
		}()
		done <- task()
	}()
	// Live memory is as of the last collection, which may have been during an earlier job.
	cycles := measure("/gc/cycles/total:gc-cycles")
	for tick := time.Tick(2 * time.Millisecond); ; {
		select {
		case o := <-done:
			return o
		case <-tick:
		}
		used := measure("/memory/classes/heap/stacks:bytes")
		if measure("/gc/cycles/total:gc-cycles") > cycles {
			used += measure("/gc/heap/live:bytes")
		}
		switch {
		case cpuTime()-started > cpu:
			return outcome{Overrun: "it takes too long"}
		case used > memory:
			return outcome{Overrun: "it takes too much memory"}
		}
	}
}

func measure(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
