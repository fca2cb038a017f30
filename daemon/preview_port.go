package daemon

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/internal/modelproxy"
	"gaiad/internal/fault"
	"gaiad/internal/jsonbody"
	"gaiad/internal/loopback"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
)

// previewPort serves one preview the slot's routes, at background priority, and part of the model server.
type previewPort struct {
	holder, token string // no agent's id has the holder's colon
	owner         proc.Process
	broker        *broker.Broker
	slot, model   http.Handler
}

func (a previewAPI) newPort(holder string, owner proc.Process) previewPort {
	p := previewPort{holder: holder, token: secret.New(), owner: owner, broker: a.slot.broker}
	routes := a.slot.routes()
	for i, row := range routes {
		routes[i].credential = anyone // serve has checked the token
		routes[i].handle = func(c *gin.Context) {
			c.Set(callerKey, holder)
			row.handle(c)
		}
	}
	p.slot = newRouter(a.life, routes, authenticator{})
	p.model = modelproxy.New(modelproxy.Options{AgentOf: func(string) (string, bool) { return holder, true }, Wake: a.models.Wake, Hold: a.leases.Hold})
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
		return fault.New(http.StatusUnauthorized, "this port serves one preview, while it runs").Fix("send its GAIA_MODEL_BROKER_TOKEN as a Bearer token")
	}
	route, forModel := strings.CutPrefix(path.Clean(r.URL.Path), modelproxy.Prefix+"/")
	first, _, _ := strings.Cut(route, "/")
	switch {
	case !forModel:
		return p.serveSlot(w, r)
	case r.Method == http.MethodGet && slices.Contains(previewReads, first):
		p.model.ServeHTTP(w, r)
		return nil
	case r.Method == http.MethodPost && slices.Contains(previewWork, route):
		return p.serveWork(w, r)
	}
	return fault.New(http.StatusForbidden, "a preview may only load models and run them").Fix("manage models with `gaiad models`")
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
	p.slot.ServeHTTP(w, withBody(r, body))
	return nil
}

// serveWork takes the slot for a candidate that has not, as one with a fault in that code would not.
func (p previewPort) serveWork(w http.ResponseWriter, r *http.Request) error {
	body, err := jsonbody.Read(w, r, maxPreviewBody)
	if err != nil {
		return err
	}
	isOwnLease := func(lease client.SlotHolder) bool { return lease.Holder == p.holder && lease.Name != unleasedRequest }
	if !slices.ContainsFunc(p.broker.Queue().Holders, isOwnLease) {
		named, err := jsonbody.Parse[struct {
			Model     string `json:"model"`
			ModelName string `json:"model_name"`
		}](body)
		if err != nil {
			return err
		}
		model := plain.Cut(cmp.Or(named.Model, named.ModelName, "unnamed"), 200)
		release, err := p.broker.Hold(r.Context(), broker.Request{Model: model, Priority: client.Background, Holder: p.holder, Name: unleasedRequest}, nil)
		if err != nil {
			return err
		}
		defer release()
	}
	p.model.ServeHTTP(w, withBody(r, body))
	return nil
}

// withBody is the request again, after its body has been read.
func withBody(r *http.Request, body []byte) *http.Request {
	r = r.Clone(r.Context())
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	return r
}
