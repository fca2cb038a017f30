package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/daemon/cache"
	"gaiad/daemon/internal/httpserver"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/secret"
)

const createKey = "get one with `gaiad openai key create NAME`"

func (t target) scope() client.KeyScope {
	if t.path == "/metrics" {
		return client.ScopeMetrics
	}
	return client.ScopeInference
}

func (p *Port) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	moveKeyToHeader(r)
	target := targetOf(r, Caller{})
	if err := p.serve(w, r, target); err != nil {
		target.wire.writeError(w, err)
	}
}

func (p *Port) serve(w http.ResponseWriter, r *http.Request, target target) error {
	if err := p.checkHost(r); err != nil {
		return err
	}
	if answered, err := p.checkOrigin(w, r); answered || err != nil {
		return err
	}
	if target.path == healthPath && r.Method == http.MethodGet && !beyondLoopback(r) {
		writeHealth(w)
		return nil
	}
	key, err := p.authenticate(r)
	if err != nil {
		return err
	}
	httpserver.Admit(r)
	if isGreeting(r) {
		greet(w)
		return nil
	}
	if err := cmp.Or(checkScope(target, key), target.check(w, r)); err != nil {
		return err
	}
	switch {
	case target.path == healthPath:
		writeHealth(w)
	case target.scope() == client.ScopeMetrics:
		p.metrics.ServeHTTP(w, r)
	default:
		p.Gateway.serveIf(w, r, callerOf(key), func() error {
			_, revoked := p.authenticate(r)
			return revoked
		})
	}
	return nil
}

// callerOf gives a key a holder's name that no agent can have, so that an agent's exit takes nothing from it.
func callerOf(key client.OpenAIKey) Caller {
	holder := cache.KeyOwner(key.Name)
	saving := cache.Always
	if key.NoSave {
		saving = cache.Never
	}
	return Caller{
		Holder: holder, Run: holder, Name: key.Name, Key: key.Name, Saving: saving,
		Priority: key.Priority, NoInterrupt: key.NoInterrupt, Allowed: key.Allowed, Fallback: models.PortDefault,
	}
}

func checkScope(t target, key client.OpenAIKey) error {
	switch {
	case !t.known || t.scope() == key.Scope:
		return nil
	case t.scope() == client.ScopeMetrics:
		return fault.New(http.StatusForbidden, "the key %s does not open the metrics", key.Name).
			Fix("make one that does with `gaiad openai key create NAME --metrics`")
	}
	return fault.New(http.StatusForbidden, "the key %s does not open the models", key.Name).Fix(createKey)
}

// writeHealth speaks for the port, which is ready while it answers: a stopped server starts when it is needed.
func writeHealth(w http.ResponseWriter) {
	w.Header().Set(modelserver.GaiadHeader, "1")
	newReply(w, openAI).sendWhole([]byte(`{"status":"ok"}`))
}

func badKey(why string) error {
	return coded("invalid_api_key", fault.New(http.StatusUnauthorized, "%s", why).Fix(createKey))
}

// moveKeyToHeader serves the apps that have only an address field. Nothing that follows can then repeat the key as part of a path.
func moveKeyToHeader(r *http.Request) {
	first, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if strings.HasPrefix(first, keyPrefix) {
		r.Header.Set("Authorization", "Bearer "+first)
		r.URL.Path, r.URL.RawPath = "/"+rest, ""
	}
}

// authenticate tries each place, since a client with a stored login may fill two.
func (p *Port) authenticate(r *http.Request) (client.OpenAIKey, error) {
	_, password, _ := r.BasicAuth()
	why := "no API key was sent as `Authorization: Bearer KEY`, as `x-api-key: KEY`, or as the start of the path"
	for _, token := range []string{secret.Bearer(r), r.Header.Get("X-Api-Key"), password} {
		if token == "" {
			continue
		}
		key, found, err := p.keys.find(token)
		if found || err != nil {
			return key, err
		}
		why = "the API key is not one of gaiad's"
	}
	return client.OpenAIKey{}, badKey(why)
}

// appProblems are what keeps apps from being served: files that cannot be read, and a recent refusal that the settings could end.
func (p *Port) appProblems() []error {
	_, keysErr := p.keys.all()
	_, prefsErr := p.Models.Prefs()
	saved, settingsErr := p.settings.Get()
	problems := []error{keysErr, prefsErr}
	p.refused.mu.Lock()
	defer p.refused.mu.Unlock()
	if last := p.refused.latest; settingsErr == nil && time.Since(p.refused.at) < refusalShownFor && !last.isListed(saved) {
		problems = append(problems, last.refusal(saved))
	}
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}
