package openai

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
)

// managed is the rig as a host whose server can be stopped.
type managed struct {
	*rig
	stopped  atomic.Bool
	unloaded chan string
}

func (r *rig) manage() *managed {
	host := &managed{rig: r, unloaded: make(chan string, 1)}
	r.handler.options.Host, r.handler.servers.host = host, host
	return host
}

func (m *managed) Locate() (modelserver.Endpoint, error) {
	if m.stopped.Load() {
		return modelserver.Endpoint{}, modelserver.ErrStopped
	}
	return modelserver.Endpoint{BaseURL: "http://127.0.0.1:0/api/v1"}, nil
}

func (m *managed) Unload(_ context.Context, _, model string) error {
	m.unloaded <- model
	return nil
}

func TestListingIsNoUse(t *testing.T) {
	const list = `{"data":[{"id":"m"}]}`
	var swapping atomic.Bool
	withRig(t, func(w http.ResponseWriter, request *http.Request) {
		if swapping.Load() {
			<-request.Context().Done()
		}
		_, _ = io.WriteString(w, list)
	}, func(t *testing.T, r *rig) {
		host := r.manage()
		r.handler.requests.OnIdle = func() { t.Error("a listing counted as work") }
		listAll := func() {
			for _, route := range []string{"GET /v1/models", "GET /api/tags", "GET /api/version", "POST /api/show"} {
				r.call(route, plainBody).want(t, 200, list)
			}
		}
		listAll()
		swapping.Store(true)
		began := time.Now()
		r.call("GET /v1/models", "").want(t, 200, list)
		testkit.Equal(t, "the wait during a swap", time.Since(began), listLimit)

		host.stopped.Store(true)
		asked := r.asked.Load()
		r.handler.lists.lists = nil // as after a restart
		listAll()
		r.call("GET /v1/models/m", "").want(t, 200, `{"id":"m"}`)
		r.call("GET /api/ps", "").want(t, 200, `{"models":[]}`)
		r.call("POST /api/show", `{"model":"other"}`).want(t, 404, "no model")
		testkit.Equal(t, "wakes and requests while it was stopped", r.wakes.Load()+r.asked.Load()-asked, 0)
	})
}

func TestAListThatWasNeverKnownStartsTheServerOnce(t *testing.T) {
	withRig(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"data":[]}`) }, func(t *testing.T, r *rig) {
		r.manage().stopped.Store(true)
		for range 2 {
			r.call("GET /v1/models", "").want(t, 200)
			r.handler.servers.known.Store(nil)
		}
		testkit.Equal(t, "wakes", r.wakes.Load(), 1)
	})
}

func TestListsOfTheFirstFormatStillOpen(t *testing.T) {
	list, _ := (&lastLists{paths: home.Paths{Host: "testdata/format-1"}}).recall(modelsPath)
	testkit.Equal(t, "the list", string(list), `{"data":[{"id":"tiny-a"}]}`)
}
