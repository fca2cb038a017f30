package lemonade

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/keyring"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
)

const (
	fireworks      = "fireworks"
	maxProviderKey = 8192
	cloudTimeout   = time.Minute // Lemonade asks the provider for its models before it answers
)

// storedNames gives the credential store's name for each provider's key.
var storedNames = map[string]string{fireworks: keyring.FireworksKey, gatewayProvider: keyring.GatewayKey}

// Keys keeps cloud providers' keys in the credential store, because Lemonade forgets them when it stops.
type Keys struct {
	Paths  home.Paths
	Events *events.Journal
}

// cloudProvider is a provider as Lemonade's system-info lists it.
type cloudProvider struct {
	Name     string `json:"name"`
	BaseURL  string `json:"base_url"`
	FromEnv  bool   `json:"env_var_set"`
	FromCall bool   `json:"runtime_key_set"`
	Models   int    `json:"models_discovered"`
}

func storedName(provider string) (string, error) {
	name, known := storedNames[provider]
	if !known {
		return "", fault.New(http.StatusNotFound, "unknown provider %q", plain.Cut(provider, 80)).
			Fix("use %s", strings.Join(slices.Sorted(maps.Keys(storedNames)), " or "))
	}
	return name, nil
}

func noStore(provider string, cause error) error {
	return fault.New(http.StatusServiceUnavailable, "%w", cause).
		Fix("gaiad keeps no key in a plain file, so unlock or set up the store, "+
			"or set LEMONADE_%s_API_KEY and run `gaiad stop` and `gaiad start`",
			strings.ToUpper(provider))
}

// Remember stores a provider's key.
func (k Keys) Remember(ctx context.Context, provider, key string) error {
	name, err := storedName(provider)
	if err != nil {
		return err
	}
	key = strings.TrimSpace(key)
	if key == "" || len(key) > maxProviderKey || strings.ContainsFunc(key, unicode.IsControl) {
		return fault.New(http.StatusUnprocessableEntity, "the key must be one line of text, not empty and at most %d bytes", maxProviderKey)
	}
	if provider == gatewayProvider {
		key, err = k.newGatewayValue(ctx, key)
		if err != nil {
			return err
		}
	}
	if err := k.store().Set(ctx, name, key); err != nil {
		return noStore(provider, err)
	}
	k.Events.Info("key.remembered", provider, "stored the key of %s, as a client asked", provider)
	return nil
}

// Forget removes a provider's stored key, takes it back from GAIA's Lemonade, and reports whether there was one.
func (k Keys) Forget(ctx context.Context, provider string) (removed bool, err error) {
	name, err := storedName(provider)
	if err != nil {
		return false, err
	}
	removed, err = k.store().Delete(ctx, name)
	if err != nil {
		return false, noStore(provider, err)
	}
	if !removed {
		return false, nil
	}
	k.Events.Info("key.removed", provider, "removed the key of %s, as a client asked", provider)
	k.takeBack(ctx, provider)
	return true, nil
}

func (k Keys) takeBack(ctx context.Context, provider string) {
	server, err := k.ownServer()
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	err = server.Call(ctx, http.MethodDelete, "/cloud/auth/"+url.PathEscape(provider), nil, nil)
	if err != nil && modelserver.RefusalStatus(err) != http.StatusNotFound {
		k.Events.Warn("key.kept", provider, "Lemonade keeps the key of %s until it stops: %v", provider, withoutBody(err))
	}
}

// Authenticate reports whether the provider's models work, after giving GAIA's Lemonade the stored
// key if it has none. start returns once that server answers. An external one never gets a key.
func (k Keys) Authenticate(ctx context.Context, provider string, start func(context.Context) error) (bool, error) {
	if _, err := storedName(provider); err != nil {
		return false, err
	}
	if err := AllowCloud(k.Paths); err != nil {
		return false, err
	}
	server, err := Locate(k.Paths)
	stopped := errors.Is(err, ErrStopped)
	if stopped {
		if _, stored, err := k.storedKey(ctx, provider); !stored {
			return false, err
		}
	}
	if stopped || (err == nil && !server.External) { // one that is found may still be starting
		err = start(ctx)
		if err == nil {
			server, err = Locate(k.Paths)
		}
	}
	if err != nil {
		return false, fault.New(http.StatusServiceUnavailable, "%w", err)
	}

	listed, err := cloudProviders(ctx, server)
	i := slices.IndexFunc(listed, func(p cloudProvider) bool { return p.Name == provider })
	switch {
	case err != nil:
		return false, err
	case i >= 0 && listed[i].hasKey() && listed[i].Models > 0:
		return true, nil
	case server.External:
		return false, fault.New(http.StatusServiceUnavailable, "gaiad gives no stored key to the external server at %s", server.BaseURL).
			Fix("set LEMONADE_%s_API_KEY where that server runs", strings.ToUpper(provider))
	case i < 0 && provider == fireworks:
		return k.addFireworks(ctx, server)
	case i < 0 || listed[i].hasKey():
		return false, nil
	}
	return k.give(ctx, server, listed[i])
}

