package gateway

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/plain"
	"gaiad/internal/secret"
	"gaiad/internal/statefile"
)

const (
	keyPrefix = "sk-gaiad-" // lets a scanner for secrets know one; some apps insist on sk-
	maxKeys   = 256
)

var keyName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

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

	NoInterrupt bool `json:"no_interrupt,omitempty"`
}

func storedKeyOf(key client.OpenAIKey, hash string) storedKey {
	return storedKey{
		Name: key.Name, Scope: string(key.Scope), Priority: string(key.Priority), CreatedAt: key.CreatedAt, Hash: hash, NoInterrupt: key.NoInterrupt,
	}
}

func (k storedKey) describe() client.OpenAIKey {
	return client.OpenAIKey{
		Name: k.Name, Scope: client.KeyScope(k.Scope), Priority: client.Priority(k.Priority), CreatedAt: k.CreatedAt, NoInterrupt: k.NoInterrupt,
	}
}

// keyStore reads its file at first use, and from then on checks keys from memory.
type keyStore struct {
	paths    home.Paths
	events   *events.Journal
	reported atomic.Bool // that the file cannot be read
	changes  sync.Mutex
	current  atomic.Pointer[[]storedKey] // replaced, never changed; nil until the file has been read
}

func hashOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

func (s *keyStore) all() ([]storedKey, error) {
	if keys := s.current.Load(); keys != nil {
		return *keys, nil
	}
	file, err := keysFile.Load(s.paths)
	if err != nil {
		err = fault.New(http.StatusServiceUnavailable, "cannot read the keys: %w", err).
			Fix("restore the file, or delete it and create the keys again")
		if !s.reported.Swap(true) {
			s.events.Warn("openai.keys_unreadable", "", "%v", err)
		}
		return nil, err
	}
	s.current.CompareAndSwap(nil, &file.Keys)
	return *s.current.Load(), nil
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
	s.changes.Lock()
	defer s.changes.Unlock()
	keys, err := s.all()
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
	s.current.Store(&keys)
	return nil
}

// WriteBackKeys repairs the keys' file if it has been deleted or changed since it was read.
func (p *Port) WriteBackKeys() (report string, err error) { return p.keys.writeBack() }

func (s *keyStore) writeBack() (report string, err error) {
	s.changes.Lock()
	defer s.changes.Unlock()
	keys := s.current.Load()
	if keys == nil || len(*keys) == 0 { // with nothing to lose, a file that someone has restored is left alone
		return "", nil
	}
	return keysFile.WriteBack(s.paths, keyList{keysFile.Format, *keys}, func(found keyList) bool { return slices.Equal(found.Keys, *keys) })
}

func describeKey(request client.OpenAIKeyRequest) (key client.OpenAIKey, err error) {
	key = client.OpenAIKey{Name: request.Name, Scope: cmp.Or(request.Scope, client.ScopeInference), CreatedAt: clock.Seconds(time.Now())}
	if key.Scope == client.ScopeInference {
		key.Priority, key.NoInterrupt = cmp.Or(request.Priority, client.Interactive), request.NoInterrupt
	}
	switch {
	case !keyName.MatchString(key.Name):
		err = errors.New("a key's name must be 1 to 64 letters, digits, dots, - or _, and begin with a letter or a digit")
	case key.Scope == client.ScopeMetrics && request.Priority != "":
		err = errors.New("a metrics key takes no priority")
	case key.Scope != client.ScopeMetrics && key.Scope != client.ScopeInference:
		err = errors.New(`"scope" must be "inference" or "metrics"`)
	case key.Scope == client.ScopeInference && key.Priority != client.Interactive && key.Priority != client.Background:
		err = errors.New(`"priority" must be "interactive" or "background"`)
	default:
		return key, nil
	}
	return key, fault.New(http.StatusUnprocessableEntity, "%w", err)
}

// CreateKey makes a key and stores its hash.
func (p *Port) CreateKey(request client.OpenAIKeyRequest) (none client.NewOpenAIKey, err error) {
	described, err := describeKey(request)
	if err != nil {
		return none, err
	}
	key := keyPrefix + secret.New()
	err = p.keys.change(request.Name, func(keys []storedKey, named int) ([]storedKey, error) {
		if named >= 0 {
			return nil, fault.New(http.StatusConflict, "there is a key named %s already", request.Name).
				Fix("choose another name, or run `gaiad openai key revoke %s` first", request.Name)
		}
		if len(keys) >= maxKeys {
			return nil, fault.New(http.StatusConflict, "there are %d keys, which is the limit", maxKeys).Fix("revoke one first")
		}
		return append(keys, storedKeyOf(described, hashOf(key))), nil
	})
	if err != nil {
		return none, err
	}
	p.Events.Info("openai.key_created", request.Name, "created the %s key %s", described.Scope, request.Name)
	return client.NewOpenAIKey{OpenAIKey: described, Key: key}, nil
}

// Keys lists the keys.
func (p *Port) Keys() (client.OpenAIKeys, error) {
	keys, err := p.keys.all()
	list := client.OpenAIKeys{Keys: []client.OpenAIKey{}, Usage: p.Gateway.Usage()}
	for _, key := range keys {
		list.Keys = append(list.Keys, key.describe())
	}
	return list, err
}

// RevokeKey deletes a key, and ends its requests.
func (p *Port) RevokeKey(name string) (revoked client.OpenAIKey, err error) {
	err = p.keys.change(name, func(keys []storedKey, named int) ([]storedKey, error) {
		if named < 0 {
			return nil, fault.New(http.StatusNotFound, "there is no key named %q", plain.Cut(name, 80)).Fix("see `gaiad openai key list`")
		}
		revoked = keys[named].describe()
		return slices.Delete(keys, named, named+1), nil
	})
	if err != nil {
		return revoked, err
	}
	p.Gateway.abort(badKey("the API key was revoked"), func(x *exchange) bool { return x.caller.Key == name })
	p.Gateway.usage.forget(name)
	p.Events.Info("openai.key_revoked", name, "revoked the key %s", name)
	return revoked, nil
}
