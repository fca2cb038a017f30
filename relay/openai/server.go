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

	"gaiad/internal/fault"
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
	prefsFile     *snapshot // which the removal of a model rewrites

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
	found, err := s.at(endpoint)
	if err != nil {
		return nil, err
	}
	found.choice, found.state = choice, takeSnapshot(modelserver.StatePath(s.paths))
	found.prefsFile = takeSnapshot(modelserver.PrefsPath(s.paths))
	if known := s.current(); known != nil && known.Endpoint == endpoint {
		return known, nil // another request found it first, and may have listed its models
	}
	s.known.Store(found)
	return found, nil
}

// locate is find that starts nothing, and may return modelserver.ErrStopped. Its server may not be ready yet, and so is not remembered.
func (s *servers) locate(ctx context.Context) (*server, error) {
	host, ok := s.host.(managingHost)
	if !ok {
		return s.find(ctx)
	}
	if known := s.current(); known != nil {
		return known, nil
	}
	endpoint, err := host.Locate()
	if err != nil {
		return nil, fault.New(http.StatusServiceUnavailable, "%w", err)
	}
	return s.at(endpoint)
}

func (s *servers) at(endpoint modelserver.Endpoint) (found *server, err error) {
	found = &server{Endpoint: endpoint, transport: s.transport}
	if endpoint.Key != "" {
		found.authorization = []string{"Bearer " + endpoint.Key}
	}
	found.base, err = url.Parse(endpoint.BaseURL)
	return found, err
}

// forget drops a server that has gone, unless its successor has been found already.
func (s *servers) forget(gone *server) { s.known.CompareAndSwap(gone, nil) }

// request carries none of a caller's headers: not its key, and not an Origin, which Lemonade would refuse.
func (s *server) request(ctx context.Context, method, path string) *http.Request {
	address := *s.base
	address.Path = s.pathOf(path)
	return (&http.Request{Method: method, URL: &address, Header: http.Header{"Authorization": s.authorization}}).WithContext(ctx)
}

// pathOf is where the server has one of our routes. Anthropic's and Ollama's lie outside its API prefix.
func (s *server) pathOf(path string) string {
	root, isLemonade := strings.CutSuffix(strings.TrimSuffix(s.base.Path, apiPrefix), "/api")
	switch dialect := routes[path].dialect; {
	case dialect == anthropic, dialect == ollama:
		return root + path
	case isLlamaCpps(path) && !isLemonade:
		return root + strings.TrimPrefix(path, apiPrefix)
	}
	return s.base.Path + strings.TrimPrefix(path, apiPrefix)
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
		recipe, listed = (*recipes)[plainName(model)]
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
	response, err := s.transport.RoundTrip(s.request(ctx, http.MethodGet, modelsPath))
	s.listed = time.Now()
	if err != nil {
		return
	}
	defer response.Body.Close()
	models, err := readList[modelserver.Model](response.Body)
	if err != nil {
		return
	}
	recipes := make(map[string]string, len(models))
	for _, model := range models {
		recipes[plainName(model.ID)] = model.Recipe
	}
	s.recipes.Store(&recipes)
}
