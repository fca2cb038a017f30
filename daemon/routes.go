package daemon

import (
	"net/http"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"gaiad/daemon/internal/modelproxy"
	"gaiad/internal/fault"
	"gaiad/internal/ginmode"
	"gaiad/internal/loopback"
	"gaiad/relay"
)

// route is one row of the control plane.
type route struct {
	method     string
	path       string // below the prefix
	prefixes   prefixes
	credential credential
	handle     gin.HandlerFunc
}

type prefixes []string

var (
	hostOnly = prefixes{"/host/v1"}
	both     = prefixes{"/host/v1", "/daemon/v1"} // the routes that GAIA's clients know
)

// routes is the whole control plane. Each part's rows stand beside its handlers.
// A new row also needs an entry in openapi_operations_test.go.
func (d *daemon) routes() []route {
	return slices.Concat(
		d.statusRoutes(),
		d.agentRoutes(),
		d.slotRoutes(),
		d.lemonadeRoutes(),
		d.keyRoutes(),
		d.modelRoutes(),
		d.hubRoutes(),
		d.connectionRoutes(),
		d.custodyRoutes(),
		d.scheduleRoutes(),
		d.openAIRoutes(),
		d.observeRoutes(),
		d.documentRoutes(),
	)
}

func (d *daemon) handler() http.Handler {
	router := d.router()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer d.logPanic()
		err := loopback.Check(r)
		relayed := strings.HasPrefix(r.URL.Path, relay.Prefix)
		if err == nil && relayed {
			_, err = daemonToken(d, r)
		}
		if err == nil && relayed {
			err = d.checkRoom(w)
		}
		switch {
		case err != nil:
			fault.Write(w, err)
		case relayed:
			d.relay.ServeHTTP(w, r) // past gin, which would decode the path and hide a failed flush
		case strings.HasPrefix(r.URL.Path, modelproxy.Prefix+"/"):
			d.modelProxy.ServeHTTP(w, r)
		default:
			loopback.AllowPreemption()
			router.ServeHTTP(w, r)
		}
	})
}

func (d *daemon) router() *gin.Engine {
	ginmode.Restore()
	router := gin.New()
	router.RedirectTrailingSlash = false // it would answer before authentication
	router.HandleMethodNotAllowed = true
	router.UseEscapedPath, router.UnescapePathValues = true, false // see param
	router.NoRoute(refuse(http.StatusNotFound))
	router.NoMethod(refuse(http.StatusMethodNotAllowed))
	for _, route := range d.routes() {
		for _, prefix := range route.prefixes {
			router.Handle(route.method, prefix+route.path, d.require(route.credential), route.handle)
		}
	}
	return router
}

// refuse answers with the bare status text, which GAIA's TUI reads as "this daemon has no such route".
func refuse(status int) gin.HandlerFunc {
	return func(c *gin.Context) { fault.Write(c.Writer, fault.New(status, "%s", http.StatusText(status))) }
}
