package relay

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/events"
	"gaiad/internal/testkit"
)

func TestSilenceEndsAQueryAfterFiveMinutesAndKeepalivesPutThatOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, sidecars := net.Pipe()
		go func() {
			_, _ = http.ReadRequest(bufio.NewReader(sidecars))
			fmt.Fprint(sidecars, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
			time.Sleep(299 * time.Second)
			fmt.Fprint(sidecars, ": keepalive\n\n")
		}()
		r, recorder := New(Options{Events: events.NewJournal(io.Discard), OnIdle: func() {}}), httptest.NewRecorder()
		x, err := r.begin(recorder, httptest.NewRequestWithContext(context.Background(), http.MethodPost, "/v1/echo/query", nil))
		testkit.Check(t, err)
		defer r.end(x)
		x.peer, x.conn = newPeer(Target{}), &upstreamConn{Conn: ours, reader: bufio.NewReader(ours)}

		start := time.Now()
		testkit.Check(t, x.exchangeOverConn())
		testkit.Equal(t, "the stream's length", time.Since(start), 599*time.Second)
		testkit.Equal(t, "error events", strings.Count(recorder.Body.String(), "said nothing for 5m0s"), 1)
	})
}
