package setup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
)

// agreePlan shows the models, checks that the missing ones fit, and asks whether to fetch them.
func (r *run) agreePlan(ctx context.Context) error {
	missing, bytes := r.plan.missing()
	event := planEvent{Models: []plannedModel{}, Skipped: append([]string{}, r.plan.skipped...), Bytes: bytes, DiskFree: r.survey.machine.Storage.Free}
	for _, m := range r.plan.models {
		planned, state := plannedModel{ID: m.id, Downloaded: m.downloaded}, "size unknown"
		if m.bytes > 0 {
			planned.Bytes, state = &m.bytes, plain.Bytes(m.bytes)
		}
		if m.downloaded {
			state = "already downloaded"
		}
		event.Models = append(event.Models, planned)
		r.console.Say("  %s (%s)", m.id, state)
	}
	for _, id := range r.plan.skipped {
		r.console.Say("  %s (left out by skipped_models)", id)
	}
	r.console.Event("plan", event)

	if err := r.survey.checkDisk(r.plan); err != nil && !r.AllowLowDisk {
		return err
	}
	if len(missing) > 0 && !r.console.Confirm(ctx, fmt.Sprintf("Download about %s?", plain.Bytes(bytes))) {
		return errors.New("no model was downloaded; run `gaiad init` again when you are ready")
	}
	return nil
}

// downloadModels goes on after a failure, so that one bad model does not cost the night's downloads.
func (r *run) downloadModels(ctx context.Context) error {
	var failed []error
	for i, m := range r.plan.models {
		var err error
		if !m.downloaded {
			_, err = r.pull(ctx, modelserver.PullRequest{Name: m.id}, progressEvent{Model: m.id, Index: i + 1, Count: len(r.plan.models)})
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			failed = append(failed, err)
			r.console.Say("❌ %s was not downloaded", m.id)
			r.console.Event("error", errorEvent{err.Error(), m.id})
		default:
			r.console.Event("model_done", modelDoneEvent{m.id, !m.downloaded})
		}
	}
	r.console.Event("done", doneEvent{len(failed) == 0})
	if len(failed) > 0 {
		return errors.Join(failed...)
	}
	return nil
}

func (r *run) pull(ctx context.Context, request modelserver.PullRequest, event progressEvent) (fetched bool, err error) {
	return modelserver.Download{
		Server:    r.server,
		Beginning: func(model string) { r.console.Say("Downloading: %s", model) },
		Progress: func(done, total int64) {
			r.console.Bar(done, total)
			if since := time.Since(r.reported); since >= 500*time.Millisecond {
				if event.Done > 0 { // the first count includes what an earlier run fetched
					event.Speed = int64(float64(max(done-event.Done, 0)) / since.Seconds())
				}
				event.Done, event.Total, r.reported = done, total, time.Now()
				r.console.Event("progress", event)
			}
		},
		Retrying: func(cause error, until time.Time) {
			r.console.Say("Trying again: %v", cause)
			r.console.Event("retrying", retryingEvent{event.Model, clock.Seconds(until)})
		},
	}.Model(ctx, r.paths, request)
}
