package daemon

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"gaiad/daemon/gateway"
	"gaiad/daemon/internal/httpserver"
	"gaiad/internal/fault"
	"gaiad/internal/jsonbody"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
)

// previewPort serves one preview the slot's routes, at background priority, and part of the model server.
type previewPort struct {
	holder, token string // no agent's id has the holder's colon
	owner         proc.Process
	gateway       *gateway.Gateway
	slot          http.Handler
}

func (a previewAPI) newPort(holder string, owner proc.Process) previewPort {
	p := previewPort{holder: holder, token: secret.New(), owner: owner, gateway: a.gateway}
	routes := a.slot.routes()
	for i, row := range routes {
		routes[i].credential = anyone // serve has checked the token
		routes[i].handle = func(c *gin.Context) {
			c.Set(callerKey, holder)
			row.handle(c)
		}
	}
	p.slot = newRouter(a.life, routes, authenticator{})
	return p
}

func (p previewPort) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := p.serve(w, r); err != nil {
		fault.Write(w, err)
	}
}

func (p previewPort) serve(w http.ResponseWriter, r *http.Request) error {
	if err := loopback.Check(r); err != nil {
		return err
	}
	if !secret.Equal(secret.Bearer(r), p.token) || !p.owner.Alive() {
		return fault.New(http.StatusUnauthorized, "this port serves one preview, while it runs").
			Fix("send its GAIA_MODEL_BROKER_TOKEN as a Bearer token")
	}
	httpserver.Admit(r)
	if strings.HasPrefix(r.URL.Path, gateway.AgentPrefix+"/") {
		return p.gateway.ServePreview(w, r, p.holder)
	}
	return p.serveSlot(w, r)
}

// serveSlot overrides the priority, since GAIA asks for interactive on every turn of a chat.
func (p previewPort) serveSlot(w http.ResponseWriter, r *http.Request) error {
	body, err := jsonbody.Read(w, r, jsonbody.MaxSize)
	if err != nil {
		return err
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(body, &fields) == nil && fields != nil {
		maps.DeleteFunc(fields, func(name string, _ json.RawMessage) bool { return strings.EqualFold(name, "priority") })
		body, _ = json.Marshal(fields) // background is the default
	}
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	p.slot.ServeHTTP(w, r)
	return nil
}
