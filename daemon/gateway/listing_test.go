package gateway

import (
	"os"
	"testing"
	"time"

	"gaiad/daemon/models"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

func TestListingIsNoUse(t *testing.T) {
	const entries = `"data":[{"id":"m"}]`
	withRig(t, echo, func(t *testing.T, r *rig) {
		r.listed.Store("{" + entries + "}")
		r.useOwn()
		r.gateway.requests.OnIdle = func() { t.Error("a listing counted as work") }
		listAll := func() {
			for route, want := range map[string]string{
				"GET /v1/models": entries, "GET /api/tags": `"m:latest"`, "GET /api/version": ollamaVersion, "POST /api/show": "completion",
			} {
				r.call(route, plainBody).want(t, 200, want)
			}
		}
		listAll()
		r.swapping.Store(true)
		began := time.Now()
		r.call("GET /v1/models", "").want(t, 200, entries)
		testkit.Equal(t, "the wait during a swap", time.Since(began), listLimit)

		testkit.Check(t, os.Remove(lemonade.StatePath(r.paths)))
		asked := r.lists.Load()
		r.gateway.Models.Lists = &models.Lists{Paths: r.paths} // as after a restart
		listAll()
		r.call("GET /v1/models/m", "").want(t, 200, `{"id":"m"}`)
		r.call("GET /api/ps", "").want(t, 200, `{"models":[]}`)
		r.call("POST /api/show", `{"model":"other"}`).want(t, 404, "no model")
		testkit.Equal(t, "wakes and requests while it was stopped", r.wakes()+r.lists.Load()-asked, 0)
	})
}