func (k Keys) storedKey(ctx context.Context, provider string) (key string, stored bool, err error) {
	key, err = k.store().Get(ctx, storedNames[provider])
	if err != nil && !errors.Is(err, keyring.ErrNotFound) {
		return "", false, noStore(provider, err)
	}
	return key, err == nil, nil
}

// addFireworks registers the provider, which a new Lemonade does not know, and gives it the stored key.
func (k Keys) addFireworks(ctx context.Context, server modelserver.Endpoint) (works bool, err error) {
	if _, stored, err := k.storedKey(ctx, fireworks); !stored {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, cloudTimeout)
	defer cancel()
	registration := map[string]string{
		"backend": "cloud", "provider": fireworks, "wire_format": "openai", "base_url": "https://api.fireworks.ai/inference/v1",
		"auth_header_name": "Authorization", "auth_header_prefix": "Bearer ",
	}
	if err := server.Call(ctx, http.MethodPost, "/install", registration, nil); err != nil {
		return false, fault.New(http.StatusServiceUnavailable, "cannot add %s to Lemonade: %w", fireworks, err)
	}
	return k.give(ctx, server, cloudProvider{Name: fireworks})
}

// HandBack gives GAIA's Lemonade the stored key of each provider that it lists without one, or under local_ai_only takes its keys.
// A user of no provider is never asked to unlock the store.
func (k Keys) HandBack(ctx context.Context) {
	server, err := k.ownServer()
	if err != nil {
		return
	}
	listed, err := cloudProviders(ctx, server)
	for _, provider := range listed {
		if provider.hasKey() && localOnly(k.Paths) {
			k.disarm(ctx, provider)
		}
		if provider.hasKey() || storedNames[provider.Name] == "" {
			continue
		}
		failure := AllowCloud(k.Paths)
		if failure == nil {
			_, failure = k.give(ctx, server, provider)
		}
		err = errors.Join(err, failure)
	}
	if err != nil && ctx.Err() == nil {
		k.Events.Warn("key.withheld", "", "a stored provider key did not reach Lemonade: %v", err)
	}
}

func (k Keys) store() keyring.Store { return keyring.For(k.Paths) }

func (p cloudProvider) hasKey() bool { return p.FromEnv || p.FromCall }

// ownServer is GAIA's Lemonade, if it is the server in use and is running.
func (k Keys) ownServer() (modelserver.Endpoint, error) {
	if target, err := Choose(k.Paths); err != nil || target.External() {
		return modelserver.Endpoint{}, ErrStopped
	}
	return Own(k.Paths)
}

func (k Keys) give(ctx context.Context, server modelserver.Endpoint, listed cloudProvider) (works bool, err error) {
	provider := listed.Name
	key, stored, err := k.storedKey(ctx, provider)
	if !stored {
		return false, err
	}
	if provider == gatewayProvider {
		key, err = k.gatewayKeyFor(ctx, key, listed.BaseURL)
		if err != nil {
			return false, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, cloudTimeout)
	defer cancel()
	var state cloudProvider
	err = server.Call(ctx, http.MethodPost, "/cloud/auth", map[string]string{"provider": provider, "api_key": strings.TrimSpace(key)}, &state)
	switch status := modelserver.RefusalStatus(err); {
	case status == http.StatusNotFound, status == http.StatusConflict: // it has dropped the provider, or has a key of its own
		return false, nil
	case err != nil:
		return false, fault.New(http.StatusServiceUnavailable, "cannot give Lemonade the key of %s: %w", provider, withoutBody(err)).
			Fix("check `gaiad lemonade status` and try again")
	case state.Models == 0:
		k.Events.Warn("key.rejected", provider, "the stored key of %s opens no models, and may have expired", provider)
	default:
		k.Events.Info("key.given", provider, "gave Lemonade the stored key of %s, which it did not have", provider)
	}
	return state.Models > 0, nil
}

func cloudProviders(ctx context.Context, server modelserver.Endpoint) ([]cloudProvider, error) {
	ctx, cancel := context.WithTimeout(ctx, cloudTimeout)
	defer cancel()
	var info struct {
		Cloud struct {
			Providers []cloudProvider `json:"providers"`
		} `json:"cloud"`
	}
	if err := server.Call(ctx, http.MethodGet, "/system-info", nil, &info); err != nil {
		return nil, fault.New(http.StatusServiceUnavailable, "cannot list Lemonade's cloud providers: %w", err).
			Fix("check `gaiad lemonade status` and try again")
	}
	return info.Cloud.Providers, nil
}

// withoutBody drops Lemonade's own words from an error, since they can repeat a key.
func withoutBody(err error) error {
	if status := modelserver.RefusalStatus(err); status != 0 {
		return errors.New("it answered " + http.StatusText(status))
	}
	return err
}
