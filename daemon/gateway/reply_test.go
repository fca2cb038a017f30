package gateway

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/testkit"
)

func TestAnAbortThatIsSlowToEndKeepsItsRefusalAndItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, _ := servePipes(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			r := newReply(w, openAI)
			_, _ = io.Copy(io.Discard, deadlineReader{t.Context(), request.Body, r})
			r.hurry()
			time.Sleep(2 * cancelPatience)
			testkit.Equal(t, "the connection's context", request.Context().Err(), nil)
			r.fail(badKey("the API key was revoked"))
		}))
		caller := &http.Client{Transport: &http.Transport{DialContext: network.dial}}
		defer caller.CloseIdleConnections()
		response, err := caller.Post("http://127.0.0.1/", jsonType, strings.NewReader(plainBody))
		testkit.Check(t, err)
		defer response.Body.Close()
		testkit.Equal(t, "the status", response.StatusCode, http.StatusUnauthorized)
	})
}
