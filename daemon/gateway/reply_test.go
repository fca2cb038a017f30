package gateway

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"gaiad/internal/testkit"
)

func TestARefusalArrivesAfterAnAbortsDeadlineHasPassed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		r := newReply(w, openAI)
		_ = r.control.SetWriteDeadline(time.Unix(1, 0))
		r.fail(badKey("the API key was revoked"))
	}))
	defer server.Close()
	response, err := server.Client().Get(server.URL)
	testkit.Check(t, err)
	defer response.Body.Close()
	testkit.Equal(t, "the status", response.StatusCode, http.StatusUnauthorized)
}
