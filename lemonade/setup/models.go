package setup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/setupplan"
)

// agreePlan shows the models, checks that the missing ones fit, and asks whether to fetch them.
func (r *run) agreePlan(ctx context.Context) error {
	bytes := setupplan.PendingBytes(r.plan.Models)
	event := setupplan.PlanEvent{Models: []setupplan.PlannedModel{}, Skipped: []string{}, Bytes: bytes, DiskFree: r.survey.Disk().Free, Plan: r.plan}
	for _, m := range r.plan.Models {
		event.Models = append(event.Models, setupplan.PlannedModel{ID: m.ID, Bytes: setupplan.OrNull(m.Bytes), Downloaded: m.Downloaded})
	}
	for _, m := range r.plan.Skipped {
		event.Skipped = append(event.Skipped, m.ID)
	}
	for _, line := range r.plan.Lines() {
		r.console.Say("  %s", line)
	}
	r.console.Event("plan", event)

	if low := r.survey.CheckDisk(r.plan.Models); low != nil && !r.AllowLowDisk {
		return fault.Errorf("%w", low).Fix("free some, try --profile minimal, or add --allow-low-disk to go on regardless")
	}
	if len(r.plan.Missing()) > 0 && !r.console.Confirm(ctx, fmt.Sprintf("Download about %s?", plain.Bytes(bytes))) {
		return fault.Errorf("no model was downloaded").Fix("run `gaiad init` again when you are ready")
	}
	return nil
}

// downloadModels goes on after a failure, so that one bad model does not cost the other downloads.
func (r *run) downloadModels(ctx context.Context) error {
	var failed []error
	for i, m := range r.plan.Models {
		var fetched bool
		var err error
		if !m.Downloaded || (r.ForceModels && !r.survey.Foreign) {
			fetched, err = r.pull(ctx, modelserver.PullRequest{Name: m.ID}, setupplan.ProgressEvent{Model: m.ID, Index: i + 1, Count: len(r.plan.Models)})
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			failed = append(failed, err)
			r.console.Say("❌ %s was not downloaded", m.ID)
			r.console.Event("error", setupplan.ErrorEvent{Message: err.Error(), Model: m.ID, Err: err})
		default:
			r.console.Event("model_done", setupplan.ModelDoneEvent{Model: m.ID, Downloaded: fetched})
		}
	}
	r.console.Event("done", setupplan.DoneEvent{OK: len(failed) == 0})
	return errors.Join(failed...)
}

func (r *run) pull(ctx context.Context, request modelserver.PullRequest, event setupplan.ProgressEvent) (fetched bool, err error) {
	var rate rateMeter
	return modelserver.Download{
		Server: r.server, KeepTrying: r.KeepTrying, Again: r.ForceModels,
		Report:    func(report client.DownloadReport) { r.reportDownload(ctx, report) },
		Beginning: func(model string) { r.console.Say("Downloading: %s", model) },
		Progress: func(done, total int64) {
			r.console.Bar(done, total)
			event.Done, event.Total, event.Speed = done, total, rate.update(done)
			r.console.Event("progress", event)
		},
		Retrying: func(cause error, until time.Time) {
			r.console.Say("Trying again: %v", cause)
			r.console.Event("retrying", setupplan.RetryingEvent{Model: event.Model, Until: clock.Seconds(until)})
		},
	}.Model(ctx, r.paths, request)
}

// rateMeter measures bytes a second, over half a second or more.
type rateMeter struct {
	since       time.Time
	bytes, rate int64
}

func (m *rateMeter) update(done int64) int64 {
	switch elapsed := time.Since(m.since); {
	case m.bytes == 0 || done < m.bytes: // the first count includes what an earlier try fetched
		m.since, m.bytes = time.Now(), done
	case elapsed >= 500*time.Millisecond:
		*m = rateMeter{time.Now(), done, int64(float64(done-m.bytes) / elapsed.Seconds())}
	}
	return m.rate
}

// reportDownload lets `gaiad ps` show the download, which goes on whether or not the daemon hears of it.
func (r *run) reportDownload(ctx context.Context, report client.DownloadReport) {
	if r.daemon == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	report.For = leaseName
	_ = r.daemon.ReportDownload(ctx, report)
}
