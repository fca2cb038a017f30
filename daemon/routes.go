package daemon

//go:generate go run -tags nomsgpack ./openapi ../docs/openapi.json

import (
	"context"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"gaiad/daemon/gateway"
	"gaiad/daemon/internal/ginmode"
	"gaiad/daemon/internal/httpserver"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/relay"
)

// route is one row of the control plane. A new one also needs an entry in openapi/operations.go.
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

// dispatcher keeps the two proxies away from gin, which would decode their paths and hide a failed flush.
type dispatcher struct {
	auth         authenticator
	relay        *relay.Relay
	agentModels  http.Handler
	controlPlane http.Handler
}

func (d dispatcher) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	handler, err := d.choose(w, r)
	if err != nil {
		fault.Write(w, err)
		return
	}
	handler.ServeHTTP(w, r)
}

func (d dispatcher) choose(w http.ResponseWriter, r *http.Request) (http.Handler, error) {
	if err := loopback.Check(r); err != nil {
		return nil, err
	}
	switch {
	case strings.HasPrefix(r.URL.Path, relay.Prefix):
		if _, err := d.auth.check(daemonToken, r); err != nil {
			return nil, err
		}
		httpserver.Admit(r)
		return d.relay, httpserver.CheckRoom(w, d.relay.Streams())
	case strings.HasPrefix(r.URL.Path, gateway.AgentPrefix+"/"):
		return d.agentModels, nil
	}
	return d.controlPlane, nil
}

// escapedRouter routes on the escaped path, so that %2F does not split a parameter. See param.
type escapedRouter struct{ engine *gin.Engine }

func (e escapedRouter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.URL.RawPath = r.URL.EscapedPath() // where this is empty, gin takes the decoded path
	e.engine.ServeHTTP(w, r)
}

func newRouter(life context.Context, routes []route, auth authenticator) escapedRouter {
	ginmode.Restore()
	router := gin.New()
	router.RedirectTrailingSlash = false // it would answer before authentication
	router.HandleMethodNotAllowed = true
	router.UseRawPath, router.UnescapePathValues = true, false
	router.NoRoute(refuse(http.StatusNotFound))
	router.NoMethod(refuse(http.StatusMethodNotAllowed))
	for _, route := range routes {
		for _, prefix := range route.prefixes {
			router.Handle(route.method, prefix+route.path, auth.require(route.credential), untilStop(life), route.handle)
		}
	}
	return escapedRouter{router}
}

// untilStop ends a request's context when the daemon begins to stop, so that no handler holds that up.
func untilStop(life context.Context) gin.HandlerFunc {
	return func(c *gin.Context) {
		ctx, cancel := context.WithCancelCause(c.Request.Context())
		defer cancel(nil)
		forget := context.AfterFunc(life, func() { cancel(fault.Stopping()) })
		defer forget()
		c.Request = c.Request.WithContext(ctx)
		c.Next()
	}
}

// refuse answers with the bare status text, which GAIA's TUI reads as "this daemon has no such route".
func refuse(status int) gin.HandlerFunc {
	return func(c *gin.Context) { fault.Write(c.Writer, fault.New(status, "%s", http.StatusText(status))) }
}
