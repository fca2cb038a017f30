package daemon

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/internal/httpserver"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/jsonbody"
	"gaiad/relay"
)

// lineLimit is how long a waiter may leave its queue updates unread before it counts as gone.
const lineLimit = 10 * time.Second

// closeGrace lets a caller that we have displaced from the processor make its next system call.
const closeGrace = time.Millisecond

type slotAPI struct {
	broker *broker.Broker
	relay  *relay.Relay
	models *models.Manager
}

func (a slotAPI) routes() []route {
	return []route{
		{http.MethodPost, "/models/lease", hostOnly, slotToken, stream(a.acquireSlot)},
		{http.MethodPost, "/models/lease/:id/renew", hostOnly, slotToken, reply(a.renewSlot)},
		{http.MethodPost, "/models/lease/:id/release", hostOnly, slotToken, reply(a.releaseSlot)},
		{http.MethodGet, "/models/queue", hostOnly, slotToken, show(a.broker.Queue)},
	}
}

type (
	// QueuedLine tells a streaming waiter where it stands.
	QueuedLine struct {
		Event string `json:"event"`
		client.QueueUpdate
	}
	// GrantedLine gives the lease.
	GrantedLine struct {
		Event string `json:"event,omitempty"` // the blocking form has none
		client.Grant
	}
	// ErrorLine ends a stream without a lease.
	ErrorLine struct {
		Event  string `json:"event"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}
)

func (a slotAPI) acquireSlot(c *gin.Context) error {
	if err := httpserver.CheckRoom(c.Writer, a.relay.Streams()); err != nil {
		return err
	}
	body, err := jsonbody.Read(c.Writer, c.Request, jsonbody.MaxSize)
	if err != nil {
		return err
	}
	request, streaming, err := broker.ParseRequest(caller(c), body)
	if err != nil {
		return err
	}
	// GAIA's programs give no name, and call a lease background even when a person waits for it.
	request.Exempt = (request.Holder == hostCaller && request.Name == "") || a.relay.Answering(request.Holder)
	if hasLeft(c.Request) {
		return context.Canceled
	}
	send, granted := sendWhole, GrantedLine{}
	var onQueued func(client.QueueUpdate) error
	if streaming {
		send, granted.Event = sendLine, "granted"
		onQueued = func(update client.QueueUpdate) error { return sendLine(c, QueuedLine{"queued", update}) }
	}

	granted.Grant, err = a.broker.Acquire(c.Request.Context(), request, onQueued)
	err = withCause(c, err)
	switch {
	case err == nil:
		a.models.Cache.Leased(request.Model)
		a.models.MakeWay(c.Request.Context(), request.Model)
		// A write to a caller that has just closed its socket succeeds.
		if httpserver.HungUp(c.Request) || send(c, granted) != nil {
			_ = a.broker.Release(request.Holder, granted.LeaseID) // nobody else could
		}
	case c.Writer.Written() || (streaming && fault.Status(err) == http.StatusGatewayTimeout):
		_ = sendLine(c, ErrorLine{"error", fault.Status(err), err.Error()})
	default:
		return err
	}
	return nil
}

// hasLeft finds a caller that closes its socket straight after its request. Once a grant has been
// sent, such a close looks the same as that of GAIA's client, which keeps its lease.
func hasLeft(r *http.Request) bool {
	time.Sleep(closeGrace)
	return httpserver.HungUp(r)
}

// sendWhole answers in one write, and reports a caller that has gone.
func sendWhole(c *gin.Context, answer any) error {
	body, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	c.Data(http.StatusOK, "application/json", body)
	return connection(c).Flush()
}

// sendLine adds to a stream. The flush also makes the reply chunked, without which GAIA's Python client fails.
func sendLine(c *gin.Context, line any) error {
	c.Header("Content-Type", "application/x-ndjson")
	out := connection(c)
	_ = out.SetWriteDeadline(time.Now().Add(lineLimit))
	defer func() { _ = out.SetWriteDeadline(time.Time{}) }()
	_ = json.NewEncoder(c.Writer).Encode(line) // a failure shows in the flush
	return out.Flush()
}

func (a slotAPI) renewSlot(c *gin.Context) (client.Renewal, error) {
	return a.broker.Renew(caller(c), param(c, "id"))
}

func (a slotAPI) releaseSlot(c *gin.Context) (client.SlotReleased, error) {
	id := param(c, "id")
	err := a.broker.Release(caller(c), id)
	return client.SlotReleased{LeaseID: id, State: "released"}, err
}
