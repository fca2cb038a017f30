package setup

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"gaiad/client"
)

func (r *run) verify(ctx context.Context) error {
	r.console.Event(TestEvent{Job: client.JobServer, Subject: "Lemonade", State: Passed}) // it has answered the survey
	if r.SkipModels {
		for _, m := range r.plan.Models {
			r.console.Event(TestEvent{Job: m.Job, Subject: m.ID, State: Skipped})
		}
		return r.saveProfile("")
	}
	r.equipFlagship(ctx) // first, since Lemonade unloads every model when one fails to load
	var failed []error
	for _, m := range r.plan.Models {
		err := r.report(ctx, m.Job, m.ID, func() error { return r.testModel(ctx, m) })
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			failed = append(failed, fmt.Errorf("%s does not work: %w", m.ID, err))
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%w; the model server's log has the details", errors.Join(failed...))
	}
	if r.plan.Chat != "" {
		r.console.Say("Chat model: %s", r.plan.Chat)
	}
	if err := r.saveProfile(r.plan.Chat); err != nil {
		return err
	}
	return r.testFlagship(ctx)
}

// report runs a test between its two events. One that is cancelled has no outcome.
func (r *run) report(ctx context.Context, job Job, subject string, test func() error) error {
	event, began := TestEvent{Job: job, Subject: subject, State: Running}, time.Now()
	r.console.Event(event)
	err := test()
	event.State, event.Seconds = Passed, time.Since(began).Seconds()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil:
		r.console.Say("%s works (%.1f s)", subject, event.Seconds)
	default:
		event.State, event.Error, event.Kind, event.Cause = Failed, err.Error(), failureKind(err), client.KindOf(err)
		if job == client.JobAgent {
			event.Kind = "agent"
		}
		r.console.Say("❌ %s does not work", subject)
	}
	r.console.Event(event)
	return err
}

func (s *session) testModel(ctx context.Context, m Model) error {
	daemon, err := s.daemon(ctx)
	if err != nil {
		return err
	}
	waiting := sync.OnceFunc(func() { s.console.Say("Waiting for the model slot, which is in use") })
	_, err = daemon.TestModel(ctx, client.ModelTest{Model: m.ID, Job: m.Job, Server: s.named()}, func(client.Progress) { waiting() })
	return err
}

// failureKind sorts a failed test as GAIA's init does, which is less finely than its setup screens.
func failureKind(err error) string {
	if kind := client.KindOf(err); kind == client.KindStuck || kind == client.KindMemory {
		return kind
	}
	return "broken"
}
