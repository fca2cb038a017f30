package setup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/settings"
)

// offerOthers lets the user take models that are on the machine already, and then plans again.
func (r *run) offerOthers(ctx context.Context) error {
	if r.Offer == nil || r.SkipModels || r.survey.Server.External || !r.profile.choosesChat || r.plan.UserSet ||
		r.plan.Chat == "" || r.survey.Model(r.plan.Chat).Downloaded {
		return nil
	}
	added, err := r.Offer(ctx, r.plan.Chat)
	if err != nil || !added {
		return err
	}
	r.survey.Choices, err = settings.LoadChoices(r.paths.Config)
	if err != nil {
		return err
	}
	if err := r.takeSurvey(ctx, r.survey.Server); err != nil {
		return err
	}
	r.plan = r.survey.Plan(r.request())
	return nil
}

// agreePlan shows the models, checks that the missing ones fit, and asks whether to fetch them.
func (r *run) agreePlan(ctx context.Context) error {
	bytes := PendingBytes(r.plan.Models)
	event := PlanEvent{Models: []PlannedModel{}, Skipped: []string{}, Bytes: bytes, DiskFree: r.survey.Disk().Free, Plan: r.plan}
	for _, m := range r.plan.Models {
		event.Models = append(event.Models, PlannedModel{ID: m.ID, Bytes: plain.OrNull(m.Bytes), Downloaded: m.Downloaded})
	}
	for _, m := range r.plan.Skipped {
		event.Skipped = append(event.Skipped, m.ID)
	}
	for _, line := range r.plan.Lines() {
		r.console.Say("  %s", line)
	}
	r.console.Event(event)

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
		if !m.Downloaded || (r.ForceModels && !r.survey.NotLemonade) {
			fetched, err = r.pull(ctx, ProgressEvent{Model: m.ID, Index: i + 1, Count: len(r.plan.Models)})
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			failed = append(failed, err)
			r.console.Say("❌ %s was not downloaded", m.ID)
			r.console.Event(ErrorEvent{Message: err.Error(), Model: m.ID, Err: err})
		default:
			r.console.Event(ModelDoneEvent{Model: m.ID, Downloaded: fetched})
		}
	}
	r.console.Event(DoneEvent{OK: len(failed) == 0})
	return errors.Join(failed...)
}

func (r *run) pull(ctx context.Context, event ProgressEvent) (fetched bool, err error) {
	daemon, err := r.daemon(ctx)
	if err != nil {
		return false, err
	}
	request := client.PullRequest{Model: event.Model, Again: r.ForceModels, KeepTrying: r.KeepTrying, For: leaseName, Server: r.named()}
	outcome, err := daemon.PullModel(ctx, request, Watch(r.console, event))
	return outcome.Fetched, err
}

// Watch shows a download on a console. One of a model also gets events, which continue from the one given.
func Watch(console Console, event ProgressEvent) func(client.Progress) {
	var rate rateMeter
	tell := func(happened Event) {
		if event.Model != "" {
			console.Event(happened)
		}
	}
	return func(now client.Progress) {
		switch now.Stage {
		case client.Began:
			console.Say("Downloading: %s", now.Model)
		case client.Downloading:
			console.Bar(now.DoneBytes, now.TotalBytes)
			event.Done, event.Total, event.Speed = now.DoneBytes, now.TotalBytes, rate.update(now.DoneBytes)
			tell(event)
		case client.Retrying:
			console.Say("Trying again: %s", now.Detail)
			tell(RetryingEvent{Model: event.Model, Until: now.Until})
		}
	}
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
