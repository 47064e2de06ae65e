package live

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"agy-bridge/internal/agent"
	"agy-bridge/internal/bridge"
	"agy-bridge/internal/rawjson"
	"agy-bridge/internal/runs"
	"agy-bridge/internal/text"
)

// Recorder saves what an agent printed during each check, as a case that the project's
// scripted agent can play back.
type Recorder struct {
	// Dir is where the files go. If it is empty, nothing is saved.
	Dir string

	backend, repository string
	request             bridge.Request

	mu     sync.Mutex
	script script
	// current is the list that the next cue belongs to.
	current *[]cue
}

// script and cue have the form of golden/*.run.json.
type script struct {
	Launches []*[]cue `json:"launches"`
	Turns    []*[]cue `json:"turns,omitempty"`
	Closing  []cue    `json:"closing,omitempty"`
}

type cue struct {
	Stdout string `json:"stdout,omitzero"`
	Stderr string `json:"stderr,omitzero"`
	Exit   *int   `json:"exit,omitzero"`
}

func (r *Recorder) begin(backend, repository string) error {
	r.backend, r.repository = backend, repository
	if r.Dir == "" {
		return nil
	}
	return os.MkdirAll(r.Dir, 0o700)
}

// Tap is the agent.Tap of the back ends that are being tried.
func (r *Recorder) Tap(what agent.TapKind, detail string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch what {
	case agent.Started:
		r.current, r.script.Closing = &[]cue{}, nil
		r.script.Launches = append(r.script.Launches, r.current)
	case agent.InputSent:
		r.current = &[]cue{}
		r.script.Turns = append(r.script.Turns, r.current)
	case agent.InputClosed:
		r.current = &r.script.Closing
	case agent.Stdout:
		*r.current = append(*r.current, cue{Stdout: withoutConfiguration(detail) + "\n"})
	case agent.Stderr:
		*r.current = append(*r.current, cue{Stderr: detail})
	case agent.Exited:
		if status, _ := strconv.Atoi(detail); status != 0 {
			*r.current = append(*r.current, cue{Exit: &status})
		}
	}
}

// count says how many lines of the agent's output have held part during this check.
func (r *Recorder) count(part string) (lines int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, turn := range r.script.Turns {
		for _, c := range *turn {
			if strings.Contains(c.Stdout, part) {
				lines++
			}
		}
	}
	return lines
}

// withoutConfiguration empties a reply that holds the user's settings, which can have keys in them.
func withoutConfiguration(line string) string {
	reply := rawjson.Members(jsontext.Value(line))
	if rawjson.Members(reply.Get("result")).Get("config") == nil {
		return line
	}
	return string(reply.With("result", jsontext.Value(`{"config":{}}`)).JSON())
}

var profileName = text.Pattern(`agy-bridge-[a-z2-7]{26}`)

var identifier = text.Pattern(`[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|` +
	`[\w.+-]+@[\w-]+(\.[\w-]+)*\.[a-z]{2,}`)

// save writes the check's streams and its result, unless it started no process.
func (r *Recorder) save(row Row, result runs.Result) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	played := r.script
	r.script = (script{})
	if r.Dir == "" || played.Launches == nil {
		return nil
	}
	request := r.request
	request.Cwd, request.Backend = "", r.backend
	run, err := json.Marshal(struct {
		About     string         `json:"about"`
		Arguments bridge.Request `json:"arguments"`
		Agent     script         `json:"agent"`
	}{row.String(), request, played}, rawjson.Lenient, jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	want := map[string]any{"status": result.Status}
	if result.Error != nil {
		want["error"] = map[string]any{"code": result.Error.Code}
	}
	wanted, err := json.Marshal(want, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	name := filepath.Join(r.Dir, r.backend+"-live-"+strings.ReplaceAll(row.Name, " ", "-"))
	if err := os.WriteFile(name+".run.json", []byte(r.anonymous(string(run), result)+"\n"), 0o600); err != nil {
		return err
	}
	return os.WriteFile(name+".want.json", append(wanted, '\n'), 0o600)
}

// anonymous replaces paths, ids and addresses. The same id always gets the same stand-in.
func (r *Recorder) anonymous(run string, result runs.Result) string {
	home, _ := os.UserHomeDir()
	for _, pair := range [][2]string{{r.repository, "$CWD"}, {filepath.Dir(r.repository), "/scratch"},
		{home, "$HOME"}, {filepath.Dir(filepath.Dir(r.repository)), "$HOME"}} {
		// A path is escaped once in an argument, and twice in a line of JSON.
		for range 2 {
			pair[0] = strings.Trim(string(rawjson.Quote(pair[0])), `"`)
			if len(pair[0]) > 1 {
				run = strings.ReplaceAll(run, pair[0], pair[1])
			}
		}
	}
	if result.ConversationID != nil {
		run = strings.ReplaceAll(run, *result.ConversationID, "conversation-1")
	}
	run = profileName().ReplaceAllString(run, "") // It is new in each process, so the case could not be played back.
	standIns := map[string]string{}
	return identifier().ReplaceAllStringFunc(run, func(id string) string {
		if standIns[id] == "" {
			standIns[id] = fmt.Sprintf("id-%d", len(standIns)+1)
		}
		return standIns[id]
	})
}
