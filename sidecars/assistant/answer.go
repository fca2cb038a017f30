package assistant

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/envvar"
	"gaiad/internal/fault"
)

// answer asks the daemon's gateway, which chooses the model, wakes the server and takes the request's turn.
func (a *assistant) answer(ctx context.Context, q query, out *stream) error {
	if a.gateway.Key == "" {
		return fault.Errorf("this assistant was not started by gaiad, so it has no model").Fix("run `gaiad start-agent assistant`")
	}
	limit, err := envvar.FiniteSeconds("GAIA_MODEL_LEASE_WAIT_S", 0)
	if err != nil {
		return err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	wait := &wait{out: out, limit: clock.Duration(limit), giveUp: giveUp}
	defer wait.end()
	err = a.chat(ctx, q, wait, out)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// wait passes on what the gateway says of a request before its answer begins.
type wait struct {
	out    *stream
	limit  time.Duration // in the queue; 0 for none
	giveUp context.CancelCauseFunc

	model    string
	queued   time.Time // zero unless it is in the queue
	granted  time.Time
	deadline *time.Timer
}

func (w *wait) hear(data []byte) {
	var now client.Progress
	_ = json.Unmarshal(data, &now) // our own daemon wrote it
	switch now.Stage {
	case client.Starting:
		w.out.status("loading_model", "Starting the model server", nil)
	case client.Queued:
		w.queued = cmp.Or(w.queued, time.Now())
		w.out.status("model_queue", "Waiting for the model: "+now.Queue.Reason,
			&queueState{Event: "queued", Scope: "daemon", Model: now.Model, WaitedSeconds: now.Queue.WaitedSeconds, QueueUpdate: now.Queue})
		w.end()
		if w.limit > 0 {
			w.deadline = time.AfterFunc(w.limit-time.Since(w.queued), func() { w.giveUp(now.Queue.TimedOut(w.limit)) })
		}
	case client.ReadingPrompt:
		w.out.status("reading_prompt", fmt.Sprintf("Reading the prompt: %d of %d tokens", now.Reading.Done, now.Reading.Total), nil)
	case client.Granted:
		w.end()
		if !w.queued.IsZero() {
			w.out.status("model_queue", "The model is free",
				&queueState{Event: "granted", Scope: "daemon", Model: now.Model, WaitedSeconds: time.Since(w.queued).Seconds()})
		}
		w.model, w.queued, w.granted = now.Model, time.Time{}, time.Now()
	}
}

func (w *wait) end() {
	if w.deadline != nil {
		w.deadline.Stop()
	}
}
