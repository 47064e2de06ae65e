package runs

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// keepConversations outlasts records by default: a conversation whose options are gone
// would lose its readOnly without a word.
const keepConversations = 90 * 24 * time.Hour

// Conversation is what a conversation's last call leaves for the next.
type Conversation struct {
	Version int       `json:"version"`
	Expires time.Time `json:"expires"`
	// LastRun is the id of that call's run.
	LastRun string `json:"lastRun"`
	Inherited
	// Copy and Root are as in Summary, for the copy that the next isolated call carries on from.
	Copy string `json:"copy,omitzero"`
	Root string `json:"root,omitzero"`
	Breaches
}

// Breaches are the protected files that a conversation's runs have changed.
type Breaches struct {
	// Firsts has the fingerprint that each must get back, by its path.
	Firsts map[string]string `json:"firsts,omitempty"`
	// UnjudgedRun, if it is set, is a run that may have changed more. It is one that has not ended, or was killed.
	UnjudgedRun string `json:"unjudgedRun,omitzero"`
}

// Inherited are the arguments that a follow-up takes over, unless it names them.
type Inherited struct {
	Backend  string `json:"backend"`
	Model    string `json:"model,omitzero"`
	ReadOnly bool   `json:"readOnly,omitzero"`
	Isolate  bool   `json:"isolate,omitzero"`
	// Check and Protect go only to a follow-up that may edit.
	Check   string   `json:"check,omitzero"`
	Protect []string `json:"protect,omitempty"`
}

func (s *Store) conversationPath(name string) string { return s.path(conversationsDir, name+".json") }

// Conversation returns what is stored about a conversation, which is zero if there is none.
func (s *Store) Conversation(id string) (Conversation, error) {
	if id == "" {
		return Conversation{}, nil
	}
	stored, err := s.readConversation(fileName(id))
	if err == nil && stored.Version == 0 && s.displaced {
		return stored, errors.New("its options may be in the state folder, which cannot be used")
	}
	return stored, err
}

func (s *Store) readConversation(name string) (stored Conversation, _ error) {
	path := s.conversationPath(name)
	content, err := s.read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Conversation{}, nil
	}
	if err == nil {
		err = json.Unmarshal(content, &stored)
	}
	if stored.Version > formatVersion {
		err = errNewer
	}
	if err != nil {
		return Conversation{}, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return stored, nil
}

// SaveConversation makes this run the conversation's last. The caller holds its lock.
func (c *Claim) SaveConversation(id string, stored Conversation) error {
	stored.Version, stored.LastRun, stored.Expires = formatVersion, c.ID, time.Now().UTC().Add(max(c.keep,
		keepConversations))
	content, err := json.Marshal(stored, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	name := fileName(id)
	return errors.Join(c.store.expireAt(stored.Expires, conversationsDir, name),
		c.store.replace(c.store.conversationPath(name), c.store.activePath(c.ID, conversationSuffix),
			content, stored.Expires))
}
