package openai

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/epoch"
	"gaiad/internal/fault"
	"gaiad/internal/lazy"
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
	"gaiad/internal/textfile"
)

const (
	keysFormat = 1
	keyPrefix  = "sk-gaiad-" // lets a scanner for secrets know one; some apps insist on sk-
	maxKeys    = 256
)

var keyName = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// keysFile is the stored form. A key is 256 random bits, so a plain hash of it cannot be searched.
type keysFile struct {
	Format int         `json:"format"`
	Keys   []storedKey `json:"keys"`
}

type storedKey struct {
	client.OpenAIKey
	Hash string `json:"sha256"`
}

// keyStore reads its file at first use, and from then on checks keys from memory.
type keyStore struct {
	path    string
	changes sync.Mutex
	current atomic.Pointer[[]storedKey] // replaced, never changed; nil until the file has been read
}

func hashOf(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

func (s *keyStore) all() ([]storedKey, error) {
	if keys := s.current.Load(); keys != nil {
		return *keys, nil
	}
	var file keysFile
	err := textfile.ReadJSON(s.path, &file)
	if err == nil && file.Format != keysFormat {
		err = fmt.Errorf("%s has format %d, and this gaiad reads format %d", s.path, file.Format, keysFormat)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.New(http.StatusServiceUnavailable, "cannot read the keys: %w", err).
			Fix("restore the file, or delete it and create the keys again")
	}
	s.current.CompareAndSwap(nil, &file.Keys)
	return *s.current.Load(), nil
}

// find compares hashes, whose timing tells nothing about a key.
func (s *keyStore) find(key string) (owner client.OpenAIKey, found bool, err error) {
	keys, err := s.all()
	hash := hashOf(key)
	if i := slices.IndexFunc(keys, func(stored storedKey) bool { return stored.Hash == hash }); i >= 0 {
		return keys[i].OpenAIKey, true, nil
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
	if err := safefile.WriteJSON(s.path, keysFile{keysFormat, keys}); err != nil {
		return err
	}
	s.current.Store(&keys)
	return nil
}

func describeKey(request client.OpenAIKeyRequest) (key client.OpenAIKey, err error) {
	key = client.OpenAIKey{Name: request.Name, Scope: cmp.Or(request.Scope, client.ScopeInference), CreatedAt: epoch.Seconds(time.Now())}
	if key.Scope == client.ScopeInference {
		key.Priority = cmp.Or(request.Priority, client.Interactive)
	}
	switch {
	case !keyName().MatchString(key.Name):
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
func (h *Handler) CreateKey(request client.OpenAIKeyRequest) (none client.NewOpenAIKey, err error) {
	described, err := describeKey(request)
	if err != nil {
		return none, err
	}
	key := keyPrefix + secret.New()
	err = h.keys.change(request.Name, func(keys []storedKey, named int) ([]storedKey, error) {
		if named >= 0 {
			return nil, fault.New(http.StatusConflict, "there is a key named %s already", request.Name).
				Fix("choose another name, or run `gaiad openai key revoke %s` first", request.Name)
		}
		if len(keys) >= maxKeys {
			return nil, fault.New(http.StatusConflict, "there are %d keys, which is the limit", maxKeys).Fix("revoke one first")
		}
		return append(keys, storedKey{described, hashOf(key)}), nil
	})
	if err != nil {
		return none, err
	}
	h.options.Events.Info("openai.key_created", request.Name, "created the %s key %s", described.Scope, request.Name)
	return client.NewOpenAIKey{OpenAIKey: described, Key: key}, nil
}

// Keys lists the keys.
func (h *Handler) Keys() (client.OpenAIKeys, error) {
	keys, err := h.keys.all()
	list := client.OpenAIKeys{Keys: []client.OpenAIKey{}}
	for _, key := range keys {
		list.Keys = append(list.Keys, key.OpenAIKey)
	}
	return list, err
}

// RevokeKey deletes a key, and turns away its requests that are still waiting.
func (h *Handler) RevokeKey(name string) (revoked client.OpenAIKey, err error) {
	err = h.keys.change(name, func(keys []storedKey, named int) ([]storedKey, error) {
		if named < 0 {
			return nil, fault.New(http.StatusNotFound, "there is no key named %q", plain.Cut(name, 80)).Fix("see `gaiad openai key list`")
		}
		revoked = keys[named].OpenAIKey
		return slices.Delete(keys, named, named+1), nil
	})
	if err != nil {
		return revoked, err
	}
	h.turnAway(badKey("the API key was revoked"), func(x *exchange) bool { return x.claim.key == name })
	h.options.Events.Info("openai.key_revoked", name, "revoked the key %s", name)
	return revoked, nil
}
