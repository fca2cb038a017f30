package daemon

import (
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/build"
	"gaiad/internal/epoch"
	"gaiad/internal/fault"
)

const (
	defaultDrain = 30 * time.Second
	longestDrain = 24 * time.Hour
)

func (d *daemon) statusRoutes() []route {
	return []route{
		{http.MethodGet, "/status", both, daemonToken, reply(d.status)},
		{http.MethodPost, "/shutdown", both, daemonToken, reply(d.shutdown)},
		{http.MethodPost, "/handover", hostOnly, daemonToken, reply(d.handover)},
	}
}

// status must not wait on a lock, a disk or a child: clients end a daemon that is slow to answer it.
func (d *daemon) status(*gin.Context) (client.Status, error) {
	status := client.Status{
		Service: d.record.Service, APIVersion: d.record.APIVersion, Version: build.Version,
		PID: d.record.PID, Port: d.record.Port, Host: d.record.Host,
		StartedAt: d.record.StartedAt, UptimeSeconds: time.Since(d.started).Seconds(),
		Clock: d.clock(), RelayedTurns: d.relay.Streams(), Restarting: d.restarting.Load(),
	}
	if limit, err := d.relay.IdleLimit(); err != nil {
		status.AgentReadTimeoutError = err.Error()
	} else {
		status.AgentReadTimeout = client.Limit(limit)
	}
	return status, nil
}

func (d *daemon) shutdown(*gin.Context) (client.Stopping, error) {
	d.end(ending{reason: "a client asked it to"})
	return client.Stopping{Service: d.record.Service, Status: "stopping", PID: d.record.PID}, nil
}

func (d *daemon) handover(c *gin.Context) (client.Stopping, error) {
	request, err := decode[client.HandoverRequest](c)
	if err != nil {
		return client.Stopping{}, err
	}
	drain := defaultDrain
	if seconds := request.DrainSeconds; seconds != nil {
		if *seconds < 0 || *seconds > longestDrain.Seconds() {
			return client.Stopping{}, fault.New(http.StatusUnprocessableEntity, `"drain_s" must be from 0 to %.0f seconds`, longestDrain.Seconds())
		}
		drain = epoch.Duration(*seconds)
	}
	d.end(ending{reason: "it is making way for a new daemon", drain: drain, keepLemonade: true, resume: true})
	return client.Stopping{Service: d.record.Service, Status: "restarting", PID: d.record.PID}, nil
}
