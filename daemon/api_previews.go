package daemon

import (
	"context"
	"net/http"
	"regexp"

	"github.com/gin-gonic/gin"

	"gaiad/daemon/internal/httpserver"
	"gaiad/daemon/internal/models"
	"gaiad/engineering/preview"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/leases"
)

const (
	maxPreviewBody = 64 << 20

	// unleasedRequest names the lease that a preview's port takes for a request that came without one.
	unleasedRequest = "a preview's request"
)

var (
	previewName = regexp.MustCompile(`^[\w-]+$`)

	// What a preview may ask of the model server. The rest could unload or delete the user's models, or show their logs.
	previewReads = []string{"health", "models", "stats", "system-info"}
	previewWork  = []string{"load", "chat/completions", "completions", "responses", "embeddings", "reranking"}
)

// previewAPI gives each preview of engineering mode a port of its own, which is the only place where its token is known.
type previewAPI struct {
	life       context.Context
	background func(work func(life context.Context))
	events     *events.Journal
	slot       slotAPI
	models     *models.Manager
	leases     *leases.Registry
}

func (a previewAPI) routes() []route {
	return []route{{http.MethodPost, "/previews", hostOnly, daemonToken, reply(a.openPort)}}
}

func (a previewAPI) openPort(c *gin.Context) (none preview.Access, err error) {
	request, err := decode[preview.AccessRequest](c)
	if err != nil {
		return none, err
	}
	if len(request.Name) > 32 || !previewName.MatchString(request.Name) {
		return none, fault.New(http.StatusUnprocessableEntity, `"name" must be 1 to 32 letters, digits, - or _`)
	}
	owner, err := proc.Find(request.PID)
	if err != nil {
		return none, fault.New(http.StatusUnprocessableEntity, `"pid" must be a running process, and %d is not`, request.PID)
	}
	listener, err := loopback.Listen(0)
	if err != nil {
		return none, fault.New(http.StatusServiceUnavailable, "cannot open a port for the preview: %w", err)
	}
	port := a.newPort("preview:"+request.Name, owner.Process)
	server := httpserver.New(port, a.events)
	a.events.Info("preview.started", port.holder, "%s may use the model while process %d runs", port.holder, owner.PID)
	a.background(func(context.Context) { _ = server.Serve(listener) })
	a.background(func(life context.Context) {
		ended := owner.Wait(life) == nil
		_ = server.Close()
		a.slot.broker.Evict(port.holder)
		if ended {
			a.events.Info("preview.ended", port.holder, "%s has ended, and its token with it", port.holder)
		}
	})
	return preview.Access{URL: loopback.URL(loopback.Port(listener)), Token: port.token}, nil
}
