package gateway

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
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
	reading atomic.Pointer[client.Reading]
	ended   chan struct{}
}

func (p *progress) note(sent int) {
	p.bytes.Add(int64(sent))
	p.heard.Store(max(int64(time.Since(p.began)), 1))
}

func (p *progress) silence() time.Duration {
	return time.Since(p.began) - time.Duration(p.heard.Load())
}

func (x *exchange) describe() client.Run {
	p := &x.progress
	run := client.Run{
		ID: p.id, Agent: x.caller.Run, Key: x.caller.Key,
		RunningSeconds: time.Since(p.began).Seconds(), Bytes: p.bytes.Load(), Waiting: p.waiting.Load(), Reading: p.reading.Load(),
	}
	if model := p.model.Load(); model != nil {
		run.Model = *model
	}
	if p.heard.Load() != 0 {
		run.SilentSeconds = new(p.silence().Seconds())
	}
	return run
}

// Runs lists the open requests for a model's work, oldest first.
func (g *Gateway) Runs() (runs []client.Run) {
	open := g.matching(func(x *exchange) bool { return x.target.purpose > managing && x.caller.Run != "" })
	slices.SortFunc(open, func(a, b *exchange) int { return a.progress.began.Compare(b.progress.began) })
	for _, x := range open {
		runs = append(runs, x.describe())
	}
	return runs
}

func (g *Gateway) matching(match func(*exchange) bool) (found []*exchange) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for x := range g.exchanges {
		if match(x) {
			found = append(found, x)
		}
	}
	return found
}

// Cancel ends the request with this id, if there is one, and waits until it has left the slot.
func (g *Gateway) Cancel(ctx context.Context, id string) (run client.Run, found bool, err error) {
	for _, x := range g.abort(errCancelled, func(x *exchange) bool { return x.progress.id == id }) {
		g.Events.Info("run.ended", x.caller.Run, "run %s of %s was cancelled", id, x.caller.Run)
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
func (g *Gateway) abort(cause error, unwanted func(*exchange) bool) (aborted []*exchange) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for x := range g.exchanges {
		if unwanted(x) {
			x.endWait(cause)
			x.endLife(cause)
			x.reply.hurry()
			aborted = append(aborted, x)
		}
	}
	return aborted
}
