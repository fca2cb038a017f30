package models

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/keyring"
	"gaiad/internal/modelserver"
	"gaiad/internal/remedy"
	"gaiad/internal/settings"
	"gaiad/internal/statefile"
	"gaiad/internal/watched"
	"gaiad/lemonade"
)

const (
	maxServers = 32
	checkLimit = 10 * time.Second // for a server that is being added
)

var serversFile = statefile.File[serverList]{Name: "gaiad-servers.json", Format: 1}

type serverList struct {
	Format  int           `json:"format"`
	Servers []addedServer `json:"servers"`
}

// addedServer is the stored form.
type addedServer struct {
	Name      string            `json:"name"`
	BaseURL   string            `json:"base_url"`
	Kind      client.ServerKind `json:"kind"`
	KeyStored bool              `json:"api_key_stored,omitempty"`
	Parallel  int               `json:"parallel,omitempty"`
}

// keyName holds the address, so that one which is changed in the file finds no key.
func (s addedServer) keyName() string { return "gaiad-server:" + s.Name + "@" + s.BaseURL }

// has returns the server's own name for a model that is written NAME/MODEL.
func (s addedServer) has(name string) (model string, found bool) {
	server, model, found := strings.Cut(name, "/")
	return model, found && strings.EqualFold(server, s.Name)
}

