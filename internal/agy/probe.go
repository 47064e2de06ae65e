package agy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"agy-bridge/internal/proc"
	"agy-bridge/internal/text"
)

const (
	probeTimeout  = 30 * time.Second
	maxProbeBytes = 1 << 20
)

// Probe asks agy the questions that spend no quota. None may be asked with
// --disable-slash-commands, which would send the question to a model.
type Probe struct {
	Path string
	Dir  string
	Env  []string
}

// Version is a release of agy.
type Version [3]int

// MinVersion is the first release that reads messages from stdin.
var MinVersion = Version{1, 1, 15}

// Before reports whether v is older than other.
func (v Version) Before(other Version) bool { return slices.Compare(v[:], other[:]) < 0 }

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

// Version returns agy's version.
func (p Probe) Version(ctx context.Context) (v Version, err error) {
	out, err := p.run(ctx, "--version")
	if err != nil {
		return v, err
	}
	parts := regexp.MustCompile(`(\d+)\.(\d+)\.(\d+)`).FindStringSubmatch(out)
	if parts == nil {
		return v, fmt.Errorf("no version in %q", text.Clip(out, 100))
	}
	for i := range v {
		v[i], _ = strconv.Atoi(parts[i+1])
	}
	return v, nil
}

// Models lists the model names on offer. It fails when agy is signed out.
func (p Probe) Models(ctx context.Context) (names []string, err error) {
	out, err := p.run(ctx, "models")
	for line := range strings.Lines(out) {
		if name, _, ok := strings.Cut(line, "\t"); ok {
			names = append(names, name)
		}
	}
	return names, err
}

// ErrNoSettingsFlag means that agy is older than 1.4.10.
var ErrNoSettingsFlag = errors.New("this agy has no --settings flag")

// CheckSettings has agy load the settings that calls use. It must be signed in.
func (p Probe) CheckSettings(ctx context.Context) error {
	_, err := p.run(ctx, "--settings="+Launch{Access: ReadOnly}.settings(), "-p", "/config")
	if err != nil && refusal([]report{{text: err.Error()}}) == SettingsRefused {
		return ErrNoSettingsFlag
	}
	return err
}

// Quota is what is left of one allowance.
type Quota struct {
	Name      string  `json:"name"`
	Window    string  `json:"window"`
	Remaining float64 `json:"remaining_fraction"`
	Resets    string  `json:"reset_time"`
}

// Quotas lists the account's allowances. agy must be signed in, and not with an API key.
func (p Probe) Quotas(ctx context.Context) (quotas []Quota, err error) {
	out, err := p.run(ctx, "-p", "/usage", "--output-format", "json")
	if err != nil {
		return nil, err
	}
	var usage struct {
		Command struct {
			Data struct {
				Groups []struct{ Buckets []Quota }
			}
		}
	}
	err = json.Unmarshal([]byte(out[max(0, strings.IndexByte(out, '{')):]), &usage, json.MatchCaseInsensitiveNames(true))
	for _, group := range usage.Command.Data.Groups {
		quotas = append(quotas, group.Buckets...)
	}
	return quotas, err
}

func (p Probe) run(ctx context.Context, args ...string) (string, error) {
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	var stderr stderr
	tree, err := proc.Start(proc.Spec{Path: p.Path, Args: args, Dir: p.Dir, Env: p.Env, OnStderr: stderr.read})
	if err != nil {
		return "", err
	}
	defer tree.Stdout.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("no answer in %s", probeTimeout))
	defer cancel()
	context.AfterFunc(ctx, tree.Stop)
	tree.CloseInput()

	out, err := text.Read(tree.Stdout, maxProbeBytes)
	if err != nil {
		tree.Stop()
	}
	status := tree.Wait()
	if err = cmp.Or(context.Cause(ctx), err); err == nil && status != 0 {
		signs := stderr.snapshot()
		err = fmt.Errorf("%s (exit status %d)", text.Line(cmp.Or(signs.complaint, signs.tail, string(out)), 300), status)
	}
	return string(out), err
}
