package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/daemon/cache"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/secret"
)

const (
	keyPrefix = "sk-gaiad-" // lets a scanner for secrets know one; some apps insist on sk-
	maxKeys   = 256
)

var keyName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func describeKey(request client.OpenAIKeyRequest) (key client.OpenAIKey, err error) {
	key = client.OpenAIKey{Name: request.Name, Scope: cmp.Or(request.Scope, client.ScopeInference), CreatedAt: clock.Seconds(time.Now())}
	if key.Scope == client.ScopeInference {
		key.Priority, key.NoInterrupt, key.Allowed = cmp.Or(request.Priority, client.Interactive), request.NoInterrupt, request.Allowed
		key.NoSave = request.NoSave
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
	if err := p.checkAllowance(request.Allowed); err != nil {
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
	p.Models.Cache.Disown(cache.KeyOwner(request.Name)) // of a key that was deleted from the file while no daemon ran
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

func errNoKey(name string) error {
	return fault.New(http.StatusNotFound, "there is no key named %q", plain.Cut(name, 80)).Fix("see `gaiad openai key list`")
}

// ChangeAllowance applies to the key's next request.
func (p *Port) ChangeAllowance(name string, change client.AllowanceChange) (changed client.OpenAIKey, err error) {
	if err := p.checkAllowance(change.Apply(client.Allowance{})); err != nil {
		return changed, err
	}
	err = p.keys.change(name, func(keys []storedKey, named int) ([]storedKey, error) {
		if named < 0 {
			return nil, errNoKey(name)
		}
		keys[named].Allowed = change.Apply(keys[named].Allowed)
		changed = keys[named].describe()
		return keys, nil
	})
	if err == nil {
		p.Events.Info("openai.key_changed", name, "the key %s is now allowed: %s", name, changed.Allowed)
	}
	return changed, err
}

// RevokeKey deletes a key, and ends its requests.
func (p *Port) RevokeKey(name string) (revoked client.OpenAIKey, err error) {
	err = p.keys.change(name, func(keys []storedKey, named int) ([]storedKey, error) {
		if named < 0 {
			return nil, errNoKey(name)
		}
		revoked = keys[named].describe()
		return slices.Delete(keys, named, named+1), nil
	})
	return revoked, err
}

func (p *Port) keyRevoked(name string) {
	p.Gateway.abort(badKey("the API key was revoked"), func(x *exchange) bool { return x.caller.Key == name })
	p.Gateway.usage.forget(name)
	p.Models.Cache.Disown(cache.KeyOwner(name))
	p.Events.Info("openai.key_revoked", name, "revoked the key %s", name)
}

// checkAllowance takes models that do not exist yet, but no such server: its leave would pass to whichever got the name.
func (p *Port) checkAllowance(allowed client.Allowance) error {
	unfit := func(model string) bool { return model == "" || len(model) > maxModel }
	if len(allowed.Models) > maxKeys || slices.ContainsFunc(allowed.Models, unfit) {
		return fault.New(http.StatusUnprocessableEntity, "a key takes up to %d models, each of 1 to %d bytes", maxKeys, maxModel)
	}
	for _, name := range allowed.Servers {
		remote, _, err := p.Models.RemoteOf(name + "/")
		if name != "*" && (remote == nil || remote.Name != name) {
			return cmp.Or[error](err, fault.New(http.StatusUnprocessableEntity,
				"a key can be allowed cloud, download or an added server, and not %.40q", name).Fix("see `gaiad servers list`"))
		}
	}
	return nil
}

// WithdrawServer takes the leave for a server from every key that has it.
func (p *Port) WithdrawServer(name string) error {
	keys, err := p.keys.all()
	for _, key := range keys {
		if slices.Contains(key.Allowed.Servers, name) {
			_, failure := p.ChangeAllowance(key.Name, client.AllowanceChange{Servers: map[string]bool{name: false}})
			err = errors.Join(err, failure)
		}
	}
	return err
}
