package daemon

import (
	"context"
	"net/http"
	"regexp"

	"gaiad/daemon/gateway"
	"gaiad/daemon/internal/httpserver"
	"gaiad/engineering/preview"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
)

var previewName = regexp.MustCompile(`^[\w-]+$`)

// previewAPI gives each preview of engineering mode a port of its own, which is the only place where its token is known.
type previewAPI struct {
	life       context.Context
	background func(work func(life context.Context))
	events     *events.Journal
	slot       slotAPI
	gateway    *gateway.Gateway
}

func (a previewAPI) routes() []route {
	return []route{{http.MethodPost, "/previews", hostOnly, daemonToken, reply(withBody(a.openPort))}}
}

func (a previewAPI) openPort(_ context.Context, request preview.AccessRequest) (none preview.Access, err error) {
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
	a.background(func(context.Context) { httpserver.Serve(server, listener, a.events) })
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
