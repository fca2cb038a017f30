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
	"gaiad/sidecars"
)

func TestSilenceEndsAQueryAfterFiveMinutesAndKeepalivesPutThatOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		go func() {
			_, _ = http.ReadRequest(bufio.NewReader(theirs))
			fmt.Fprint(theirs, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
			time.Sleep(299 * time.Second)
			fmt.Fprint(theirs, ": keepalive\n\n")
		}()
		r, recorder := New(Options{Agents: anyAgent{}, Events: events.NewJournal(io.Discard), OnIdle: func() {}}), httptest.NewRecorder()
		r.peer("echo", sidecars.Sidecar{}).noteHeard()
		r.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			conn := &sharedConn{Conn: ours}
			conn.users.Add(1)
			return conn, nil
		}

		start := time.Now()
		r.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/v1/echo/query", nil))
		testkit.Equal(t, "the stream's length", time.Since(start), 599*time.Second)
		testkit.Equal(t, "error events", strings.Count(recorder.Body.String(), "said nothing for 5m0s"), 1)
	})
}

type anyAgent struct{}

func (anyAgent) Route(context.Context, string, int) (sidecars.Sidecar, error) {
	return sidecars.Sidecar{}, nil
}
func (anyAgent) Suspect(string) {}
