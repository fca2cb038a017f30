package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"gaiad/client"
	"gaiad/internal/statefile"
)

// appKeysFile holds the secrets of the keys that can be given out again. It opens nothing by itself: only the key store does.
var appKeysFile = statefile.File[keptKeys]{Name: "gaiad-app-keys.json", Format: 1}

type keptKeys struct {
	Format int       `json:"format"`
	Keys   []keptKey `json:"keys"`
}

type keptKey struct {
	App string `json:"app"`
	Key string `json:"key"`
}

// AppKeys gives an app the same key each time, until that is revoked.
type AppKeys struct {
	Port *Port
	mu   sync.Mutex // so that two first launches of an app make one key
}

// Get returns the app's key, which it makes if need be.
func (a *AppKeys) Get(_ context.Context, request client.AppKeyRequest) (none client.AppKey, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	store := &a.Port.keys
	valid, err := store.all()
	if err != nil {
		return none, err
	}
	kept, err := appKeysFile.Recover(store.paths)
	if errors.Is(err, statefile.ErrDamaged) {
		a.Port.Events.Warn("openai.keys_unreadable", "", "%v; each launched app gets a new key", err)
	} else if err != nil {
		return none, err
	}
	var alive []keptKey
	for _, key := range kept.Keys {
		owner, found, _ := store.find(key.Key) // all has reported any failure
		if found && key.App == request.App {
			return client.AppKey{NewOpenAIKey: client.NewOpenAIKey{OpenAIKey: owner, Key: key.Key}}, nil
		}
		if found {
			alive = append(alive, key)
		}
	}
	created, err := a.Port.CreateKey(client.OpenAIKeyRequest{Name: freeKeyName(request.App, valid)})
	if err != nil {
		return none, err
	}
	err = appKeysFile.Save(store.paths, keptKeys{appKeysFile.Format, append(alive, keptKey{request.App, created.Key})})
	if err != nil {
		_, _ = a.Port.RevokeKey(created.Name) // nobody has seen it
		return none, err
	}
	return client.AppKey{NewOpenAIKey: created, Created: true}, nil
}

// freeKeyName leaves alone a key that was made by hand, since some app has it.
func freeKeyName(app string, keys []storedKey) string {
	name := app
	for n := 2; slices.ContainsFunc(keys, func(key storedKey) bool { return key.Name == name }); n++ {
		name = fmt.Sprintf("%s-%d", app, n)
	}
	return name
}
