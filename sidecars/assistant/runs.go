package assistant

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"gaiad/internal/fault"
)

const (
	earlyCancelsKept = 256
	maxRunID         = 64
)

var errCancelled = errors.New("the run was cancelled")

// runs are the queries in flight.
type runs struct {
	mu       sync.Mutex
	inFlight map[string]context.CancelCauseFunc
	early    []string // cancels that overtook their query, oldest first
}

// begin returns the run's context, which is cancelled already if its cancel came first.
func (r *runs) begin(ctx context.Context, id string) (_ context.Context, end func(), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inFlight[id] != nil {
		return nil, nil, fault.New(http.StatusConflict, "run %s is already in flight", id).Fix("use a new run_id")
	}
	if r.inFlight == nil {
		r.inFlight = map[string]context.CancelCauseFunc{}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	r.inFlight[id] = cancel
	if i := slices.Index(r.early, id); i >= 0 {
		r.early = slices.Delete(r.early, i, i+1)
		cancel(errCancelled)
	}
	return ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.inFlight, id)
		cancel(nil)
	}, nil
}

func (r *runs) cancel(id string) (found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cancel := r.inFlight[id]; cancel != nil {
		cancel(errCancelled)
		return true
	}
	if len(id) <= maxRunID {
		r.early = append(r.early[max(0, len(r.early)-earlyCancelsKept+1):], id)
	}
	return false
}

func (r *runs) has(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.inFlight[id] != nil
}

func (a *assistant) cancel(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("run")
	writeJSON(w, http.StatusOK, struct {
		RunID     string `json:"run_id"`
		Cancelled bool   `json:"cancelled"`
	}{id, a.runs.cancel(id)})
	return nil
}

// respond can only refuse, since the assistant asks no questions.
func (a *assistant) respond(_ http.ResponseWriter, r *http.Request) error {
	if !a.runs.has(r.PathValue("run")) {
		return fault.New(http.StatusNotFound, "there is no such run in flight")
	}
	return fault.New(http.StatusConflict, "the run is not waiting for an answer")
}
