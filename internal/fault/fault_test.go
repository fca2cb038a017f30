package fault

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"gaiad/internal/testkit"
)

func TestErrorfKeepsTheStatusOfWhatItWraps(t *testing.T) {
	testkit.Equal(t, "of nothing", Status(Errorf("no disk")), http.StatusInternalServerError)
	testkit.Equal(t, "of a fault", Status(Errorf("cannot load: %w", New(http.StatusNotFound, "no model"))), http.StatusNotFound)
	testkit.Equal(t, "of a cancelled request", Status(Errorf("cannot load: %w", context.Canceled)), StatusClientGone)
}

func TestStatusOrTellsAChosen500FromNoStatus(t *testing.T) {
	const otherwise = http.StatusServiceUnavailable
	testkit.Equal(t, "with none", StatusOr(Errorf("no disk").Fix("free some"), otherwise), otherwise)
	testkit.Equal(t, "with a 500", StatusOr(Errorf("cannot stop: %w", New(http.StatusInternalServerError, "it lives")), otherwise), http.StatusInternalServerError)
}

func TestExplainSplitsAWrappedError(t *testing.T) {
	inner := Errorf("it exited").Fix("run `gaiad doctor`").OfKind("crash").WithLog("agent.log", "a prompt")
	err := fmt.Errorf("cannot start: %w", inner)
	testkit.Equal(t, "the parts", Explain(err),
		Parts{Kind: "crash", Cause: "cannot start: it exited", Remedy: "run `gaiad doctor`", LogPath: "agent.log", LogTail: "a prompt"})
	testkit.Equal(t, "for the journal", WithoutLogTail(err), "cannot start: it exited; run `gaiad doctor`; see agent.log")
}

func TestWrite(t *testing.T) {
	bare := httptest.NewRecorder()
	Write(bare, errors.New("no disk"))
	testkit.Equal(t, "the body of a bare cause", bare.Body.String(), `{"detail":"no disk"}`+"\n")

	stopping := httptest.NewRecorder()
	Write(stopping, Stopping())
	testkit.Equal(t, "the status", stopping.Code, http.StatusServiceUnavailable)
	testkit.Equal(t, "Retry-After", stopping.Header().Get("Retry-After"), "1")
	testkit.Contains(t, stopping.Body.String(), `"cause":"gaiad is stopping or restarting"`, `"remedy":"try again`)
}
