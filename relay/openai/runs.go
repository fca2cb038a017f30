package openai

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/slot"
)

// cancelPatience is left to a caller that has stopped reading when its request is ended.
const cancelPatience = time.Second

var errCancelled = coded("cancelled", fault.New(http.StatusGone, "someone cancelled the request through gaiad"))

// progress is what others may know of a request while it is open.
type progress struct {
	id      string
	began   time.Time
	model   atomic.Pointer[string]
	waiting atomic.Bool  // for the slot
	heard   atomic.Int64 // nanoseconds from began to the latest piece; 0 before the first
	bytes   atomic.Int64
	ended   chan struct{}
}

func (x *exchange) describe() client.Run {
	p := &x.progress
	run := client.Run{
		ID: p.id, Agent: slot.KeyHolder(x.claim.key), Key: x.claim.key,
		RunningSeconds: time.Since(p.began).Seconds(), Bytes: p.bytes.Load(), Waiting: p.waiting.Load(),
	}
	if model := p.model.Load(); model != nil {
		run.Model = *model
	}
	if heard := p.heard.Load(); heard != 0 {
		run.SilentSeconds = new((time.Since(p.began) - time.Duration(heard)).Seconds())
	}
	return run
}

// Runs lists the open requests but for listings, oldest first.
func (h *Handler) Runs() (runs []client.Run) {
	open := h.matching(func(x *exchange) bool { return x.target.purpose != listing })
	slices.SortFunc(open, func(a, b *exchange) int { return a.progress.began.Compare(b.progress.began) })
	for _, x := range open {
		runs = append(runs, x.describe())
	}
	return runs
}

func (h *Handler) matching(match func(*exchange) bool) (found []*exchange) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for x := range h.exchanges {
		if match(x) {
			found = append(found, x)
		}
	}
	return found
}

// Cancel ends the request with this id, if there is one, and waits until it has left the slot.
func (h *Handler) Cancel(ctx context.Context, id string) (run client.Run, found bool, err error) {
	for _, x := range h.abort(errCancelled, func(x *exchange) bool { return x.progress.id == id }) {
		h.options.Events.Info("run.ended", slot.KeyHolder(x.claim.key), "run %s of %s was cancelled", id, slot.KeyHolder(x.claim.key))
		select {
		case <-x.progress.ended:
		case <-ctx.Done():
			err = ctx.Err()
		}
		run, found = x.describe(), true
	}
	return run, found, err
}

// abort ends requests wherever they are, even a plain answer that Lemonade will finish unheard.
func (h *Handler) abort(cause error, unwanted func(*exchange) bool) (aborted []*exchange) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for x := range h.exchanges {
		if unwanted(x) {
			x.endWait(cause)
			x.endLife(cause)
			_ = x.caller.control.SetWriteDeadline(time.Now().Add(cancelPatience))
			aborted = append(aborted, x)
		}
	}
	return aborted
}
