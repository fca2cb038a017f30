package daemon

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/internal/overview"
	"gaiad/docs"
	"gaiad/instance"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
)

const (
	defaultDrain = 30 * time.Second
	longestDrain = 24 * time.Hour
)

type statusAPI struct {
	overview *overview.Reporter
	shutdown *shutdown
	record   instance.Record
}

func (a statusAPI) routes() []route {
	return []route{
		{http.MethodGet, "/status", both, daemonToken, show(a.overview.Status)},
		{http.MethodPost, "/shutdown", both, daemonToken, reply(a.stop)},
		{http.MethodPost, "/handover", hostOnly, daemonToken, reply(withBody(a.handover))},
		{http.MethodGet, "/ps", hostOnly, daemonToken, reply(a.showOverview)},
		{http.MethodGet, "/metrics", hostOnly, daemonToken, gin.WrapF(a.overview.ServeMetrics)},
		{http.MethodGet, "/openapi.json", hostOnly, daemonToken, stream(serveOpenAPI)},
	}
}

func (a statusAPI) showOverview(c *gin.Context) (client.Overview, error) {
	return a.overview.Overview(c.Request.Context(), 0), nil
}

func serveOpenAPI(c *gin.Context) error {
	c.Header("Content-Type", "application/json")
	c.Header("ETag", docs.OpenAPITag())
	c.Header("Content-Length", strconv.Itoa(len(docs.OpenAPI)))
	_, err := c.Writer.WriteString(docs.OpenAPI)
	return err
}

func (a statusAPI) stop(*gin.Context) (client.Stopping, error) {
	a.shutdown.request(stopRequest{reason: "a client asked it to"})
	return client.Stopping{Service: a.record.Service, Status: "stopping", PID: a.record.PID}, nil
}

func (a statusAPI) handover(_ context.Context, request client.HandoverRequest) (client.Stopping, error) {
	drain := defaultDrain
	if seconds := request.DrainSeconds; seconds != nil {
		if *seconds < 0 || *seconds > longestDrain.Seconds() {
			return client.Stopping{}, fault.New(http.StatusUnprocessableEntity, `"drain_s" must be from 0 to %.0f seconds`, longestDrain.Seconds())
		}
		drain = clock.Duration(*seconds)
	}
	a.shutdown.request(stopRequest{reason: "it is handing over to a new daemon", drain: drain, keepLemonade: true, resume: true})
	return client.Stopping{Service: a.record.Service, Status: "restarting", PID: a.record.PID}, nil
}
