package gateway

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/remedy"
	"gaiad/internal/statefile"
	"gaiad/internal/watched"
)

var keysFile = statefile.File[keyList]{Name: "gaiad-openai-keys.json", Format: 1}

// keyList is the stored form. A key is 256 random bits, so a plain hash of it cannot be searched.
type keyList struct {
	Format int         `json:"format"`
	Keys   []storedKey `json:"keys"`
}

type storedKey struct {
	Name      string  `json:"name"`
	Scope     string  `json:"scope"`
	Priority  string  `json:"priority,omitempty"`
	CreatedAt float64 `json:"created_at"`
	Hash      string  `json:"sha256"`

	NoInterrupt bool             `json:"no_interrupt,omitempty"`
	NoSave      bool             `json:"no_save,omitempty"`
	Allowed     client.Allowance `json:"allowed,omitzero"`
}

func storedKeyOf(key client.OpenAIKey, hash string) storedKey {
	return storedKey{
		Name: key.Name, Scope: string(key.Scope), Priority: string(key.Priority), CreatedAt: key.CreatedAt, Hash: hash,
		NoInterrupt: key.NoInterrupt, NoSave: key.NoSave, Allowed: key.Allowed,
	}
}

func (k storedKey) describe() client.OpenAIKey {
	return client.OpenAIKey{
		Name: k.Name, Scope: client.KeyScope(k.Scope), Priority: client.Priority(k.Priority), CreatedAt: k.CreatedAt,
		NoInterrupt: k.NoInterrupt, NoSave: k.NoSave, Allowed: k.Allowed,
	}
}

// keyStore checks keys from memory, and follows each valid edit of its file.
type keyStore struct {
	paths   home.Paths
	events  *events.Journal
	revoked func(name string)        // is told of each key that goes, by a command or by an edit
	current atomic.Pointer[heldKeys] // nil until the file has been read

	mu       sync.Mutex // makes readings and changes take turns, and guards reported
	reported bool       // that the file cannot be read
}

// heldKeys is replaced, never changed.
type heldKeys struct {
	keys []storedKey
	read *watched.Stamp
}

func hashOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

func (s *keyStore) all() ([]storedKey, error) {
	if held := s.current.Load(); held != nil && !held.read.Outdated() {
		return held.keys, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.readLocked()
}

// readLocked keeps the keys that it has while the file is missing or damaged, for writeBack to repair.
func (s *keyStore) readLocked() ([]storedKey, error) {
	before, stamp := s.current.Load(), watched.NewStamp(keysFile.Path(s.paths))
	file, found, err := keysFile.Find(s.paths)
	switch {
	case !found && before != nil:
		file.Keys = before.keys
	case err != nil:
		err = fault.New(http.StatusServiceUnavailable, "cannot read the keys: %w", err).
			Fix("restore the file, or run `%s` and create the keys again", remedy.MoveAside(keysFile.Path(s.paths)))
		if !s.reported {
			s.reported = true
			s.events.Warn("openai.keys_unreadable", "", "%v", err)
		}
		return nil, err
	}
	s.holdLocked(file.Keys, stamp)
	return file.Keys, nil
}

func (s *keyStore) holdLocked(keys []storedKey, read *watched.Stamp) {
	before := s.current.Swap(&heldKeys{keys, read})
	if before == nil {
		return
	}
	for _, old := range before.keys {
		if !slices.ContainsFunc(keys, func(key storedKey) bool { return key.Hash == old.Hash }) {
			s.revoked(old.Name)
		}
	}
}

// find compares hashes, whose timing tells nothing about a key.
func (s *keyStore) find(key string) (owner client.OpenAIKey, found bool, err error) {
	keys, err := s.all()
	hash := hashOf(key)
	if i := slices.IndexFunc(keys, func(stored storedKey) bool { return stored.Hash == hash }); i >= 0 {
		return keys[i].describe(), true, nil
	}
	return owner, false, err
}

// change saves what edit makes of the keys. named is the index of the one with that name, or -1.
func (s *keyStore) change(name string, edit func(keys []storedKey, named int) ([]storedKey, error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys, err := s.readLocked()
	if err != nil {
		return err
	}
	keys, err = edit(slices.Clone(keys), slices.IndexFunc(keys, func(key storedKey) bool { return key.Name == name }))
	if err != nil {
		return err
	}
	if err := keysFile.Save(s.paths, keyList{keysFile.Format, keys}); err != nil {
		return err
	}
	s.holdLocked(keys, watched.NewStamp(keysFile.Path(s.paths)))
	return nil
}

// FollowKeys obeys an edit of the keys' file, or repairs it if it has been deleted or damaged since it was read.
func (p *Port) FollowKeys() (report string, err error) { return p.keys.follow() }

func (s *keyStore) follow() (report string, err error) {
	if s.current.Load() == nil {
		return "", nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	keys, err := s.readLocked()
	if len(keys) == 0 {
		return "", err
	}
	return keysFile.WriteBack(s.paths, keyList{keysFile.Format, keys})
}
