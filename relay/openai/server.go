package openai

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/outbound"
)

const (
	maxModelList = 16 << 20
	listLimit    = 3 * time.Second  // Lemonade lists nothing while it swaps a model
	relistAfter  = 10 * time.Second // for a name that the last list lacked
)

// servers remembers where the model server is, so that a request need not look for it.
type servers struct {
	host      Host
	paths     home.Paths
	transport *outbound.Transport
	known     atomic.Pointer[server]
}

// server is the model server, as it was found.
type server struct {
	modelserver.Endpoint
	transport     *outbound.Transport
	base          *url.URL
	authorization []string  // nil for a server that needs no key
	choice, state *snapshot // of the files that say which server is used, and where ours runs
	prefs         modelserver.Prefs
	prefsFile     *snapshot // which the removal of a model rewrites too

	recipes atomic.Pointer[map[string]string] // by model
	listing sync.Mutex                        // guards listed
	listed  time.Time
}

func newServers(host Host, paths home.Paths) *servers {
	return &servers{host: host, paths: paths, transport: modelserver.NewTransport()}
}

func (s *servers) current() *server {
	if known := s.known.Load(); known != nil && !known.choice.outdated() && !known.state.outdated() && !known.prefsFile.outdated() {
		return known
	}
	return nil
}

// find returns the server in use, waking it if need be.
func (s *servers) find(ctx context.Context) (*server, error) {
	if known := s.current(); known != nil {
		return known, nil
	}
	choice := takeSnapshot(s.paths.Config)
	endpoint, err := s.host.Wake(ctx)
	if err != nil {
		return nil, err
	}
	found := &server{Endpoint: endpoint, transport: s.transport, choice: choice, state: takeSnapshot(modelserver.StatePath(s.paths))}
	if found.base, err = url.Parse(endpoint.BaseURL); err != nil {
		return nil, err
	}
	found.prefsFile = takeSnapshot(modelserver.PrefsPath(s.paths))
	found.prefs, _ = modelserver.LoadPrefs(s.paths) // a damaged file costs only the aliases, and `gaiad models` reports it
	if endpoint.Key != "" {
		found.authorization = []string{"Bearer " + endpoint.Key}
	}
	if known := s.current(); known != nil && known.Endpoint == endpoint {
		return known, nil // another request found it first, and may have listed its models
	}
	s.known.Store(found)
	return found, nil
}

// forget drops a server that has gone, unless its successor has been found already.
func (s *servers) forget(gone *server) { s.known.CompareAndSwap(gone, nil) }

// request carries none of a caller's headers: not its key, and not an Origin, which Lemonade would refuse.
func (s *server) request(ctx context.Context, method, path string) *http.Request {
	address := *s.base
	address.Path += path
	return (&http.Request{Method: method, URL: &address, Header: http.Header{"Authorization": s.authorization}}).WithContext(ctx)
}

func readList[T any](body io.Reader) ([]T, error) {
	var list struct {
		Data []T `json:"data"`
	}
	err := json.NewDecoder(io.LimitReader(body, maxModelList)).Decode(&list)
	return list.Data, err
}

// inCloud reports whether Lemonade passes a model's requests on to a provider. Such a model is named
// provider.model, but local names have dots too, so the server's list decides. In doubt, it is local.
func (s *server) inCloud(ctx context.Context, model string) bool {
	if !strings.ContainsAny(model, "./") {
		return false
	}
	if _, listed := s.recipeOf(model); !listed {
		s.relist(ctx)
	}
	recipe, _ := s.recipeOf(model)
	return recipe == "cloud"
}

func (s *server) recipeOf(model string) (recipe string, listed bool) {
	if recipes := s.recipes.Load(); recipes != nil {
		recipe, listed = (*recipes)[strings.TrimPrefix(model, "user.")]
	}
	return recipe, listed
}

func (s *server) relist(ctx context.Context) {
	s.listing.Lock()
	defer s.listing.Unlock()
	if !s.listed.IsZero() && time.Since(s.listed) < relistAfter {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	response, err := s.transport.RoundTrip(s.request(ctx, http.MethodGet, "/models"))
	if s.listed = time.Now(); err != nil {
		return
	}
	defer response.Body.Close()
	models, err := readList[modelserver.Model](response.Body)
	if err != nil {
		return
	}
	recipes := make(map[string]string, len(models))
	for _, model := range models {
		recipes[strings.TrimPrefix(model.ID, "user.")] = model.Recipe
	}
	s.recipes.Store(&recipes)
}
