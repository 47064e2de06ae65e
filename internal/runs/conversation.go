package runs

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// keepConversations outlasts records by default: a conversation whose note is gone
// would lose its readOnly without a word.
const keepConversations = 90 * 24 * time.Hour

// Conversation is the note that a conversation's last call leaves for the next.
type Conversation struct {
	Version int       `json:"version"`
	Expires time.Time `json:"expires"`
	// LastRun is the id of that call's run.
	LastRun string `json:"lastRun"`
	Inherited
	// Copy and Root are as in Run, for the copy that the next isolated call carries on from.
	Copy string `json:"copy,omitzero"`
	Root string `json:"root,omitzero"`
}

// Inherited are the arguments that a follow-up takes over, unless it names them.
type Inherited struct {
	Backend  string `json:"backend"`
	Model    string `json:"model,omitzero"`
	ReadOnly bool   `json:"readOnly,omitzero"`
	Isolate  bool   `json:"isolate,omitzero"`
}

func (s *Store) conversationPath(name string) string { return s.path(conversationsDir, name+".json") }

// Conversation returns the note on a conversation, which is zero if there is none.
func (s *Store) Conversation(id string) (Conversation, error) {
	return s.readConversation(fileName(id))
}

func (s *Store) readConversation(name string) (note Conversation, _ error) {
	path := s.conversationPath(name)
	content, err := s.read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Conversation{}, nil
	}
	if err == nil {
		err = json.Unmarshal(content, &note)
	}
	if note.Version > formatVersion {
		err = errNewer
	}
	if err != nil {
		return Conversation{}, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return note, nil
}

// SaveConversation makes this run the conversation's last. The caller holds its lock.
func (c *Claim) SaveConversation(id string, note Conversation) error {
	note.Version, note.LastRun, note.Expires = formatVersion, c.ID, time.Now().UTC().Add(max(c.keep, keepConversations))
	content, err := json.Marshal(note, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	name := fileName(id)
	return errors.Join(c.store.expireAt(note.Expires, conversationsDir, name),
		c.store.replace(c.store.conversationPath(name), c.store.activePath(c.ID, noteSuffix), content, note.Expires))
}
