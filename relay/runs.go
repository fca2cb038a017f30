package relay

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/inflight"
	"gaiad/internal/plain"
)

// errCancelled is what the client of a run that Cancel ended is told.
var errCancelled = fault.New(http.StatusGone, "someone cancelled the run through gaiad")

// progress is what others may know of a query while it runs. Times are on the clock of sinceStart.
type progress struct {
	id    string
	began int64
	runID atomic.Pointer[string]
	heard atomic.Int64 // 0 until the first event
	bytes atomic.Int64
	// remembered says that the whole query has come, and is no private chat.
	remembered atomic.Bool

	ending string        // for the journal, if the stream told; the exchange's own goroutine has it
	ended  chan struct{} // nil unless someone waits; guarded by Relay.mu
}

func newProgress() *progress { return &progress{id: inflight.NewID(), began: sinceStart()} }

func since(moment int64) time.Duration { return time.Duration(sinceStart() - moment) }

// noteRunID publishes the query's run id, as soon as the upload has shown it.
func (x *exchange) noteRunID() {
	if x.progress.runID.Load() == nil && !x.upload.fields.Is("run_id", "") {
		x.progress.runID.Store(new(x.upload.fields.Value("run_id")))
	}
}

func (x *exchange) notePrivacy() {
	fields := x.upload.fields
	x.progress.remembered.Store(fields.Complete() && (fields.Is("memory", "") || fields.Is("memory", "on")))
}

// MayRemember reports whether an agent is answering queries, of which none is a private chat.
func (r *Relay) MayRemember(agent string) (may bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for x := range r.exchanges {
		if x.agent != agent || !x.isQuery {
			continue
		}
		if !x.progress.remembered.Load() {
			return false
		}
		may = true
	}
	return may
}

// notePiece is on the path of every token. Only the first event takes a lock.
func (x *exchange) notePiece(piece []byte, now int64) {
	p := x.progress
	p.bytes.Add(int64(len(piece)))
	if p.heard.Load() == 0 {
		if !bytes.Contains(piece, []byte(dataPrefix)) {
			return // a keepalive is no answer
		}
		x.relay.mu.Lock()
		x.relay.metricsLocked(x.agent).firstEvent.Observe(time.Duration(now - p.began))
		x.relay.mu.Unlock()
	}
	p.heard.Store(now)
}

func (x *exchange) announceStart() {
	x.relay.options.Events.Routine("run.started", x.shownAgent(), "run %s of %s started, as a client asked", x.progress.id, x.shownAgent())
}

// announceEnd gives the status of a refusal and not its words, which may quote the agent.
func (x *exchange) announceEnd() {
	var ending string
	record := x.relay.options.Events.Routine
	switch cause := context.Cause(x.ctx); {
	case x.progress.ending != "":
		ending = x.progress.ending
	case errors.Is(cause, errCancelled):
		ending, record = cause.Error(), x.relay.options.Events.Info
	case errors.Is(cause, context.Canceled):
		ending = "its client left"
	case cause != nil:
		ending = cause.Error()
	default:
		ending = "the reply had status " + strconv.Itoa(x.status) + " and no final event"
	}
	record("run.ended", x.shownAgent(), "run %s of %s ended after %s: %s",
		x.progress.id, x.shownAgent(), plain.Duration(since(x.progress.began)), ending)
}

// shownAgent is bounded, as the name is whatever the client put in the path.
func (x *exchange) shownAgent() string { return x.agent[:min(len(x.agent), 64)] }

func (x *exchange) describe() client.Run {
	p := x.progress
	run := client.Run{ID: p.id, Agent: x.shownAgent(), RunningSeconds: since(p.began).Seconds(), Bytes: p.bytes.Load()}
	run.Client = plain.Name(x.request.Header.Get(client.ClientHeader))
	if runID := p.runID.Load(); runID != nil {
		run.RunID = *runID
	}
	if heard := p.heard.Load(); heard != 0 {
		run.SilentSeconds = new(since(heard).Seconds())
	}
	return run
}

// Runs lists the queries in flight, oldest first.
func (r *Relay) Runs() []client.Run {
	var queries []*exchange
	r.mu.Lock()
	for x := range r.exchanges {
		if x.isQuery {
			queries = append(queries, x)
		}
	}
	r.mu.Unlock()
	slices.SortFunc(queries, func(a, b *exchange) int { return cmp.Compare(a.progress.began, b.progress.began) })
	runs := make([]client.Run, len(queries))
	for i, x := range queries {
		runs[i] = x.describe()
	}
	return runs
}

// Cancel ends the run that has this id or run id, and waits until its client and its agent have been told.
func (r *Relay) Cancel(ctx context.Context, id string) (client.Run, error) {
	x, err := r.interruptRun(id)
	if err != nil {
		return client.Run{}, err
	}
	select {
	case <-x.progress.ended:
		return x.describe(), nil
	case <-ctx.Done():
		return client.Run{}, ctx.Err()
	}
}

func (r *Relay) interruptRun(id string) (*exchange, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var found []*exchange
	for x := range r.exchanges {
		if !x.isQuery {
			continue
		}
		if runID := x.progress.runID.Load(); x.progress.id == id || (runID != nil && *runID == id) {
			found = append(found, x)
		}
	}
	switch {
	case len(found) == 0:
		return nil, fault.New(http.StatusNotFound, "no run %.64q is in flight", id).Fix("`gaiad runs` lists those that are")
	case len(found) > 1:
		return nil, fault.New(http.StatusConflict, "%d runs go by %.64q", len(found), id).Fix("give the one in the first column of `gaiad runs`")
	}
	x := found[0]
	if x.progress.ended == nil {
		x.progress.ended = make(chan struct{})
		x.interrupt(errCancelled)
	}
	return x, nil
}

// beginRun returns what ends the run. One that has no terminal event was cancelled, or has lost its agent.
func (x *exchange) beginRun() (end func()) {
	if x.relay.options.BeginRun == nil {
		return func() {}
	}
	priority := client.Interactive
	if strings.EqualFold(x.request.Header.Get(client.PriorityHeader), string(client.Background)) {
		priority = client.Background
	}
	ended := x.relay.options.BeginRun(x.agent, priority)
	return func() { ended(x.progress.ending == "" && x.ctx.Err() != nil) }
}
