package lessee

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/client"
	"gaiad/instance"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// daemonFunc answers in place of a daemon, inside a synctest bubble where a socket cannot be.
type daemonFunc func(*http.Request) (status int, body io.Reader)

func (f daemonFunc) RoundTrip(request *http.Request) (*http.Response, error) {
	status, body := f(request)
	return &http.Response{StatusCode: status, Body: io.NopCloser(body)}, nil
}

func recordOf(t *testing.T, daemon daemonFunc) instance.Record {
	usual := loopback.Client.Transport
	loopback.Client.Transport = daemon
	t.Cleanup(func() { loopback.Client.Transport = usual })
	return instance.Record{Port: 1, Token: "token"}
}

func TestAHeldSlotIsRenewedUntilItIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls testkit.Buffer
		start, statuses := time.Now(), []int{200, 200, 500, 409, 409}
		c := recordOf(t, func(request *http.Request) (status int, _ io.Reader) {
			fmt.Fprint(&calls, time.Since(start), " ", path.Base(request.URL.Path), ", ")
			status, statuses = statuses[0], statuses[1:]
			return status, strings.NewReader(`{"event":"granted","lease_id":"x","renew_interval_s":15}`)
		})
		_, release, err := Hold(t.Context(), c, client.SlotRequest{Model: "m"})
		testkit.Check(t, err)
		time.Sleep(5 * time.Minute)
		release()
		testkit.Equal(t, "calls", calls.String(), "0s lease, 15s renew, 30s renew, 45s renew, 5m0s release, ")
	})
}

func TestAQueueThatFallsSilentIsGivenUpAfterThirtySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := recordOf(t, func(request *http.Request) (int, io.Reader) {
			body, daemon := io.Pipe()
			context.AfterFunc(request.Context(), func() { daemon.CloseWithError(context.Cause(request.Context())) })
			time.AfterFunc(29*time.Second, func() { fmt.Fprint(daemon, "\n{\"event\":\"new\"}\n{\"event\":\"queued\"}\n") })
			return http.StatusOK, body
		})
		start := time.Now()
		_, _, err := Hold(t.Context(), c, client.SlotRequest{Model: "m"})
		testkit.ErrorContains(t, err, "said nothing")
		testkit.Equal(t, "the wait", time.Since(start), 59*time.Second)
	})
}
