package daemon

import (
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/build"
)

func (d *daemon) statusRoutes() []route {
	return []route{
		{http.MethodGet, "/status", both, daemonToken, reply(d.status)},
		{http.MethodPost, "/shutdown", both, daemonToken, reply(d.shutdown)},
	}
}

// status must not wait on a lock, a disk or a child: clients end a daemon that is slow to answer it.
func (d *daemon) status(*gin.Context) (client.Status, error) {
	return client.Status{
		Service: d.record.Service, APIVersion: d.record.APIVersion, Version: build.Version,
		PID: d.record.PID, Port: d.record.Port, Host: d.record.Host,
		StartedAt: d.record.StartedAt, UptimeSeconds: time.Since(d.started).Seconds(),
	}, nil
}

func (d *daemon) shutdown(*gin.Context) (client.Stopping, error) {
	select {
	case d.endings <- ending{reason: "a client asked it to"}:
	default:
	}
	return client.Stopping{Service: d.record.Service, Status: "stopping", PID: d.record.PID}, nil
}
