package modelserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/testkit"
)

// slowServer takes a minute over each call whether or not its caller stays, and gives the call's number as its version.
type slowServer struct{ calls atomic.Int64 }

func (s *slowServer) RoundTrip(request *http.Request) (*http.Response, error) {
	body := fmt.Sprintf(`{"version":"%d","data":[]}`, s.calls.Add(1))
	select {
	case <-time.After(time.Minute):
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
	case <-request.Context().Done():
		return nil, context.Cause(request.Context())
	}
}

func TestABlockedServerIsAskedOnce(t *testing.T) {
	for _, path := range []string{"/health", "/models"} {
		synctest.Test(t, func(t *testing.T) {
			server := &slowServer{}
			e := Endpoint{BaseURL: "http://slow", Via: server}
			for range 45 {
				err := e.Within(t.Context(), time.Second, http.MethodGet, path, nil)
				testkit.Equal(t, "it timed out", errors.Is(err, context.DeadlineExceeded) && errors.Is(err, ErrUnreachable), true)
			}
			testkit.Equal(t, "calls to "+path, server.calls.Load(), 1)

			var readers sync.WaitGroup
			for range 5 {
				readers.Go(func() {
					var reply Health
					_ = e.Call(t.Context(), http.MethodGet, path, nil, &reply)
					testkit.Equal(t, "the call that answers, which began after they asked", reply.Version, "2")
				})
			}
			readers.Wait()
		})
	}
}
