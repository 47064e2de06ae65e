package agytest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

// serveAsCodex answers requests until the end of stdin. Each is journalled whole, as a message.
func (p *player) serveAsCodex(methods map[string][][]Cue) {
	count := map[string]int{}
	for input := json.NewDecoder(os.Stdin); ; {
		var line json.RawMessage
		if input.Decode(&line) != nil {
			return
		}
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ ThreadID string }
		}
		must(0, json.Unmarshal(line, &request))
		p.message, p.request, p.conversation = string(line), request.ID, cmp.Or(request.Params.ThreadID, p.conversation)
		here.note(Entry{Kind: Received, Message: p.message})
		if request.ID == nil || request.Method == "" {
			continue
		}
		cues := []Cue(nil)
		if lists := methods[request.Method]; lists != nil {
			cues = lists[min(count[request.Method], len(lists)-1)]
		}
		count[request.Method]++
		if request.Method == "turn/start" {
			p.step++
		}
		if len(cues) == 0 || cues[0].Reply == nil && cues[0].Refuse == nil && cues[0].Exit == nil {
			p.performAsCodex(Cue{Reply: p.plainReply(request.Method)})
		}
		p.play(cues)
	}
}

// plainReply is what a Codex with no configuration says when all is well.
func (p *player) plainReply(method string) json.RawMessage {
	switch method {
	case "config/read":
		return raw(`{"config":{}}`)
	case "command/exec":
		return raw(`{"exitCode":0,"stdout":"","stderr":""}`)
	case "turn/start":
		return raw(`{"turn":{"id":"turn-%d","status":"inProgress"}}`, p.step)
	case "thread/start", "thread/resume":
		sandbox := "dangerFullAccess"
		if strings.Contains(p.message, `":workspace"`) {
			sandbox = "workspaceWrite"
		} else if strings.Contains(p.message, `":read-only"`) {
			sandbox = "readOnly"
		}
		return raw(`{"thread":{"id":%s},"cwd":%s,"approvalPolicy":"never",`+
			`"approvalsReviewer":"user","sandbox":{"type":%q}}`, quote(p.conversation), quote(p.launch.Dir), sandbox)
	default:
		return raw(`{}`)
	}
}

func (p *player) performAsCodex(cue Cue) {
	switch {
	case cue.Reply != nil:
		fmt.Printf("{\"id\":%s,\"result\":%s}\n", p.request, cue.Reply)
	case cue.Refuse != nil:
		fmt.Printf("{\"id\":%s,\"error\":%s}\n", p.request, cue.Refuse)
	default: // A key of the cue's own comes later, and so wins.
		fmt.Printf("{\"method\":%q,\"params\":{\"threadId\":%s,\"turnId\":\"turn-%d\",%s}\n",
			cue.Notify, quote(p.conversation), p.step, cue.Params[1:])
	}
}
