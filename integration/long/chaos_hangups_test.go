//go:build long

package long

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/internal/lessee"
	"gaiad/internal/testkit"
)

// hangUpFaults are clients that leave in the middle of a request.
func (c *chaos) hangUpFaults() map[string]func() {
	onDaemon := func(method, path, body string) {
		record := c.Record()
		c.hangUp(method, record.URL()+path, record.Token, body)
	}
	return map[string]func(){
		"hang up on a lease": c.hangUpOnLease,
		"hang up on a stream": func() {
			onDaemon(http.MethodPost, "/v1/"+oneOf(c, "gaia", "assistant")+"/query?tokens=10&gap=2ms", harness.QueryBody("q", uuid.NewString()))
		},
		"hang up on the port": func() {
			body := fmt.Sprintf(`{"messages":[{"role":"user","content":"hi"}],"stream":%t,"model":%q}`, oneOf(c, true, false), oneOf(c, "tiny-a", "tiny-b"))
			c.hangUp(http.MethodPost, c.app.URL+"/v1/chat/completions", c.app.Key, body)
		},
		"hang up on a custody write": func() {
			onDaemon(http.MethodPost, "/host/v1/custody/conversations/abandoned",
				`{"messages":[{"role":"user","content":"first half"},{"role":"assistant","content":"second half"}]}`)
		},
		"hang up on a start": func() {
			onDaemon(http.MethodPost, oneOf(c, "/daemon/v1/agents/gaia/ensure", harness.LemonadeRoute+"/ensure"), "{}")
		},
		"hang up on a listing": func() {
			onDaemon(http.MethodGet, oneOf(c, "/host/v1/events?follow=true", "/host/v1/ps", "/host/v1/custody/export"), "")
		},
	}
}

func oneOf[T any](c *chaos, choices ...T) T { return choices[c.random.IntN(len(choices))] }

// hangUp sends a request or only its beginning, waits for a moment or not at all, and closes or resets the connection.
func (c *chaos) hangUp(method, url, token, body string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	testkit.Check(c.T, err)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	var wire bytes.Buffer
	testkit.Check(c.T, request.Write(&wire))
	sent := int(oneOf(c, c.random.Float64(), 1, 1, 1) * float64(wire.Len()))

	conn, err := net.Dial("tcp", request.URL.Host)
	testkit.Check(c.T, err)
	defer conn.Close()
	testkit.Check(c.T, conn.(*net.TCPConn).SetLinger(oneOf(c, -1, 0)))
	_, _ = conn.Write(wire.Bytes()[:sent]) // the daemon may answer and close before it has read it all
	time.Sleep(time.Duration(c.random.Int64N(int64(oneOf(c, 1, time.Millisecond, 20*time.Millisecond)))))
}

// hangUpOnLease leaves while the slot is taken, since a caller that leaves after its grant rightly keeps the lease.
// If the slot were granted to it later, nobody else would get it again.
func (c *chaos) hangUpOnLease() {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	_, release, err := lessee.Hold(ctx, c.Record(), client.SlotRequest{Model: "tiny-a", Priority: client.Interactive})
	testkit.Check(c.T, err)
	defer release()
	record := c.Record()
	body := fmt.Sprintf(`{"model":"tiny-a","priority":%q,"stream":%t}`, oneOf(c, client.Interactive, client.Background), oneOf(c, true, false))
	c.hangUp(http.MethodPost, record.URL()+harness.LeasePath, record.Token, body)
}