var serverName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,31}$`)

// remotes are the added servers, as their file has them.
type remotes struct {
	file     watched.File[serverList]
	changing sync.Mutex // makes changes of the file take turns

	mu   sync.Mutex // guards open
	open []*Remote
}

// Remotes lists the added servers.
func (m *Manager) Remotes() ([]*Remote, error) {
	saved, err := m.remotes.file.Get()
	if err != nil {
		return nil, fault.New(http.StatusServiceUnavailable, "cannot read the added servers: %w", err).
			Fix("correct the file, or run `%s`", remedy.MoveAside(m.remotes.file.Path))
	}
	m.remotes.mu.Lock()
	defer m.remotes.mu.Unlock()
	before := m.remotes.open
	m.remotes.open = nil
	for _, server := range saved.Servers {
		if i := slices.IndexFunc(before, func(r *Remote) bool { return r.addedServer == server }); i >= 0 {
			m.remotes.open = append(m.remotes.open, before[i])
		} else {
			m.remotes.open = append(m.remotes.open, m.newRemote(server))
		}
	}
	return m.remotes.open, nil
}

func loadServers(paths home.Paths) (serverList, error) {
	saved, err := serversFile.Load(paths)
	for _, server := range saved.Servers {
		if _, invalid := settings.NormalizeURL(server.BaseURL); invalid != nil {
			return saved, fmt.Errorf("%s: the base_url of %.40q %w", serversFile.Path(paths), server.Name, invalid)
		}
	}
	return saved, err
}

// RemoteOf returns the added server that a name means, if any, and its own name for the model.
// A model of the main server keeps its name, so that no text leaves by a coincidence.
func (m *Manager) RemoteOf(name string) (remote *Remote, model string, err error) {
	if !strings.Contains(name, "/") {
		return nil, name, nil
	}
	all, err := m.Remotes()
	for _, remote := range all {
		if model, found := remote.has(name); found && !m.mainHas(name) {
			return remote, model, nil
		}
	}
	return nil, name, err
}

// mainHas goes by the last list, and so wakes nothing.
func (m *Manager) mainHas(name string) bool {
	server, err := m.Locate()
	if err != nil || !server.External {
		_, found := modelserver.Find(m.Lists.models(), name)
		return found
	}
	_, found := modelserver.Find(m.GlanceBriefly(m.Life, server.BaseURL).Models, name)
	return found
}

// IsElsewhere reports whether a name, or an alias's first choice, is on an added server. A command then need not start Lemonade.
func IsElsewhere(paths home.Paths, name string) bool {
	prefs, _ := LoadPrefs(paths) // the daemon reports a fault in either
	saved, _ := loadServers(paths)
	return slices.ContainsFunc(saved.Servers, func(server addedServer) bool {
		_, found := server.has(prefs.Resolve(name))
		return found
	})
}

// AddServer saves a server once it has listed its models.
func (m *Manager) AddServer(ctx context.Context, request client.NewServer) (none client.Server, err error) {
	if !serverName.MatchString(request.Name) || request.Name == "cloud" || request.Name == "download" {
		return none, fault.New(http.StatusUnprocessableEntity,
			"a server's name is 1 to 32 small letters, digits, - or _, and is neither cloud nor download")
	}
	m.remotes.changing.Lock()
	defer m.remotes.changing.Unlock()
	defer m.remotes.file.Forget()
	saved, err := loadServers(m.Paths)
	switch {
	case err != nil:
		return none, fault.New(http.StatusServiceUnavailable, "%w", err)
	case slices.ContainsFunc(saved.Servers, func(other addedServer) bool { return other.Name == request.Name }):
		return none, fault.New(http.StatusConflict, "there is a server named %s already", request.Name).
			Fix("choose another name, or run `gaiad servers rm %s` first", request.Name)
	case len(saved.Servers) >= maxServers:
		return none, fault.New(http.StatusConflict, "there are %d servers, which is the limit", maxServers).Fix("remove one first")
	}
	server, err := m.examine(ctx, request)
	if err != nil {
		return none, err
	}
	if server.KeyStored {
		if err := keyring.For(m.Paths).Set(ctx, server.keyName(), request.APIKey); err != nil {
			return none, fault.New(http.StatusServiceUnavailable, "%w", err).
				Fix("gaiad keeps no server's key in a plain file, so unlock or set up the store")
		}
	}
	if err := serversFile.Save(m.Paths, serverList{serversFile.Format, append(saved.Servers, server)}); err != nil {
		return none, errors.Join(err, m.eraseKey(ctx, server))
	}
	m.Events.Info("server.added", server.Name, "added the server %s at %s", server.Name, server.BaseURL)
	m.remotes.file.Forget()
	remote, _, err := m.RemoteOf(server.Name + "/")
	if remote == nil {
		return none, err
	}
	return remote.status(remote.glance(ctx, 0, longWait)), nil
}

// examine finds a server's API and its kind.
func (m *Manager) examine(ctx context.Context, request client.NewServer) (server addedServer, err error) {
	address, bare, err := lemonade.TypedURL(request.URL)
	if err != nil {
		return server, fault.New(http.StatusUnprocessableEntity, "the server's address %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	endpoint := modelserver.Endpoint{BaseURL: address, Key: request.APIKey, External: true}
	own, err := endpoint.OnOwnNetwork(ctx)
	if err == nil && !own {
		if err := lemonade.AllowCloud(m.Paths); err != nil {
			return server, err
		}
	}
	if err == nil && bare {
		endpoint = endpoint.FindPrefix(ctx)
	}
	server = addedServer{Name: request.Name, BaseURL: endpoint.BaseURL, KeyStored: request.APIKey != "", Parallel: request.Parallel}
	if err == nil {
		server.Kind, err = kindOfServer(ctx, endpoint)
	}
	switch {
	case modelserver.RefusesKey(err):
		return server, fault.New(http.StatusBadGateway, "the server at %s wants a key, or another one", server.BaseURL).
			Fix("give it with --key-stdin")
	case err != nil:
		return server, fault.New(http.StatusBadGateway, "%s was not added: %w", server.Name, err).Fix("start it, or correct its address")
	}
	return server, nil
}

func kindOfServer(ctx context.Context, server modelserver.Endpoint) (client.ServerKind, error) {
	models, err := server.Models(ctx)
	if err != nil {
		return "", err
	}
	response, err := server.Open(ctx, http.MethodGet, "/health", nil)
	if err == nil {
		defer response.Body.Close()
	}
	switch {
	case err == nil && response.Header.Get(modelserver.GaiadHeader) != "":
		return client.ServerGaiad, nil
	case modelserver.IsLemonade(models):
		return client.ServerLemonade, nil
	case len(models) == 1 && models[0].Owner == "llamacpp":
		return client.ServerLlamaCpp, nil
	}
	return client.ServerOther, nil
}

func (m *Manager) eraseKey(ctx context.Context, server addedServer) (err error) {
	if server.KeyStored {
		_, err = keyring.For(m.Paths).Delete(ctx, server.keyName())
	}
	return err
}

// ErrNoServer is the refusal of a name that no added server has.
func ErrNoServer(name string) error {
	return fault.New(http.StatusNotFound, "there is no server named %.80q", name).Fix("see `gaiad servers list`")
}

// RemoveServer forgets a server, its key, and the choices that name its models. Answers in progress go on.
func (m *Manager) RemoveServer(ctx context.Context, name string) (none client.Server, err error) {
	m.remotes.changing.Lock()
	defer m.remotes.changing.Unlock()
	defer m.remotes.file.Forget()
	saved, err := serversFile.Load(m.Paths)
	if err != nil {
		return none, fault.New(http.StatusServiceUnavailable, "%w", err)
	}
	i := slices.IndexFunc(saved.Servers, func(server addedServer) bool { return server.Name == name })
	if i < 0 {
		return none, ErrNoServer(name)
	}
	server := saved.Servers[i]
	if err := m.eraseKey(ctx, server); err != nil {
		return none, fault.New(http.StatusServiceUnavailable, "cannot erase the key of %s: %w", name, err).Fix("unlock the store")
	}
	err = m.updatePrefs(func(prefs *Prefs) error {
		prefs.drop(func(model string) bool { _, found := server.has(model); return found })
		return nil
	})
	if err == nil {
		err = serversFile.Save(m.Paths, serverList{serversFile.Format, slices.Delete(saved.Servers, i, i+1)})
	}
	if err != nil {
		return none, err
	}
	m.Lists.Remember(server.listName(), []byte("null"))
	m.Events.Info("server.removed", name, "removed the server %s", name)
	return client.Server{Name: name, URL: server.BaseURL, Kind: server.Kind, State: client.ServerUnknown}, nil
}

// Servers asks all that gaiad only routes to how they are. Unless patient, it does not wait for a slow one.
func (m *Manager) Servers(ctx context.Context, maxAge time.Duration, patient bool) ([]client.Server, error) {
	remotes, err := m.Remotes()
	wait := listingWait
	if patient {
		wait = longWait
	}
	servers := make([]client.Server, len(remotes))
	eachAtOnce(remotes, func(i int, r *Remote) { servers[i] = r.status(r.glance(ctx, maxAge, wait)) })
	return servers, err
}

// MainServer describes the external server that takes the place of GAIA's Lemonade, if there is one.
func (m *Manager) MainServer(ctx context.Context) []client.Server {
	server, err := m.Locate()
	if err != nil || !server.External {
		return nil
	}
	seen := m.Glance(ctx, server.BaseURL, 0)
	status := client.Server{URL: server.BaseURL, State: seen.State(), Models: len(seen.Models), Waiting: len(m.Broker.Queue().Waiting)}
	status.OwnNetwork, _ = server.OnOwnNetwork(ctx) // its state tells of a failure
	return []client.Server{status}
}

func eachAtOnce(remotes []*Remote, do func(int, *Remote)) {
	var all sync.WaitGroup
	for i, remote := range remotes {
		all.Go(func() { do(i, remote) })
	}
	all.Wait()
}

// RemoteModels lists the models of the added servers that are not down, as NAME/MODEL, if a caller may use them.
func (m *Manager) RemoteModels(ctx context.Context, allowed client.Allowance) []modelserver.Model {
	remotes, _ := m.Remotes() // a fault is reported as a problem of its own
	lists := make([][]modelserver.Model, len(remotes))
	eachAtOnce(remotes, func(i int, r *Remote) {
		seen := r.glance(ctx, relistAfter, listingWait)
		for _, model := range seen.Models {
			if seen.Err == nil && r.checkAllowed(Wanted{Allowed: allowed}, model) == nil {
				lists[i] = append(lists[i], r.qualified(model))
			}
		}
	})
	return slices.Concat(lists...)
}
